//! Object storage, against SeaweedFS on loopback. Every manager here names that endpoint and its keys.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::Ordering::SeqCst;

use cutdeck::Figure::*;
use cutdeck::*;
use tempfile::TempDir;

use crate::proxy::Proxy;
use crate::support::*;

const IDENTITIES: &str = r#"{"identities": [{"name": "test", "actions": ["Admin", "Read", "Write", "List"],
    "credentials": [{"accessKey": "test-id", "secretKey": "test-secret"}]}]}"#;

struct Store {
    process: Child,
    endpoint: String,
    filer: String,
    _dir: TempDir,
}

impl Store {
    fn start() -> Self {
        let tool = concat!(env!("CARGO_MANIFEST_DIR"), "/tools/conda-package");
        let found = Command::new(tool).arg("seaweedfs").stderr(Stdio::inherit()).output().unwrap();
        assert!(found.status.success());
        let dir = TempDir::new().unwrap();
        std::fs::write(dir.path().join("s3.json"), IDENTITIES).unwrap();
        let fixed = "server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.peers=none \
            -master.volumeSizeLimitMB=64 -volume.max=32 -volume.minFreeSpace=0 -s3 -s3.config=s3.json \
            -s3.port.iceberg=0 -s3.localSocket=s3.sock -filer.localSocket=filer.sock";
        let folder = str::from_utf8(&found.stdout).unwrap().trim();
        let mut command = Command::new(format!("{folder}/bin/weed"));
        command
            .args(fixed.split(' '))
            .current_dir(dir.path())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        // Below the ports that the system hands out, which the other tests are taking meanwhile.
        let first = 10_000 + std::process::id() as u16 % 2000 * 10;
        let mut free =
            (first..first + 1000).filter(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok());
        let [_, _, filer, s3] = ["master", "volume", "filer", "s3"].map(|part| {
            let (port, grpc) = (free.next().unwrap(), free.next().unwrap());
            command.args([format!("-{part}.port={port}"), format!("-{part}.port.grpc={grpc}")]);
            format!("127.0.0.1:{port}")
        });
        let store = Self {
            process: command.spawn().unwrap(),
            endpoint: format!("http://{s3}"),
            filer,
            _dir: dir,
        };
        eventually(|| {
            [&s3, &store.filer].iter().all(|address| TcpStream::connect(address).is_ok())
        });
        store.ask_filer("POST", "/buckets/shuffle/");
        store
    }

    fn ask_filer(&self, method: &str, path: &str) -> String {
        let mut curl = Command::new("curl");
        curl.args([
            "--silent",
            "--fail",
            "--noproxy",
            "*",
            "--max-time",
            "60",
            "--request",
            method,
        ]);
        curl.args([
            "--header",
            "accept: application/json",
            &format!("http://{}{path}", self.filer),
        ]);
        let output = curl.output().expect("this test needs curl");
        // SeaweedFS removes a folder some time after its last object. 22 is curl's code for that 404.
        assert!(output.status.success() || method == "GET" && output.status.code() == Some(22));
        String::from_utf8(output.stdout).unwrap()
    }

    /// What is in a folder, as SeaweedFS's own interface lists it.
    fn list(&self, folder: &str) -> Vec<String> {
        let listing = self.ask_filer("GET", &format!("{folder}/?limit=2000"));
        let rests = listing.split(r#""FullPath":""#).skip(1);
        rests.map(|rest| rest.split('"').next().unwrap().to_owned()).collect()
    }

    fn objects(&self, folder: &str) -> Vec<String> {
        let inner = |path: String| {
            if path.contains("/shuffle_") { vec![path] } else { self.objects(&path) }
        };
        self.list(folder).into_iter().flat_map(inner).collect()
    }

    /// A worker that uploads through a proxy.
    fn proxied(&self, settings: Settings) -> (Node, Proxy) {
        let address = self.endpoint.replace("http://", "");
        let proxy = Proxy::to(move || address.clone());
        let url = proxy.url();
        (self.node(&[&[UPLOAD, ("spark.cutdeck.s3.endpoint", &url)], settings].concat()), proxy)
    }

    fn node(&self, settings: Settings) -> Node {
        let access = [
            ("spark.cutdeck.s3.endpoint", &*self.endpoint),
            ("spark.cutdeck.s3.accessKey", "test-id"),
            ("spark.cutdeck.s3.secretKey", "test-secret"),
            ("spark.shuffle.io.retryWait", "200ms"),
        ];
        Node::new(&[&access, settings].concat())
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

/// A store that takes every upload, but answers the first `conflicts` conditional ones with 409.
/// It has no object to give, as if the upload that they raced with had failed.
fn racing_store(mut conflicts: usize) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().map(|client| BufReader::new(client.unwrap())) {
            let lines = client.by_ref().lines().map(Result::unwrap);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let field = |name: &str| head.iter().find_map(|line| line.strip_prefix(name));
            let len = field("content-length: ").map_or(0, |len| len.parse().unwrap());
            client.read_exact(&mut vec![0; len]).unwrap();
            let status = match field("if-none-match: ") {
                Some(_) if conflicts > 0 => {
                    conflicts -= 1;
                    409
                }
                _ if head[0].starts_with("PUT") => 200,
                _ => 404,
            };
            let rest = "etag: \"1\"\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";
            write!(client.get_mut(), "HTTP/1.1 {status} \r\n{rest}").unwrap();
        }
    });
    url
}

