//! Only a job reaches its blocks, and a driver that cannot is told so.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use cutdeck::*;

use crate::proxy::Proxy;
use crate::support::*;

const SECRET: (&str, &str) = ("spark.authenticate.secret", "hush");

/// Every request that the API has, for the shuffle at `path`, must be refused.
fn assert_refused(server: &Node, path: &str, token: &str, secret: Option<&str>) {
    let fetch = piece(0, 0..1, 0, 100);
    for (method, rest, body) in [
        ("POST", "/blocks", &fetch[..]),
        ("POST", "/merged", &fetch),
        ("POST", "/renew?lease=1", &[]),
        ("POST", "/push?lease=1", &[]),
        ("POST", "/finalize?lease=1", &[]),
        ("DELETE", "", &[]),
    ] {
        let target = format!("{path}{rest}");
        let sign = |secret: &str| {
            let digest = hex(ring::digest::digest(&ring::digest::SHA256, body).as_ref());
            let key = ring::hmac::Key::new(ring::hmac::HMAC_SHA256, secret.as_bytes());
            let tag = ring::hmac::sign(&key, format!("{method}\n{target}\n{digest}").as_bytes());
            format!("authorization: Cutdeck {digest}.{}\r\n", hex(tag.as_ref()))
        };
        let fields = secret.map(sign).unwrap_or_default() + token;
        let request = [&head_with(method, &target, &fields, body.len()), body].concat();
        assert_eq!(exchange(server.address(), &request).0, 403, "{method} {rest}");
    }
}

#[test]
fn the_name_of_a_directory_opens_nothing() {
    let (worker, other_driver) = (Node::new(&[LISTEN]), Node::new(&[]));
    let job = Job::new(&worker, 1, 1, 100);
    job.run_all(&[&worker]);
    let name = &entries_of(&worker.dir)[0][..42];
    assert_eq!(name.replace("cutdeck-", "/v1/shuffles/"), job.path());
    let name_as_token = format!("cutdeck-token: {}\r\n", &name[10..]);
    for token in
        ["", "cutdeck-token: zz\r\n", &name_as_token, &Job::new(&other_driver, 1, 1, 0).token()]
    {
        assert_refused(&worker, &job.path(), token, None);
    }
    assert_eq!(worker.server_metric("unauthorizedRequests"), 24);
    job.check_all(&other_driver);
}

#[test]
fn a_neighbours_server_gives_and_deletes_nothing_whichever_has_a_secret() {
    for (ours, theirs) in [(Some(SECRET), None), (None, Some(SECRET))] {
        let worker = Node::new(&[&[LISTEN], ours.as_slice()].concat());
        let shared = [LISTEN, ("spark.local.dir", worker.path())];
        let neighbour = Node::new(&[&shared, theirs.as_slice()].concat());
        let job = Job::new(&worker, 1, 1, 100);
        job.run_all(&[&worker]);
        assert_refused(&neighbour, &job.path(), "", theirs.map(|secret| secret.1));
        job.check_all(&Node::new(ours.as_slice()));
    }
}

#[test]
fn a_handle_does_not_print_its_token() {
    let driver = Node::new(&[]);
    let handle = Job::new(&driver, 1, 1, 0).handle;
    let bytes = handle.to_bytes();
    assert!(!format!("{handle:?}").contains(&format!("{:?}", &bytes[bytes.len() - 20..][..16])));
}

#[test]
fn a_directory_that_another_account_made_first_is_refused() {
    use std::os::unix::fs::{PermissionsExt, chown};

    let worker = Node::new(&[]);
    std::fs::set_permissions(&worker.dir, PermissionsExt::from_mode(0o1777)).unwrap();
    let job = Job::new(&worker, 1, 1, 0);
    let dir = worker.dir.path().join(job.path().replace("/v1/shuffles/", "cutdeck-"));
    std::fs::create_dir(&dir).unwrap();
    if chown(&dir, Some(65534), None).is_err() {
        return eprintln!("SKIPPED: giving a directory away needs root");
    }
    let error = worker.get_writer(&job.handle, 0, 0, &TaskOptions::default()).err().unwrap();
    assert!(error.to_string().contains("another account owns it"), "{error}");
}

#[track_caller]
fn assert_names_the_secret<T>(outcome: Result<T>) {
    let error = outcome.err().unwrap();
    assert_eq!(error.kind(), ErrorKind::InvalidOption, "{error}");
    assert!(error.to_string().contains(SECRET.0), "{error}");
}

