//! What a sweep takes and leaves, beyond the files of a process that died on this machine.

use std::fs::{self, File, FileTimes};
use std::path::Path;
use std::time::{Duration, SystemTime};

use cutdeck::faults::{Platform, pretend};

use crate::job::{JOBS, SETTINGS, manager_in};
use crate::net::{Job, LISTEN, Node, eventually};
use crate::support::{Site, files_under};
use crate::turn::alone;

fn age(path: &Path) {
    let long_ago = SystemTime::now() - Duration::from_secs(48 * 3600);
    // Some FUSE file systems set both times or neither.
    let times = FileTimes::new().set_accessed(long_ago).set_modified(long_ago);
    File::options().write(true).open(path).unwrap().set_times(times).unwrap();
}

#[test]
fn another_machines_file_goes_only_when_it_is_unlocked_and_long_idle() {
    alone(|| {
        pretend(Platform::NetworkDisk);
        let dir = tempfile::tempdir().unwrap();
        let [fresh, locked, dead] = ["aa", "bb", "cc"]
            .map(|name| dir.path().join(format!("cutdeck-temp-0123456789abcdef-{name}-spill")));
        let files = [&fresh, &locked, &dead].map(|path| File::create(path).unwrap());
        files[1].lock().unwrap();
        [&locked, &dead].into_iter().for_each(|path| age(path));
        manager_in(dir.path());
        assert_eq!([fresh, locked, dead].map(|path| path.exists()), [true, true, false]);
    });
}

#[test]
fn a_sweep_leaves_a_removal_to_the_process_that_is_making_it() {
    alone(|| {
        let site = Site::new(&[]);
        site.map(&site.plain(1, 1), 0, &[]);
        let shuffle = site.file(".index").parent().unwrap().to_owned();
        let (remover, doomed) = (File::open(&shuffle).unwrap(), shuffle.with_extension("removed"));
        remover.lock().unwrap();
        fs::rename(&shuffle, &doomed).unwrap();
        manager_in(site.dir.path());
        assert!(doomed.exists());
        remover.unlock().unwrap();
        manager_in(site.dir.path());
        assert!(!doomed.exists());
    });
}

#[test]
fn files_that_are_not_ours_stay() {
    alone(|| {
        let dir = tempfile::tempdir().unwrap();
        let removed = |stem: &str| dir.path().join(format!("{stem}.removed"));
        let ours = format!("cutdeck-1-{:032x}", 7);
        for stem in ["cutdeck-1-7", "cutdeck-notes", "kept"] {
            fs::create_dir(removed(stem)).unwrap();
            fs::write(removed(stem).join("file"), "x").unwrap();
        }
        std::os::unix::fs::symlink(removed("kept"), removed(&ours)).unwrap();
        for name in ["cutdeck-temp-", "cutdeck-temp-notes", "cutdeck-temp-my-own-file", "temp_1"] {
            fs::write(dir.path().join(name), "x").unwrap();
            age(&dir.path().join(name));
        }
        manager_in(dir.path());
        assert_eq!(files_under(&dir).len(), 7);
    });
}

#[test]
fn a_running_manager_finishes_a_dead_ones_unregister() {
    alone(|| {
        let (site, job) = (Site::new(&SETTINGS), JOBS[0]);
        let handle = job.register(&site, 1);
        job.run(&site, &site, &handle, 0, &job.input(0));
        let dir = site.file(".data").parent().unwrap().to_owned();
        fs::rename(&dir, dir.with_extension("removed")).unwrap();
        eventually(|| {
            site.writer(&handle, 0, 1);
            files_under(&site.dir).is_empty()
        });
    });
}

#[test]
fn a_dead_mergers_blocks_go_with_its_lease_and_a_live_drivers_map_output_stays() {
    alone(|| {
        for has_output in [false, true] {
            let merger = Node::new(&[LISTEN]);
            let driver = Node::new(&[("spark.cutdeck.push.mergers", merger.url())]);
            let job = Job::new(&driver, 1, 2, 50);
            job.run(if has_output { &merger } else { &driver }, 0, 0);
            driver.finalize_merge(&job.handle).unwrap();
            let (all, lease) = (merger.files(""), merger.files(".lease").remove(0));
            let Node { manager, dir } = merger;
            drop(manager);
            manager_in(dir.path());
            assert_eq!(crate::net::files_under(dir.path()), all);

            age(&lease);
            manager_in(dir.path());
            let is_kept = |path: &_| has_output && !format!("{path:?}").contains(".merged");
            let kept: Vec<_> = all.iter().filter(is_kept).cloned().collect();
            assert!(kept.len() < all.len());
            assert_eq!(crate::net::files_under(dir.path()), kept);
        }
    });
}
