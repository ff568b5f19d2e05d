//! A full disk under push-merge. Faults strike anywhere in the process, so this is a program of its own.
#![cfg(all(feature = "net", feature = "fault-injection"))]

#[path = "net/support.rs"]
mod support;

use cutdeck::faults::{Point, arm};
use support::*;

#[test]
fn a_disk_failure_at_any_step_of_a_push_loses_no_record() {
    let (mut failed_pushes, mut nth) = (0, 0);
    loop {
        nth += 1;
        let merger = Node::new(&[LISTEN]);
        let driver = Node::new(&[("spark.cutdeck.push.mergers", merger.url())]);
        let job = Job::new(&driver, 3, 2, 50);
        job.run(&driver, 0, 0);
        job.run(&driver, 2, 2);
        let second = Node::new(&[]);
        let mut writer = job.writer(&second, 1, 1, 1);
        arm(Point::Disk, nth);
        let status = writer.commit();
        driver.finalize_merge(&job.handle).unwrap();
        let struck = arm(Point::Disk, 0) == 0;
        match status {
            Ok(status) => _ = driver.commit_map_status(status).unwrap(),
            Err(error) => {
                assert!(error.to_string().contains(second.dir.path().to_str().unwrap()), "{error}");
                job.run(&second, 1, 1);
            }
        }
        assert!(driver.finalize_merge(&job.handle).unwrap() >= 1);
        assert_eq!(job.check_all(&driver)[cutdeck::Figure::MergedFallbacks], 0);
        failed_pushes += merger.server_metric("numCaughtExceptions");
        if !struck {
            break;
        }
        assert!(nth < 200);
    }
    assert!(failed_pushes >= 6, "only {failed_pushes} faults reached the merger");
}
