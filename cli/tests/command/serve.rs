//! `cutdeck serve`, as a process of its own.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::CUTDECK;
use crate::support::*;

/// A running server, which is killed when dropped.
pub struct Served {
    pub process: Child,
    url: String,
}

impl Served {
    pub fn start(mut command: Command, dir: &Path, arguments: &[&str]) -> Self {
        command.args(["serve", "--dir"]).arg(dir).args(arguments).env("CUTDECK_LOG", "error");
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let url = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { process, url }
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

/// Runs a command whose words are separated by spaces, and returns its output.
pub fn run(line: &str) -> String {
    let (program, arguments) = line.split_once(' ').unwrap();
    let output = Command::new(program).args(arguments.split(' ')).output().unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn output_outlives_its_writer_and_a_restart_of_the_server() {
    let (dir, reports) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let sink = "--conf=spark.metrics.conf.shuffleService.sink.csv";
    let class = format!("{sink}.class=org.apache.spark.metrics.sink.CsvSink");
    let directory = format!("{sink}.directory={}", reports.path().display());
    let mut served =
        Served::start(Command::new(CUTDECK), dir.path(), &["--listen", "0", &class, &directory]);
    let driver = Node::new(&[NO_WAIT]);
    let job = Job::new(&driver, 3, 4, 1000);
    let place = [
        ("spark.local.dir", dir.path().to_str().unwrap()),
        ("spark.cutdeck.server.url", &served.url),
    ];
    job.run_all(&[&Node::new(&place)]);
    job.check_all(&driver);

    run(&format!("kill -TERM {}", served.process.id()));
    assert!(served.process.wait().unwrap().success());
    let report = std::fs::read_to_string(reports.path().join("blockServer.blockTransferRate.csv"));
    assert_eq!(report.unwrap().lines().last().unwrap().split(',').nth(1), Some("3"));
    failure(job.open_all(&driver), "Connection refused");

    let address = served.url.strip_prefix("http://").unwrap();
    let _again = Served::start(Command::new(CUTDECK), dir.path(), &["--listen", address]);
    job.check_all(&driver);
    driver.unregister_shuffle(&job.handle).unwrap();
    assert!(files_under(dir.path()).is_empty());
}

#[test]
fn it_refuses_to_start_unsafely_or_on_another_port() {
    let taken = Node::new(&[LISTEN]);
    for (address, why) in [("0.0.0.0:0", "needs a secret"), (taken.address(), taken.address())] {
        let mut command = Command::new(CUTDECK);
        let output = command
            .args(["serve", "--listen", address, "--dir"])
            .arg(taken.dir.path())
            .output()
            .unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(1) && message.contains(why), "{message}");
    }
}

#[test]
fn a_suspended_server_does_not_hold_the_silence_against_its_drivers() {
    let dir = TempDir::new().unwrap();
    let served = Served::start(Command::new(CUTDECK), dir.path(), &["--listen", "0"]);
    let writer = Node::try_in(dir, &[("spark.cutdeck.server.url", &served.url)]).unwrap();
    let driver = Node::new(&[("spark.cutdeck.lease", "3s")]);
    let job = Job::new(&driver, 1, 1, 10);
    job.run_all(&[&writer]);
    eventually(|| !writer.files(".lease").is_empty());
    for (signal, seconds) in [("STOP", 4), ("CONT", 1)] {
        run(&format!("kill -{signal} {}", served.process.id()));
        std::thread::sleep(std::time::Duration::from_secs(seconds));
    }
    job.check_all(&driver);
}
