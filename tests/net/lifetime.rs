//! Output lasts as long as somebody can ask for it, and no longer.

use std::path::Path;
use std::time::Duration;

use cutdeck::*;
use tempfile::TempDir;

use crate::support::*;

const SHORT_LEASE: (&str, &str) = ("spark.cutdeck.lease", "1s");
const NOTHING: [&str; 0] = [];

/// Whether anything is left in `dir` once `time` has passed and a manager has started there.
fn outlasts(dir: &Path, time: Duration) -> bool {
    set_age(dir, time);
    Node::new(&[("spark.local.dir", dir.to_str().unwrap())]);
    !entries_of(dir).is_empty()
}

/// The same handle, from a driver whose thread cannot be looked up here.
fn from_another_machine(handle: &Handle) -> Handle {
    let mut bytes = handle.to_bytes();
    bytes.truncate(bytes.len() - 4);
    let boot = std::fs::read("/proc/sys/kernel/random/boot_id").unwrap();
    let device = std::os::unix::fs::MetadataExt::dev(&std::fs::metadata("/proc").unwrap());
    let scope = postcard::to_stdvec(&twox_hash::XxHash64::oneshot(device, &boot)).unwrap();
    let at = find(&bytes, &scope).unwrap();
    bytes[at] ^= 1;
    bytes.extend(crc_fast::crc32_iscsi(&bytes).to_le_bytes());
    Handle::from_bytes(&bytes).unwrap()
}

#[test]
fn output_goes_a_lease_after_its_driver_whether_or_not_that_heard_of_it() {
    for is_heard in [true, false] {
        let (driver, worker) = (Node::new(&[]), Node::new(&[]));
        let job = Job::new(&driver, 1, 1, 10);
        let status = job.writer(&worker, 0, 0, 0).commit().unwrap();
        if is_heard {
            driver.commit_map_status(status).unwrap();
        }
        // As after a long sleep of the machine.
        assert!(outlasts(worker.dir.path(), 30 * 24 * HOUR));
        drop(driver);
        assert!(outlasts(worker.dir.path(), HOUR / 2));
        assert!(!outlasts(worker.dir.path(), 2 * HOUR));
    }
}

#[test]
fn output_waits_a_week_for_a_driver_on_another_machine_to_hear_of_it() {
    for is_heard in [true, false] {
        let (driver, worker) = (Node::new(&[]), Node::new(&[]));
        let mut job = Job::new(&driver, 1, 1, 10);
        job.handle = from_another_machine(&job.handle);
        let status = job.writer(&worker, 0, 0, 0).commit().unwrap();
        if is_heard {
            driver.commit_map_status(status).unwrap();
        }
        drop(driver);
        assert_eq!(outlasts(worker.dir.path(), 6 * 24 * HOUR), !is_heard);
        assert!(!outlasts(worker.dir.path(), 8 * 24 * HOUR));
    }
}

/// Waits until a lease in `dir` whose name starts with `kind` has been renewed twice.
fn await_renewals(dir: &Path, job: &Job, kind: &str) {
    let leases = dir.join(job.path().replace("/v1/shuffles/", "cutdeck-") + "/leases");
    let is_fresh = |name: &String| {
        let renewed = leases.join(name).metadata().unwrap().modified().unwrap();
        name.starts_with(kind) && renewed.elapsed().unwrap_or_default() < HOUR
    };
    for _ in 0..2 {
        set_age(&leases, 2 * HOUR);
        eventually(|| entries_of(&leases).iter().any(is_fresh));
    }
}

#[test]
fn a_worker_renews_for_a_driver_on_another_machine_until_that_does() {
    for is_served in [false, true] {
        let server = is_served.then_some(LISTEN);
        let worker = Node::new(&[&[SHORT_LEASE], server.as_slice()].concat());
        let driver = Node::new(&[SHORT_LEASE]);
        let mut job = Job::new(&driver, 1, 1, 10);
        job.handle = from_another_machine(&job.handle);
        let mut writer = job.writer(&worker, 0, 0, 0);
        await_renewals(worker.dir.path(), &job, "begun-");
        let status = writer.commit().unwrap();
        drop(writer);
        if !is_served {
            await_renewals(worker.dir.path(), &job, "begun-");
        }
        driver.commit_map_status(status).unwrap();
        await_renewals(worker.dir.path(), &job, "renewed-");
        drop(driver);
        eventually(|| {
            Node::new(&[("spark.local.dir", worker.path())]);
            entries_of(&worker.dir).is_empty()
        });
    }
}

#[test]
fn a_driver_looks_after_a_shared_directory_with_no_status() {
    let driver = Node::new(&[SHORT_LEASE]);
    let worker = Node::new(&[("spark.local.dir", driver.path())]);
    let ended = Job::new(&driver, 1, 1, 10);
    let _keeps_the_thread = driver.register_shuffle(8, 1, dependency(1)).unwrap();
    driver.unregister_shuffle(&ended.handle).unwrap();
    let live = Job::new(&driver, 1, 1, 10);
    let status = live.writer(&worker, 0, 0, 0).commit().unwrap();
    // The driver may remove its directory at any moment.
    let late = worker.get_writer(&ended.handle, 0, 0, &Default::default());
    let _ = late.and_then(|mut writer| writer.commit());
    eventually(|| entries_of(&driver.dir).len() == 1);
    await_renewals(driver.dir.path(), &live, "renewed-");
    driver.commit_map_status(status).unwrap();
    live.check_all(&driver);
}

