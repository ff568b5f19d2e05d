//! Hosts in network namespaces that the test makes, joined by virtual cables and by nothing else.
//! Making them needs root: without it, each test says that it was skipped.

use std::io::Write;
use std::process::Command;

use cutdeck::*;
use tempfile::TempDir;

use crate::CUTDECK;
use crate::serve::{Served, run};
use crate::support::*;

const SECRET: (&str, &str) = ("spark.authenticate.secret", "for the namespaces");
/// Set in the copy of a test that runs in a namespace.
const INSIDE: &str = "CUTDECK_TEST_IN_NAMESPACE";

/// Whether the calling test is in a namespace of its own. If not, runs it again in one.
fn is_isolated() -> bool {
    if std::env::var_os(INSIDE).is_some() {
        return true;
    }
    let name = std::thread::current().name().unwrap().to_owned();
    if !Command::new("unshare").args(["--net", "true"]).output().unwrap().status.success() {
        // Written past the test runner's capture, so that it is seen.
        let notice = format!("SKIPPED {name}: network namespaces need root\n");
        std::io::stderr().write_all(notice.as_bytes()).unwrap();
        return false;
    }
    let mut copy = Command::new("unshare");
    copy.arg("--net")
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", &name])
        .env(INSIDE, "1");
    let printed = String::from_utf8(copy.output().unwrap().stdout).unwrap();
    assert!(printed.contains("ok. 1 passed"), "{printed}");
    false
}

/// A server in a namespace of its own, and a writer of its directory.
struct Host {
    number: u8,
    served: Served,
    writer: Node,
}

impl Host {
    fn start(number: u8) -> Self {
        let (dir, url) = (TempDir::new().unwrap(), format!("http://10.77.{number}.2:7337"));
        let mut command = Command::new("unshare");
        command.args(["--net", CUTDECK]);
        let secret = format!("--conf={}={}", SECRET.0, SECRET.1);
        let served = Served::start(command, dir.path(), &["--listen", "0.0.0.0:7337", &secret]);
        run(&format!(
            "ip link add to{number} type veth peer name eth0 netns {}",
            served.process.id()
        ));
        run(&format!("ip address add 10.77.{number}.1/24 dev to{number}"));
        run(&format!("ip link set to{number} up"));
        let writer = Node::try_in(dir, &[("spark.cutdeck.server.url", &url), SECRET]).unwrap();
        let host = Self { number, served, writer };
        host.run(&format!("ip address add 10.77.{number}.2/24 dev eth0"));
        host.run("ip link set eth0 up");
        host
    }

    fn run(&self, line: &str) -> String {
        run(&format!("nsenter --net --target {} {line}", self.served.process.id()))
    }

    /// Makes whatever the host sends vanish, or stops doing so.
    fn cut_off(&self, cut: bool) {
        let verb = if cut { "add" } else { "del" };
        self.run(&format!("ip route {verb} blackhole 10.77.{}.1/32", self.number));
    }
}

fn driver(retries: &str) -> Node {
    Node::new(&[
        SECRET,
        ("spark.network.timeout", "2s"),
        ("spark.shuffle.io.retryWait", "100ms"),
        ("spark.shuffle.io.maxRetries", retries),
        ("spark.reducer.maxSizeInFlight", "256k"),
    ])
}

/// Opens a reader of everything, and takes its first records.
fn begin(job: &Job) -> (Reader, Records) {
    let (mut reader, mut records) = (job.open_all(job.driver), Vec::new());
    while records.len() < 2000 {
        pull(&mut reader, &mut records).unwrap();
    }
    (reader, records)
}

#[test]
fn dropped_packets_change_nothing() {
    if !is_isolated() {
        return;
    }
    let (hosts, driver) = ([1, 2].map(Host::start), driver("20"));
    // A short queue in front of a slow link overflows, and needs no netem in the kernel.
    for host in &hosts {
        host.run("tc qdisc add dev eth0 root tbf rate 40mbit burst 8k limit 12k");
    }
    driver.set_mergers(hosts[0].writer.url()).unwrap();
    let job = Job::new(&driver, 8, 5, 8000);
    job.run_all(&[&hosts[0].writer, &hosts[1].writer]);
    job.check_all(&driver);
    assert_eq!(driver.finalize_merge(&job.handle).unwrap(), 5);
    job.check_all(&driver);
    let statistics = hosts[0].run("tc -s qdisc show dev eth0");
    assert!(
        statistics.contains("(dropped ") && !statistics.contains("(dropped 0,"),
        "{statistics}"
    );
}

#[test]
fn a_partition_that_heals_is_ridden_out_and_one_that_lasts_is_a_fetch_failure() {
    if !is_isolated() {
        return;
    }
    let (hosts, long_timeout) = ([1, 2].map(Host::start), driver("20"));
    let job = Job::new(&long_timeout, 4, 3, 20_000);
    job.run_all(&[&hosts[0].writer, &hosts[1].writer]);
    let (mut reader, mut records) = begin(&job);
    hosts[1].cut_off(true);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            std::thread::sleep(std::time::Duration::from_secs(3));
            hosts[1].cut_off(false);
        });
        records.extend(drain(&mut reader).unwrap());
    });
    assert!(sorted(records) == job.expected(0..4, 0..3));

    let mut reader = job.open_all(&driver("1"));
    pull(&mut reader, &mut Vec::new()).unwrap();
    hosts[1].cut_off(true);
    assert_eq!(failure(reader, "attempt 2 of 2").location, hosts[1].writer.url());
}

#[test]
fn a_killed_server_is_a_fetch_failure_and_its_maps_run_again() {
    if !is_isolated() {
        return;
    }
    let ([living, doomed], driver) = ([1, 2].map(Host::start), driver("2"));
    let job = Job::new(&driver, 4, 3, 20_000);
    job.run_all(&[&living.writer, &doomed.writer]);
    let (reader, _) = begin(&job);
    let url = doomed.writer.url().to_owned();
    drop(doomed);
    let block = failure(reader, "attempt 3 of 3");
    assert!(block.location == url && block.map_index % 2 == 1, "{block:?}");

    assert_eq!(driver.report_lost(&job.handle, Loss::Location(&url)).unwrap(), 2);
    for map in driver.missing_maps(&job.handle).unwrap() {
        assert_eq!(
            job.run(&living.writer, map, u64::from(map) + 10),
            CommitOutcome::WonRerunReaders
        );
    }
    check(job.open_all(&driver), &job.expected([0, 11, 2, 13], 0..3));
}
