//! The block server's API, its limits, and the life of a shuffle on it.

use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;

use cutdeck::*;
use tempfile::TempDir;

use crate::support::*;

#[test]
fn a_fetch_gives_the_bytes_that_the_manual_says() {
    let worker = Node::new(&[LISTEN]);
    let job = Job::new(&worker, 2, 3, 100);
    job.run(&worker, 0, 0);
    let uncommitted = job.writer(&worker, 1, 1, 1);
    let data = std::fs::read(&worker.files("_0_0.data")[0]).unwrap();
    let size = (data.len() as u64).to_be_bytes();
    let pieces = [
        piece(0, 0..3, 10, 20),
        piece(0, 0..3, u64::MAX, 5),
        piece(1, 0..1, 0, 9),
        piece(0, 0..3, 0, 9),
    ];
    let (status, reply) = job.post(worker.address(), "/blocks", &pieces.concat());
    assert_eq!(status, 200);
    let why = reply.strip_prefix(&[&size, &data[10..30], &size, &[0xff; 8]].concat()[..]).unwrap();
    assert!(
        str::from_utf8(why).unwrap().ends_with("_1_0.data: No such file or directory (os error 2)")
    );
    drop(uncommitted);
    assert_eq!(worker.server_metric("blockTransferRateBytes"), 20);
}

#[test]
fn bad_requests_are_refused_and_reach_no_file() {
    let worker = Node::new(&[LISTEN]);
    let job = Job::new(&worker, 1, 1, 100);
    job.run_all(&[&worker]);
    std::fs::write(worker.dir.path().join("private"), "private").unwrap();
    let (address, path) = (worker.address(), job.path());
    let blocks = format!("{path}/blocks");
    for target in [
        "/private",
        "/v1/shuffles/../private",
        "/v1/shuffles/%2e%2e%2fprivate",
        "/v1/shuffles/7-../blocks",
        "/v1/shuffles/",
        &format!("{path}/../private"),
        &format!("{path}/renew?lease=0"),
        &format!("{path}/renew?lease=99999999999999999"),
        &blocks.replace("v1", "v2"),
    ] {
        for method in ["GET", "POST", "DELETE"] {
            assert_eq!(exchange(address, &head(method, target, 0)).0, 404, "{method} {target}");
        }
    }
    assert_eq!(exchange(address, &job.head("/blocks", (4 << 20) + 1)).0, 413);
    assert_eq!(job.post(address, "/blocks", &piece(0, 0..1, 0, u64::MAX)).0, 413);
    assert_eq!(job.post(address, "/blocks", &piece(0, 0..1, 0, 1).repeat(4097)).0, 413);
    assert_eq!(job.post(address, "/blocks", &piece(0, 0..1, 0, 1)[..31]).0, 400);
    assert_eq!(job.post(address, "/blocks", &piece(0, 1..1, 0, 1)).0, 400);
    assert_eq!(job.post(address, "/blocks", &piece(0, 0..u32::MAX, 0, 1)).1[..8], [0xff; 8]);
    assert_eq!(worker.files("private").len(), 1);
    job.check_all(&Node::new(&[]));
}

#[test]
fn slow_clients_hold_up_no_other() {
    let worker = Node::new(&[
        LISTEN,
        ("spark.shuffle.io.serverThreads", "1"),
        ("spark.network.timeout", "1h"),
    ]);
    let job = Job::of(&worker, 1, dependency(1), 1200, 4096);
    job.run_all(&[&worker]);
    let request = [job.head("/blocks", 32), piece(0, 0..1, 0, 4 << 20)].concat();
    // They stop in the head, in the body, and before reading the reply.
    let connect = |len: usize| {
        let mut stream = TcpStream::connect(worker.address()).unwrap();
        stream.write_all(&request[..len]).unwrap();
        stream
    };
    let slow = [10, request.len() - 1, request.len()]
        .repeat(4)
        .into_iter()
        .map(connect)
        .collect::<Vec<_>>();
    job.check_all(&Node::new(&[]));
    assert!(worker.server_metric("numActiveConnections") >= 4);
    drop(slow);
}

#[test]
fn two_servers_given_one_port_take_one_each_or_name_it() {
    let first = Node::new(&[LISTEN]);
    let same = ("spark.cutdeck.server.address", first.address());
    let second = Node::new(&[same]);
    assert_ne!(second.url(), first.url());
    assert_eq!(exchange(second.address(), &head("GET", "/", 0)).0, 404);
    let error = Node::try_in(TempDir::new().unwrap(), &[same, ("spark.port.maxRetries", "0")])
        .err()
        .unwrap();
    assert!(error.to_string().contains(first.address()), "{error}");
}

#[test]
fn the_url_is_the_one_given_with_the_real_port() {
    let node = Node::new(&[LISTEN, ("spark.cutdeck.server.url", "HTTP://LocalHost/")]);
    assert!(node.url().starts_with("http://localhost:"));
    for url in ["localhost:1", "ftp://a", "http://a/path", "http://me:hush@a", "http://a:70000"] {
        for key in ["spark.cutdeck.server.url", "spark.cutdeck.push.mergers"] {
            let error =
                Node::try_in(TempDir::new().unwrap(), &[(key, url)]).err().unwrap().to_string();
            assert!(error.contains(key) && !error.contains("hush"), "{error}");
        }
    }
}