#[test]
fn drivers_and_servers_renew_the_lease_in_every_directory_with_output() {
    let dirs = [(); 2].map(|()| TempDir::new().unwrap());
    let list = dirs.each_ref().map(|dir| dir.path().to_str().unwrap()).join(",");
    for server in [&[][..], &[LISTEN]] {
        let worker = Node::new(&[&[("spark.local.dir", &*list)], server].concat());
        let driver = Node::new(&[SHORT_LEASE]);
        let job = Job::new(&driver, 2, 1, 10);
        job.run_all(&[&worker]);
        dirs.iter().for_each(|dir| await_renewals(dir.path(), &job, "renewed-1000-"));
    }
}

#[test]
fn kept_output_outlasts_its_driver_and_its_servers_until_it_is_unregistered() {
    for (on_driver, on_worker) in [(&[KEEP][..], &[][..]), (&[], &[KEEP])] {
        let driver = Node::new(&[&[SHORT_LEASE], on_driver].concat());
        let worker = Node::new(&[&[LISTEN], on_worker].concat());
        let job = Job::new(&driver, 2, 1, 10);
        job.run_all(&[&worker]);
        let (list, due) =
            (driver.plan_read(&job.handle, 0..2, 0..1).unwrap(), job.expected(0..2, 0..1));
        let handle = job.handle;
        eventually(|| !worker.files(".lease").is_empty());
        drop(driver);
        eventually(|| worker.files(".lease").is_empty());
        assert!(outlasts(worker.dir.path(), 400 * 24 * HOUR));
        check(Node::new(&[]).open_block_reader(&handle, list, &Default::default()).unwrap(), &due);
        worker.unregister_shuffle(&handle).unwrap();
        assert_eq!(entries_of(&worker.dir), NOTHING);
    }
}

#[test]
fn a_running_server_removes_output_whose_driver_died_before_hearing_of_it() {
    let (driver, worker) = (Node::new(&[SHORT_LEASE]), Node::new(&[LISTEN]));
    Job::new(&driver, 1, 1, 10).writer(&worker, 0, 0, 0).commit().unwrap();
    drop(driver);
    eventually(|| entries_of(&worker.dir).is_empty());
}

#[test]
fn servers_that_keep_restarting_renew_no_lease() {
    let worker = Node::new(&[LISTEN]);
    let driver = Node::new(&[SHORT_LEASE, ("spark.cutdeck.push.mergers", worker.url())]);
    Job::new(&driver, 2, 2, 10).run_all(&[&worker]);
    assert!(!worker.files(".lease").is_empty() && worker.files(".data").len() == 2);
    let Node { manager, dir } = worker;
    drop((driver, manager));
    eventually(|| {
        Node::new(&[LISTEN, ("spark.local.dir", dir.path().to_str().unwrap())]);
        entries_of(&dir).is_empty()
    });
}

#[test]
fn a_late_commit_goes_when_the_driver_hears_of_it() {
    for settings in [&[][..], &[LISTEN], &[KEEP]] {
        for opens_late in [false, true] {
            let (driver, worker) = (Node::new(&[]), Node::new(settings));
            let job = Job::new(&driver, 1, 1, 10);
            let early = (!opens_late).then(|| job.writer(&worker, 0, 0, 0));
            driver.unregister_shuffle(&job.handle).unwrap();
            let status = early.unwrap_or_else(|| job.writer(&worker, 0, 0, 0)).commit().unwrap();
            assert_eq!(driver.commit_map_status(status).unwrap_err().kind(), ErrorKind::NotFound);
            assert_eq!(entries_of(&worker.dir), NOTHING);
        }
    }
}

#[test]
fn a_late_commit_that_the_driver_never_hears_of_goes_with_its_lease() {
    let (driver, worker) = (Node::new(&[SHORT_LEASE]), Node::new(&[]));
    let job = Job::new(&driver, 1, 1, 10);
    driver.unregister_shuffle(&job.handle).unwrap();
    job.writer(&worker, 0, 0, 0).commit().unwrap();
    eventually(|| !outlasts(worker.dir.path(), HOUR));
}

#[test]
fn a_worker_whose_server_has_dropped_the_shuffle_refuses_its_late_maps() {
    let (driver, worker) = (Node::new(&[]), Node::new(&[LISTEN]));
    let job = Job::new(&driver, 2, 1, 10);
    job.run(&worker, 0, 0);
    let mut running = job.writer(&worker, 1, 1, 1);
    driver.unregister_shuffle(&job.handle).unwrap();
    assert_eq!(running.commit().unwrap_err().kind(), ErrorKind::NotFound);
    let late = worker.get_writer(&job.handle, 1, 2, &Default::default());
    assert_eq!(late.err().unwrap().kind(), ErrorKind::NotFound);
    assert_eq!(entries_of(&worker.dir), NOTHING);
}

#[test]
fn a_status_that_goes_to_the_wrong_manager_removes_nothing() {
    let [driver, worker, other] = [(); 3].map(|()| Node::new(&[]));
    let job = Job::new(&driver, 1, 1, 10);
    let status = job.writer(&worker, 0, 0, 0).commit().unwrap();
    other.unregister_shuffle(&job.handle).unwrap();
    assert_eq!(other.commit_map_status(status.clone()).unwrap_err().kind(), ErrorKind::NotFound);
    driver.commit_map_status(status).unwrap();
    job.check_all(&driver);
}

#[test]
fn files_that_a_host_named_are_never_swept() {
    let node = Node::new(&[SHORT_LEASE]);
    let [data, spill] = ["shuffle_0_0_0.data", "spill"].map(|name| node.dir.path().join(name));
    let files = OutputFiles::new(&data, spill);
    node.open_output_writer(&dependency(1), files, &Default::default()).unwrap().finish().unwrap();
    let Node { manager, dir } = node;
    drop(manager);
    assert!(outlasts(dir.path(), 400 * 24 * HOUR) && data.exists());
}
