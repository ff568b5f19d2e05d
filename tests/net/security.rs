//! The secret and TLS.

use std::path::Path;
use std::process::Command;
use std::sync::Mutex;

use cutdeck::*;
use tempfile::TempDir;

use crate::proxy::Proxy;
use crate::support::*;

const SECRET: (&str, &str) = ("spark.authenticate.secret", "correct horse battery staple");

fn refusal(settings: Settings) -> String {
    let error = Node::try_in(TempDir::new().unwrap(), settings).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::InvalidOption);
    error.to_string()
}

struct Lines(Mutex<String>);

impl log::Log for Lines {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        *self.0.lock().unwrap() += &record.args().to_string();
    }

    fn flush(&self) {}
}

#[test]
fn any_address_but_loopback_needs_a_secret() {
    for address in ["0.0.0.0:0", "[::]:0"] {
        let message = refusal(&[("spark.cutdeck.server.address", address)]);
        assert!(message.contains("needs a secret: set spark.authenticate.secret"), "{message}");
    }
}

#[test]
fn only_holders_of_the_secret_get_blocks_and_it_is_never_sent_or_logged() {
    static LOG: Lines = Lines(Mutex::new(String::new()));
    log::set_logger(&LOG).unwrap();
    log::set_max_level(log::LevelFilter::Trace);
    let (worker, proxy) = Proxy::node(&[SECRET]);
    let file = worker.dir.path().join("secret");
    std::fs::write(&file, format!("\u{feff}{}\r\n", SECRET.1)).unwrap();
    let driver = Node::new(&[("spark.authenticate.secret.file", file.to_str().unwrap())]);
    let job = Job::new(&driver, 2, 2, 100);
    job.run_all(&[&worker]);
    job.check_all(&driver);
    let heard = proxy.state.heard.lock().unwrap().clone();
    for stranger in [Node::new(&[]), Node::new(&[(SECRET.0, "wrong")])] {
        let error = drain(&mut job.open_all(&stranger)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidOption, "{error}");
        assert!(error.to_string().contains(SECRET.0), "{error}");
    }
    assert_eq!(find(&heard, SECRET.1.as_bytes()), None);
    let log = LOG.0.lock().unwrap().clone();
    assert!(log.contains("listens on") && !log.contains(SECRET.1));

    // A signature is good for its own method, target and body alone.
    let heard = String::from_utf8_lossy(&heard);
    let (path, rest) = heard.split_once("/blocks HTTP/1.1\r\n").unwrap();
    let path = path.rsplit(' ').next().unwrap();
    let signature = rest.lines().find(|line| line.starts_with("authorization")).unwrap();
    let send = |method: &str, target: &str, body: &[u8]| {
        let target = format!("{target} HTTP/1.1\r\n{signature}\r\n{}ignored:", job.token());
        exchange(worker.address(), &[&head(method, &target, body.len()), body].concat()).0
    };
    assert_eq!(send("POST", &format!("{path}/blocks"), &piece(0, 0..1, 0, 10)), 401);
    assert_eq!(send("DELETE", path, &[]), 401);
    job.check_all(&driver);
}

/// Makes a certificate for `localhost`, and returns its file and its key's.
fn certificate(dir: &Path, name: &str) -> [String; 2] {
    let files = ["pem", "key"].map(|suffix| format!("{}/{name}.{suffix}", dir.display()));
    let arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
        -addext subjectAltName=DNS:localhost -addext basicConstraints=critical,CA:FALSE";
    let mut openssl = Command::new("openssl");
    let made =
        openssl.args(arguments.split(' ')).args(["-out", &files[0], "-keyout", &files[1]]).output();
    assert!(made.expect("this test needs openssl").status.success());
    files
}

#[test]
fn tls_carries_blocks_only_from_a_server_that_proves_its_name() {
    let dir = TempDir::new().unwrap();
    let ([chain, key], [other, other_key]) =
        (certificate(dir.path(), "server"), certificate(dir.path(), "other"));
    let identity = [
        ("spark.cutdeck.tls.certChain", &*chain),
        ("spark.cutdeck.tls.privateKey", &key),
        SECRET,
        LISTEN,
    ];
    let worker =
        Node::new(&[&identity[..], &[("spark.cutdeck.server.url", "https://localhost")]].concat());
    let misnamed = Node::new(&identity);
    let trusting = |file| Node::new(&[("spark.cutdeck.tls.trustedCerts", file), SECRET, NO_WAIT]);
    let driver = trusting(&chain);
    driver.set_mergers(worker.url()).unwrap();
    let job = Job::of(&driver, 3, dependency(2), 300, 4096);
    job.run_all(&[&driver, &worker]);
    job.check(&driver, 0..3, 0..2);
    misconfigured(job.open(&trusting(&other), 1..2, 0..2), "invalid peer certificate");
    assert_eq!(driver.finalize_merge(&job.handle).unwrap(), 2);

    let driver = trusting(&chain);
    let job = Job::new(&driver, 1, 1, 10);
    let status = job.writer(&misnamed, 0, 0, 0).commit().unwrap();
    eventually(|| driver.commit_map_status(status.clone()).is_err());
    let error = driver.commit_map_status(status).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidOption);
    assert!(error.to_string().contains("not valid for name"), "{error}");

    assert!(refusal(&[identity[0], LISTEN]).contains("or neither"));
    assert!(refusal(&[identity[0], (identity[1].0, &other_key), LISTEN]).contains("privateKey"));
    assert!(refusal(&[(identity[0].0, &key), identity[1], LISTEN]).contains("no PEM certificate"));
    let plain = ("spark.cutdeck.server.url", "http://localhost");
    assert!(refusal(&[&identity[..], &[plain]].concat()).contains("use https://"));
}