#[test]
fn a_server_finds_maps_in_any_of_its_directories() {
    let [one, two] = [(); 2].map(|()| TempDir::new().unwrap());
    let [one, two] = [&one, &two].map(|dir| dir.path().to_str().unwrap());
    let server = Node::new(&[LISTEN, ("spark.local.dir", &format!("{one},{two}"))]);
    let [first, second] = [one, two].map(|dir| {
        Node::new(&[("spark.local.dir", dir), ("spark.cutdeck.server.url", server.url())])
    });
    let job = Job::new(&first, 4, 2, 100);
    job.run_all(&[&second, &first]);
    let figures = job.check_all(&first);
    assert_eq!((figures[Figure::LocalBlocksRead], figures[Figure::RemoteBlocksRead]), (2, 2));
}

#[test]
fn unregistering_drops_the_shuffle_from_every_server_that_lives() {
    let [living, merger, dead] = [(); 3].map(|()| Node::new(&[LISTEN]));
    let driver = Node::new(&[("spark.cutdeck.push.mergers", merger.url())]);
    let job = Job::new(&driver, 2, 2, 100);
    job.run_all(&[&living, &dead]);
    let late = job.writer(&Node::new(&[]), 0, 9, 9);
    drop((dead, late));
    driver.unregister_shuffle(&job.handle).unwrap();
    assert_eq!(job.post(merger.address(), "/renew?lease=1000", &[]).0, 409);
    for node in [living, merger] {
        assert_eq!(std::fs::read_dir(node.dir.path()).unwrap().count(), 0);
    }
}

#[test]
fn a_shuffle_lives_as_long_as_its_driver_renews_the_lease() {
    let (driver, worker) = (Node::new(&[("spark.cutdeck.lease", "3s")]), Node::new(&[LISTEN]));
    let job = Job::new(&driver, 2, 2, 100);
    job.run_all(&[&worker]);
    eventually(|| !worker.files(".lease").is_empty());
    // It takes over the lease, and then hears nothing from the driver.
    let neighbour = Node::new(&[LISTEN, ("spark.local.dir", worker.dir.path().to_str().unwrap())]);
    std::thread::sleep(Duration::from_secs(5));
    job.check_all(&driver);

    let Node { manager, dir } = worker;
    drop((manager, neighbour, driver));
    let restarted = Node::try_in(dir, &[LISTEN]).unwrap();
    assert_eq!(restarted.files(".data").len(), 2);
    eventually(|| std::fs::read_dir(restarted.dir.path()).unwrap().count() == 0);
}

#[cfg(not(feature = "s3"))]
#[test]
fn a_build_without_object_storage_refuses_its_options() {
    let error =
        Manager::new(&options(&[("spark.cutdeck.s3.url", "s3://bucket")]).unwrap()).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
}

#[test]
fn a_full_server_takes_its_clients_in_turn() {
    let worker = Node::new(&[LISTEN, ("spark.cutdeck.server.maxConnections", "1"), NO_WAIT]);
    let clients = [(); 3].map(|()| Node::new(&[("spark.network.timeout", "10s")]));
    let job = Job::new(&worker, 2, 2, 100);
    job.run_all(&[&worker]);
    clients.iter().for_each(|client| _ = job.check_all(client));
    eventually(|| worker.server_metric("numActiveConnections") == 0);
}

#[test]
fn two_attempts_with_one_id_behind_one_server_are_never_mixed() {
    let dirs = [(); 2].map(|()| TempDir::new().unwrap());
    let [one, two] = dirs.each_ref().map(|dir| dir.path().to_str().unwrap());
    let server = Node::new(&[LISTEN, ("spark.local.dir", &format!("{one},{two}"))]);
    let [first, second] = [one, two].map(|dir| {
        Node::new(&[("spark.local.dir", dir), ("spark.cutdeck.server.url", server.url())])
    });
    let driver = Node::new(&[]);
    let job = Job::new(&driver, 1, 2, 100);
    job.run(&second, 0, 0);
    let error =
        driver.commit_map_status(job.writer(&first, 0, 0, 9).commit().unwrap()).unwrap_err();
    assert!(error.to_string().contains("with other records"), "{error}");
    failure(job.open_all(&driver), "two directories");
    let spelling = server.url().to_uppercase() + "/";
    assert_eq!(driver.report_lost(&job.handle, Loss::Location(&spelling)).unwrap(), 1);
}

#[test]
fn offsets_and_sizes_pass_32_bits() {
    use std::os::unix::fs::FileExt;

    let worker = Node::new(&[LISTEN]);
    let job = Job::new(&worker, 1, 1, 1);
    job.run_all(&[&worker]);
    let size: u64 = (1 << 32) + 10;
    let data = std::fs::File::create(&worker.files(".data")[0]).unwrap();
    data.write_all_at(b"end", size - 3).unwrap();
    std::fs::write(&worker.files(".index")[0], [0, size].map(u64::to_be_bytes).concat()).unwrap();
    let reply = job.post(worker.address(), "/blocks", &piece(0, 0..1, size - 3, 100)).1;
    assert_eq!(reply, [&size.to_be_bytes()[..], b"end"].concat());
}
