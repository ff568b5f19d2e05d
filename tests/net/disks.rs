//! One bad directory among several, and the limit on a shuffle's bytes.

use std::fs;
use std::path::{Path, PathBuf};

use cutdeck::*;
use tempfile::TempDir;

use crate::support::*;

/// Puts a file in place of a directory, which not even root can then write in.
fn damage(dir: &Path) {
    let _ = fs::remove_dir_all(dir);
    fs::write(dir, "").unwrap();
}

fn two_dirs() -> (TempDir, [PathBuf; 2], String) {
    let parent = TempDir::new().unwrap();
    let dirs = ["a", "b"].map(|name| parent.path().join(name));
    let list = dirs.each_ref().map(|dir| dir.to_str().unwrap()).join(",");
    (parent, dirs, list)
}

#[test]
fn the_other_directory_serves_whenever_one_goes_bad() {
    for (bad, at_start, served) in (0..8).map(|bits| (bits & 1, bits & 2 > 0, bits & 4 > 0)) {
        let (_parent, dirs, list) = two_dirs();
        if at_start {
            damage(&dirs[bad]);
        }
        let spills = ("spark.shuffle.spill.numElementsForceSpillThreshold", "30");
        let worker =
            Node::new(&[("spark.local.dir", &*list), spills, LISTEN][..2 + usize::from(served)]);
        damage(&dirs[bad]);
        let driver =
            Node::new(&[("spark.cutdeck.push.mergers", worker.server_url().unwrap_or(""))]);
        let mut sorting = dependency(2);
        sorting.ordering = Some(KeyOrdering::Fields);
        let job = Job::of(&driver, 6, sorting, 100, 40);
        job.run_all(&[&worker]);
        job.check_all(&driver);
        assert!(job.check_all(&worker)[Figure::Spills] > 0);
        assert_eq!(driver.finalize_merge(&job.handle).unwrap(), if served { 2 } else { 0 });
        job.check_all(&driver);
        driver.unregister_shuffle(&job.handle).unwrap();
        worker.unregister_shuffle(&job.handle).unwrap();
        assert_eq!(entries_of(&dirs[1 - bad]), [""; 0]);
    }
}

#[test]
fn attempts_with_one_id_meet_after_a_directory_has_come_back() {
    let (_parent, dirs, list) = two_dirs();
    damage(&dirs[0]);
    let driver = Node::new(&[("spark.local.dir", &list)]);
    let job = Job::new(&driver, 1, 1, 10);
    let first = job.writer(&driver, 0, 0, 0).commit().unwrap();
    fs::remove_file(&dirs[0]).unwrap();
    let later = Node::new(&[("spark.local.dir", &list)]);
    assert_eq!(job.writer(&later, 0, 0, 9).commit().unwrap(), first);
}

#[test]
fn with_no_good_directory_the_error_names_one() {
    let (_parent, dirs, list) = two_dirs();
    let node = Node::new(&[("spark.local.dir", &list)]);
    dirs.iter().for_each(|dir| damage(dir));
    let writer = node.get_writer(&Job::new(&node, 1, 1, 0).handle, 0, 0, &Default::default());
    let manager = Node::try_in(TempDir::new().unwrap(), &[("spark.local.dir", &list)]);
    let errors = [writer.err().unwrap(), manager.err().unwrap()];
    assert_eq!(errors.each_ref().map(Error::kind), [ErrorKind::Io, ErrorKind::InvalidOption]);
    assert!(errors.iter().all(|error| error.to_string().contains(dirs[0].to_str().unwrap())));
}

const LIMIT: (&str, &str) = ("spark.cutdeck.disk.limitPerShuffle", "500k");

/// Each map writes about 300 KiB.
fn large_job(driver: &Manager) -> Job<'_> {
    Job::of(driver, 2, dependency(1), 300, 1024)
}

#[track_caller]
fn assert_is_full(job: &Job, on: &Manager, map: u32) {
    let error = job.writer(on, map, 99, 0).commit().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::LimitExceeded, "{error}");
}

#[test]
fn the_drivers_lost_and_losing_outputs_make_room() {
    let (driver, worker) = (Node::new(&[LIMIT]), Node::new(&[]));
    let job = large_job(&driver);
    job.run(&driver, 0, 0);
    assert_is_full(&job, &driver, 1);
    assert_eq!(job.run(&driver, 0, 1), CommitOutcome::Superseded);
    assert_eq!(driver.files(".data").len(), 1);
    assert_is_full(&job, &driver, 1);
    job.check(&driver, 0..1, 0..1);

    driver.report_lost(&job.handle, Loss::Attempt(0)).unwrap();
    job.run(&driver, 1, 2);
    driver.report_lost(&job.handle, Loss::Location(driver.path())).unwrap();
    job.run(&worker, 0, 3);
    assert_eq!(job.run(&driver, 0, 4), CommitOutcome::Superseded);
    job.run(&driver, 1, 5);
    assert_eq!(driver.files(".data").len(), 1);
    check(job.open_all(&driver), &job.expected([3, 5], 0..1));
}

#[test]
fn a_worker_counts_one_output_of_a_map_and_none_that_is_gone() {
    let (driver, worker) = (Node::new(&[]), Node::new(&[LIMIT, LISTEN]));
    let job = large_job(&driver);
    for map_id in 0..3 {
        job.run(&worker, 0, map_id);
        assert_is_full(&job, &worker, 1);
        driver.report_lost(&job.handle, Loss::Attempt(map_id)).unwrap();
    }
    worker.files("shuffle_").iter().for_each(|file| fs::remove_file(file).unwrap());
    job.run(&worker, 1, 7);
    assert_is_full(&job, &worker, 0);
}
