//! A real driver is freed, stopped or killed, and a disk fails under a running map.

use std::time::Duration;

use cutdeck::faults::{DiskFault, Platform};
use cutdeck::*;

use crate::child::*;
use crate::job::manager_in;
use crate::net::*;
use crate::turn::*;

#[test]
fn a_shuffle_in_the_temporary_directory_goes_with_its_manager_and_its_last_task() {
    if orders().is_none() {
        return alone(|| {
            let dir = tempfile::tempdir().unwrap();
            Child::start_in(dir.path(), Platform::Actual, &[]).succeeds();
        });
    }
    let left = || files_under(&std::env::temp_dir()).len();
    let new = |settings| Manager::new(&options(settings).unwrap()).unwrap();
    for server in [&[][..], &[LISTEN]] {
        let (driver, worker) = (new(server), new(&[]));
        let job = Job::new(&driver, 2, 1, 10);
        job.run(&driver, 0, 0);
        job.run(&worker, 1, 1);
        drop(worker);
        let (reader, due) = (job.open_all(&driver), job.expected(0..2, 0..1));
        drop(driver);
        assert!(left() >= 7);
        check(reader, &due);
        assert_eq!(entries_of(std::env::temp_dir()), [""; 0]);
    }
    let driver = new(&[KEEP]);
    Job::new(&driver, 1, 1, 10).run(&driver, 0, 0);
    drop(driver);
    assert_eq!(left(), 4);
}

#[test]
fn a_stopped_driver_keeps_its_output_and_a_killed_one_does_not() {
    if let Some(orders) = orders() {
        let driver = Node::new(&[("spark.local.dir", &orders[0]), ("spark.cutdeck.lease", "1s")]);
        Job::new(&driver, 1, 1, 10).run(&driver, 0, 0);
        return pause();
    }
    alone(|| {
        for platform in PLATFORMS {
            let [dir, temporary] = [(); 2].map(|()| tempfile::tempdir().unwrap());
            let mut child =
                Child::start_in(temporary.path(), platform, &[dir.path().to_str().unwrap()]);
            assert_eq!(child.hear().unwrap(), "paused");
            child.stop();
            std::thread::sleep(Duration::from_millis(1200));
            manager_in(dir.path());
            assert_eq!(files_under(dir.path()).len(), 4);
            child.kill();
            manager_in(dir.path());
            assert_eq!(entries_of(&dir), [""; 0]);
        }
    });
}

#[test]
fn the_retry_of_a_map_avoids_the_directory_that_failed_it() {
    alone(|| {
        let mut failures = 0;
        for nth in 1.. {
            let dirs = [(); 2].map(|()| tempfile::tempdir().unwrap());
            let list = dirs.each_ref().map(|dir| dir.path().to_str().unwrap());
            let node = Node::new(&[("spark.local.dir", &list.join(","))]);
            let job = Job::new(&node, 1, 1, 10);
            let fault = Fault::Disk(DiskFault::Fails(libc::EIO));
            let (status, struck) = fault.strike(nth, || job.writer(&node, 0, 0, 0).commit());
            let status = status.unwrap_or_else(|_| {
                failures += 1;
                let retry = job.writer(&node, 0, 0, 0).commit().unwrap();
                assert_eq!(retry.location(), list[1], "at {nth}");
                retry
            });
            node.commit_map_status(status).unwrap();
            job.check_all(&node);
            if !struck {
                return assert!(failures > 10);
            }
        }
    });
}