#[test]
fn an_upload_that_races_with_another_is_repeated() {
    let commit = |conflicts| {
        let worker = Node::new(&[
            UPLOAD,
            NO_WAIT,
            ("spark.cutdeck.s3.endpoint", &racing_store(conflicts)),
            ("spark.cutdeck.s3.accessKey", "test-id"),
            ("spark.cutdeck.s3.secretKey", "test-secret"),
        ]);
        Job::new(&worker, 1, 1, 10).writer(&worker, 0, 0, 0).commit()
    };
    assert_eq!(commit(3).unwrap().location(), "s3://shuffle/jobs");
    let error = commit(4).unwrap_err();
    assert!(error.kind() == ErrorKind::Io && error.to_string().contains("409"), "{error}");
}

const FOLDER: &str = "/buckets/shuffle/jobs";
const UPLOAD: (&str, &str) = ("spark.cutdeck.s3.url", "s3://shuffle/jobs/");

#[test]
fn shuffles_live_in_an_object_store() {
    let store = Store::start();
    output_outlives_its_machine_until_it_is_unregistered(&store);
    the_next_driver_sweeps_only_a_dead_ones_objects(&store);
    the_first_commit_stands_and_is_what_gets_pushed(&store);
    more_objects_than_one_listing_gives_are_all_deleted(&store);
    a_cancelled_upload_stops_and_leaves_no_parts(&store);
    a_cancelled_commit_does_not_wait_for_a_stalled_store(&store);
    failures_name_their_cause(store);
}

fn output_outlives_its_machine_until_it_is_unregistered(store: &Store) {
    // An empty output, small ones, and ones of three parts.
    for (maps, records, value_len) in [(1, 0, 40), (6, 500, 40), (2, 3000, 4096)] {
        let (driver, worker) = (store.node(&[]), store.node(&[UPLOAD]));
        let job = Job::of(&driver, maps, dependency(5), records, value_len);
        job.run_all(&[&worker]);
        assert_eq!(std::fs::read_dir(worker.dir.path()).unwrap().count(), 0);
        assert_eq!(worker.memory_reserved(), 0);
        drop(worker);
        job.check_all(&driver);
        let figures =
            job.check(&store.node(&[("spark.cutdeck.memory.budget", "16m")]), 0..maps, 3..4);
        assert_eq!(figures[RemoteBlocksRead], if records == 0 { 0 } else { maps.into() });
        assert_eq!(store.objects(FOLDER).len() as u32, if records == 0 { 1 } else { 2 * maps });
        driver.unregister_shuffle(&job.handle).unwrap();
        assert_eq!(store.objects(FOLDER), [""; 0]);

        let late = job.writer(&store.node(&[UPLOAD]), 0, 99, 0).commit().unwrap();
        assert_eq!(driver.commit_map_status(late).unwrap_err().kind(), ErrorKind::NotFound);
        assert_eq!(store.objects(FOLDER), [""; 0]);
    }
}

fn the_next_driver_sweeps_only_a_dead_ones_objects(store: &Store) {
    let lease = ("spark.cutdeck.lease", "1s");
    let [live, dead, keeping] = [&[lease][..], &[lease], &[lease, KEEP]].map(|it| store.node(it));
    let worker = store.node(&[UPLOAD]);
    let job = Job::new(&live, 1, 1, 10);
    job.run_all(&[&worker]);
    let [_, kept] = [dead, keeping].map(|driver| {
        let job = Job::new(&driver, 1, 1, 10);
        job.run_all(&[&worker]);
        let leases = job.path().replace("/v1/shuffles", &format!("{FOLDER}/cutdeck-leases"));
        eventually(|| store.list(&leases).iter().any(|name| !name.contains("/begun-")));
        job.handle
    });
    std::thread::sleep(std::time::Duration::from_secs(2));
    let next = store.node(&[]);
    let sweeping = Job::new(&next, 1, 1, 10);
    sweeping.run_all(&[&worker]);
    eventually(|| store.objects(FOLDER).len() == 6);
    job.check_all(&live);
    live.unregister_shuffle(&job.handle).unwrap();
    next.unregister_shuffle(&sweeping.handle).unwrap();
    assert_eq!(store.objects(FOLDER).len(), 2);
    worker.unregister_shuffle(&kept).unwrap();
    assert_eq!(store.objects(FOLDER), [""; 0]);
}

