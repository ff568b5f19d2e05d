//! Another process, which is this program running the same test.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{self, ChildStdout, Command, Stdio};

use cutdeck::faults::{Platform, pretend};
use rustix::process::{Pid, Signal, kill_process};

const ORDERS: &str = "CUTDECK_TEST_ORDERS";
/// Sets the child's own lines apart from the test harness's.
const MARK: &str = "child says: ";

/// In the child: the words that its parent gave.
pub fn orders() -> Option<Vec<String>> {
    let orders = std::env::var(ORDERS).ok()?;
    let (platform, words) = orders.split_once('\n')?;
    pretend(if platform == "NetworkDisk" { Platform::NetworkDisk } else { Platform::Actual });
    Some(words.split('\n').map(str::to_owned).collect())
}

pub fn say(line: &str) {
    std::io::stdout().write_all(format!("{MARK}{line}\n").as_bytes()).unwrap();
}

/// In the child: says "paused", and waits for [`Child::resume`].
pub fn pause() {
    say("paused");
    std::io::stdin().read_line(&mut String::new()).unwrap();
}

/// Killed when dropped.
pub struct Child {
    process: process::Child,
    lines: BufReader<ChildStdout>,
}

impl Child {
    pub fn start(platform: Platform, words: &[&str]) -> Self {
        Self::start_in(&std::env::temp_dir(), platform, words)
    }

    /// With this temporary directory.
    pub fn start_in(temporary: &Path, platform: Platform, words: &[&str]) -> Self {
        let mut process = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", std::thread::current().name().unwrap(), "--nocapture"])
            .env(ORDERS, format!("{platform:?}\n{}", words.join("\n")))
            .env("TMPDIR", temporary)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        Self { lines: BufReader::new(process.stdout.take().unwrap()), process }
    }

    /// The next whole line that it said, until it has ended.
    pub fn hear(&mut self) -> Option<String> {
        loop {
            let mut line = String::new();
            self.lines.read_line(&mut line).unwrap();
            if let Some((_, said)) = line.strip_suffix('\n')?.split_once(MARK) {
                return Some(said.to_owned());
            }
        }
    }

    pub fn resume(&mut self) {
        self.process.stdin.take();
    }

    /// Suspends it.
    pub fn stop(&self) {
        kill_process(Pid::from_child(&self.process), Signal::STOP).unwrap();
    }

    pub fn kill(&mut self) -> process::ExitStatus {
        self.process.kill().unwrap();
        self.process.wait().unwrap()
    }

    #[track_caller]
    pub fn succeeds(mut self) {
        let status = self.process.wait().unwrap();
        assert!(status.success(), "the child ended with {status}");
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.kill();
    }
}