#[test]
fn a_driver_without_the_servers_secret_is_told_at_its_first_call() {
    let worker = Node::new(&[LISTEN, SECRET]);
    for driver in [Node::new(&[]), Node::new(&[(SECRET.0, "wrong")])] {
        let job = Job::new(&driver, 1, 1, 10);
        let status = job.writer(&worker, 0, 0, 0).commit().unwrap();
        // Only on a starved machine does the answer come after the call.
        let committed = driver.commit_map_status(status.clone());
        eventually(|| committed.is_err() || driver.commit_map_status(status.clone()).is_err());
        assert_names_the_secret(driver.commit_map_status(status));
        assert_names_the_secret(driver.unregister_shuffle(&job.handle));

        driver.set_mergers(worker.url()).unwrap();
        assert_names_the_secret(driver.register_shuffle(1, 1, dependency(1)));
        driver.set_mergers("").unwrap();
        driver.register_shuffle(1, 1, dependency(1)).unwrap();
    }
}

#[test]
fn a_refusal_that_comes_late_fails_the_plan() {
    let ((worker, proxy), driver) = (Proxy::node(&[SECRET]), Node::new(&[]));
    let job = Job::new(&driver, 1, 1, 10);
    proxy.state.stalled.store(true, SeqCst);
    job.run_all(&[&worker]);
    proxy.state.stalled.store(false, SeqCst);
    eventually(|| driver.plan_read(&job.handle, 0..1, 0..1).is_err());
    assert_names_the_secret(driver.plan_read(&job.handle, 0..1, 0..1));
}

#[test]
fn output_is_lost_when_another_jobs_server_takes_the_place_of_its_own() {
    let servers = [SECRET, (SECRET.0, "another")].map(|secret| Node::new(&[LISTEN, secret]));
    let address = Arc::new(Mutex::new(servers[0].address().to_owned()));
    let shared = Arc::clone(&address);
    let proxy = Proxy::to(move || shared.lock().unwrap().clone());
    let url = proxy.url();
    let worker =
        Node::new(&[("spark.cutdeck.server.url", &url), ("spark.local.dir", servers[0].path())]);
    let driver = Node::new(&[SECRET, NO_WAIT, ("spark.cutdeck.lease", "1s")]);
    let job = Job::new(&driver, 1, 1, 10);
    job.run_all(&[&worker]);
    let renewals =
        || proxy.state.heard.lock().unwrap().windows(6).filter(|it| it == b"/renew").count();
    eventually(|| renewals() >= 3);

    let [ours, theirs] = servers;
    *address.lock().unwrap() = theirs.address().to_owned();
    drop(ours.manager);
    eventually(|| theirs.server_metric("unauthorizedRequests") >= 2);
    failure(job.open_all(&driver), "has nothing of shuffle 7");
    driver.unregister_shuffle(&job.handle).unwrap();
}

#[test]
fn another_account_that_takes_a_dead_servers_port_is_sent_nothing() {
    use std::io::Read;

    let shared_files = ("spark.cutdeck.file.mode", "640");
    for setting in [None, Some(SECRET), Some(shared_files)] {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        if std::os::unix::fs::fchown(&listener, Some(65534), None).is_err() {
            return eprintln!("SKIPPED: giving a socket away needs root");
        }
        let url = format!("http://127.0.0.1:{}", listener.local_addr().unwrap().port());
        let heard = Arc::new(std::sync::atomic::AtomicUsize::new(0));
        let shared = Arc::clone(&heard);
        std::thread::spawn(move || {
            for mut connection in listener.incoming().flatten() {
                shared.fetch_add(connection.read(&mut [0; 4096]).unwrap_or(0), SeqCst);
            }
        });
        let worker =
            Node::new(&[&[("spark.cutdeck.server.url", &*url)], setting.as_slice()].concat());
        let driver = Node::new(&[&[NO_WAIT], setting.as_slice()].concat());
        driver.set_mergers(&url).unwrap();
        let job = Job::new(&driver, 1, 1, 10);
        job.run_all(&[&worker]);
        failure(job.open_all(&driver), if setting.is_some() { "attempt" } else { "user 65534" });
        driver.unregister_shuffle(&job.handle).unwrap();
        assert_eq!(heard.load(SeqCst) > 0, setting.is_some(), "{setting:?}");
    }
}