fn the_first_commit_stands_and_is_what_gets_pushed(store: &Store) {
    let merger = Node::new(&[LISTEN]);
    let driver = store.node(&[("spark.cutdeck.push.mergers", merger.url())]);
    let [first, second] = [(); 2].map(|()| store.node(&[UPLOAD]));
    // Its merged blocks are larger than a block server gives in one reply.
    let job = Job::of(&driver, 7, dependency(1), 200, 4096);
    let status = job.writer(&first, 0, 0, 0).commit().unwrap();
    assert_eq!(job.writer(&second, 0, 0, 99).commit().unwrap(), status);
    let error = job.writer(&second, 1, 0, 99).commit().unwrap_err();
    assert!(error.to_string().contains("already belongs to map 0"), "{error}");
    assert_eq!((status.location(), store.objects(FOLDER).len()), ("s3://shuffle/jobs", 2));
    driver.commit_map_status(status).unwrap();
    (1..7).for_each(|map| _ = job.run(&second, map, map.into()));
    job.check_all(&driver);
    driver.finalize_merge(&job.handle).unwrap();
    assert_eq!(job.check_all(&driver)[MergedBlocksRead], 1);
    driver.unregister_shuffle(&job.handle).unwrap();
}

fn more_objects_than_one_listing_gives_are_all_deleted(store: &Store) {
    let driver = store.node(&[UPLOAD]);
    let job = Job::new(&driver, 1010, 1, 0);
    job.run_all(&[&driver]);
    assert_eq!(store.objects(FOLDER).len(), 1010);
    driver.unregister_shuffle(&job.handle).unwrap();
    assert_eq!(store.objects(FOLDER), [""; 0]);
}

/// Commits an output of two parts, runs `meanwhile` with a way to cancel that, and expects it to.
fn cancel_commit(worker: &Node, meanwhile: impl FnOnce(Canceller) + Send) {
    let mut writer = Job::of(worker, 1, dependency(1), 2000, 4096).writer(worker, 0, 0, 0);
    let canceller = writer.canceller();
    std::thread::scope(|scope| {
        scope.spawn(|| meanwhile(canceller));
        assert_eq!(writer.commit().unwrap_err().kind(), ErrorKind::Cancelled);
    });
    assert_eq!((worker.memory_reserved(), worker.files("")), (0, vec![]));
}

fn a_cancelled_upload_stops_and_leaves_no_parts(store: &Store) {
    let (worker, proxy) = store.proxied(&[]);
    let uploads = || store.list("/buckets/shuffle/.uploads");
    proxy.state.stall_after.store(1 << 20, SeqCst);
    cancel_commit(&worker, |canceller| {
        eventually(|| uploads().iter().any(|upload| store.list(upload).len() == 2));
        canceller.cancel();
        // The parts get no answer, and are cut off.
        eventually(|| proxy.state.closed.load(SeqCst) >= 2);
        proxy.state.stalled.store(false, SeqCst);
    });
    assert_eq!(uploads(), [""; 0]);
    assert_eq!(store.objects(FOLDER), [""; 0]);
}

fn a_cancelled_commit_does_not_wait_for_a_stalled_store(store: &Store) {
    let (worker, proxy) = store.proxied(&[
        ("spark.network.timeout", "1h"),
        ("spark.cutdeck.s3.region", "far-away"),
        ("spark.cutdeck.s3.sessionToken", "for-now"),
    ]);
    proxy.state.stalled.store(true, SeqCst);
    let has_heard = |text: &[u8]| find(&proxy.state.heard.lock().unwrap(), text).is_some();
    cancel_commit(&worker, |canceller| {
        eventually(|| has_heard(b"?uploads"));
        canceller.cancel();
    });
    assert!(has_heard(b"/far-away/s3/") && has_heard(b"x-amz-security-token: for-now"));
}

fn failures_name_their_cause(store: Store) {
    let driver = store.node(&[UPLOAD]);
    let job = Job::new(&driver, 3, 2, 200);
    job.run_all(&[&driver]);
    let stranger = store.node(&[UPLOAD, ("spark.cutdeck.s3.secretKey", "not-the-secret")]);
    misconfigured(job.open_all(&stranger), "403");
    let error = job.writer(&stranger, 0, 5, 5).commit().unwrap_err();
    assert!(
        error.kind() == ErrorKind::InvalidOption && !error.to_string().contains("not-the-secret"),
        "{error}"
    );
    assert!(stranger.files("").is_empty());

    let data = store
        .objects(FOLDER)
        .into_iter()
        .find(|path| path.contains("_1_0.") && path.ends_with("data"));
    store.ask_filer("DELETE", &data.unwrap());
    let block = failure(job.open_all(&driver), "not found");
    assert_eq!((&*block.location, block.map_index), ("s3://shuffle/jobs", 1));
    drop(store);
    failure(job.open_all(&driver), "after 3 retries");
    assert_eq!(driver.unregister_shuffle(&job.handle).unwrap_err().kind(), ErrorKind::Io);
}
