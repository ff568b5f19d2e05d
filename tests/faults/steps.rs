//! Each disk operation and each request for memory fails in turn.

use std::fs;

use cutdeck::faults::{DiskFault, Platform, pretend};
use cutdeck::*;

use crate::job::*;
use crate::support::*;
use crate::turn::*;

/// Runs `round` for step 1, 2 and so on, until it says that the fault did not strike. A round gives
/// the error that the fault caused, if any: some only make a task spill, or take another way.
fn each_step(site: &Site, fault: Fault, mut round: impl FnMut(u64) -> (Option<Error>, bool)) {
    let mut failures = 0;
    for nth in 1.. {
        let (error, struck) = round(nth);
        assert_eq!((site.memory_reserved(), site.open_files()), (0, vec![]), "{fault:?} at {nth}");
        if let Some(error) = error {
            assert!(struck && !fault.is_harmless(), "{fault:?} at {nth}: {error}");
            let text = error.to_string();
            match fault {
                Fault::Memory => assert_eq!(error.kind(), ErrorKind::OutOfMemory, "{text}"),
                Fault::Disk(_) => {
                    // A reader's own spill must not be blamed on a map.
                    let is_fetch = error.kind() == ErrorKind::FetchFailed;
                    assert!(is_fetch || error.kind() == ErrorKind::Io, "{text}");
                    assert!(!is_fetch || !text.contains("spill"), "{text}");
                    assert!(text.contains(site.dir.path().to_str().unwrap()), "{text}");
                }
            }
            failures += 1;
        }
        if !struck {
            let missed = failures < nth / 2 && !fault.is_harmless();
            return assert!(nth > 1 && !missed, "{fault:?} failed {failures} of {nth} rounds");
        }
    }
}

fn site_on(platform: Platform, settings: &[(&str, &str)]) -> Site {
    pretend(platform);
    Site::new(&[&SETTINGS, settings].concat())
}

fn fail_each_step_of_a_map(site: &Site, job: Job, fault: Fault, input: &[Record]) {
    let older = records(9, 5, 4, 0..2);
    let (due_older, due) = (job.expected(&older), job.expected(input));
    each_step(site, fault, |nth| {
        let handle = job.register(site, 2);
        job.run(site, site, &handle, 0, &older);
        let (result, struck) = fault.strike(nth, || job.attempt(site, &handle, (1, 1), input));
        if result.is_ok()
            || matches!(fault, Fault::Disk(DiskFault::FailsAfterwards | DiskFault::Full))
        {
            // A file whose removal failed, or whose creation seemed to, is left to a sweep.
            manager_in(site.dir.path());
        }
        let committed = if result.is_ok() { vec![0, 1] } else { vec![0] };
        assert_eq!(survey(site.dir.path()), (committed, vec![]), "{job:?}, {fault:?} at {nth}");
        let retry = || job.attempt(site, &handle, (1, 1), input).unwrap();
        site.commit_map_status(result.clone().unwrap_or_else(|_| retry())).unwrap();
        assert_same(&job.read(site, &handle, 0..1), &due_older);
        assert_same(&job.read(site, &handle, 1..2), &due);
        site.end(&handle);
        (result.err(), struck)
    });
}

#[test]
fn every_writer() {
    alone(|| {
        for (job, platform) in JOBS.into_iter().flat_map(|job| PLATFORMS.map(|on| (job, on))) {
            let site = site_on(platform, &[]);
            let faults = each_fault().filter(|fault| !fault.is_harmless() || job == Job::Bypass);
            faults.for_each(|fault| fail_each_step_of_a_map(&site, job, fault, &job.input(1)));
        }
    });
}

#[test]
fn a_writer_whose_buffers_grow_beside_a_pool_thread() {
    alone(|| {
        let site = Site::new(&[(BYPASS_THRESHOLD, "4"), (THREADS, "1")]);
        for job in [Job::Serialized, Job::Combining, Job::Arrow] {
            fail_each_step_of_a_map(&site, job, Fault::Memory, &job.large_input());
        }
        assert!(site.figures()[Figure::Spills] > 0);
    });
}

#[test]
fn a_host_that_refuses_any_one_grant_changes_nothing() {
    alone(|| {
        let (site, mut task) = (Site::new(&[(BYPASS_THRESHOLD, "4")]), TaskOptions::default());
        task.host_memory = true;
        // The API tests have the other writers.
        for job in [Job::Combining, Job::Arrow, Job::SortedArrow] {
            let input = job.large_input();
            for nth in 0.. {
                let handle = job.register(&site, 1);
                let mut writer = site.get_writer(&handle, 0, 0, &task).unwrap();
                let (mut rest, mut grants, mut found) = (&input[..], nth, Vec::new());
                while !rest.is_empty() {
                    rest = &rest[job.write(&mut writer, rest).unwrap()..];
                    // With nothing left, this is the last chance before the commit.
                    answer(&mut writer, &mut grants);
                }
                site.commit_map_status(writer.commit().unwrap()).unwrap();
                let reader = site.open_reader(&handle, 0..1, 0..job.partitions(), &task);
                let mut reader = reader.unwrap();
                while job.pull(&mut reader, &mut found).unwrap() || reader.memory_needed() > 0 {
                    if reader.memory_needed() > 0 {
                        answer(&mut reader, &mut grants);
                    }
                }
                assert_same(&crate::net::sorted(found), &job.expected(&input));
                site.end(&handle);
                if grants >= 0 {
                    assert!(nth > 1, "{job:?} never asked");
                    break;
                }
            }
        }
    });
}

#[test]
fn a_commit_that_waits_for_the_disk() {
    alone(|| {
        for platform in [Platform::OldKernel, Platform::NetworkDisk] {
            let site = site_on(platform, &[("spark.shuffle.sync", "true")]);
            let fault = Fault::Disk(DiskFault::Fails(libc::EIO));
            fail_each_step_of_a_map(&site, Job::Bypass, fault, &records(1, 5, 4, 0..2));
        }
    });
}

#[test]
fn large_records_and_a_merge_in_several_passes() {
    alone(|| {
        let site = site_on(Platform::Actual, &[(SPILL_RECORDS, "1"), (BUDGET, "9m"), KEY]);
        let (large, len) = (12, 300_000);
        let input = [records(1, large, len, 0..2), records(2, 3, 4, 0..4)].concat();
        let handle = Job::Sort.register(&site, 1);
        Job::Sort.run(&site, &site, &handle, 0, &input);
        // Noise does not shrink, so these are more bytes than one pass spills.
        let spilled = site.figures()[Figure::DiskBytesSpilled] as usize;
        assert!(spilled > (large + 1) * len, "{spilled}");
        site.end(&handle);
        for fault in [Fault::Disk(DiskFault::Full), Fault::Memory] {
            for job in [Job::Bypass, Job::Sort] {
                fail_each_step_of_a_map(&site, job, fault, &input);
            }
        }
    });
}

#[test]
fn a_commit_that_finds_its_map_id_taken_leaves_the_winner_alone() {
    alone(|| {
        for (site, job) in PLATFORMS.map(|platform| (site_on(platform, &[]), Job::Bypass)) {
            let (handle, input) = (job.register(&site, 1), job.input(1));
            let winner = job.attempt(&site, &handle, (0, 0), &input).unwrap();
            site.commit_map_status(winner.clone()).unwrap();
            for fault in DISK_FAULTS.map(Fault::Disk) {
                each_step(&site, fault, |nth| {
                    let repeat = || job.attempt(&site, &handle, (0, 0), &input[..9]);
                    let (result, struck) = fault.strike(nth, repeat);
                    manager_in(site.dir.path());
                    assert_eq!(survey(site.dir.path()), (vec![0], vec![]));
                    assert_same(&job.read(&site, &handle, 0..1), &job.expected(&input));
                    (result.map(|status| assert_eq!(status, winner)).err(), struck)
                });
            }
        }
    });
}

#[test]
fn the_output_writer() {
    alone(|| {
        let site = site_on(Platform::Actual, &[]);
        let [data, spill] = ["data", "spill"].map(|name| site.dir.path().join(name));
        for job in [Job::Bypass, Job::Serialized, Job::Sort, Job::Combining] {
            let (columns, dependency) = (Columns::new(BYTES, &job.input(1)), job.dependency());
            let write = || {
                let (files, task) = (OutputFiles::new(&data, &spill), TaskOptions::default());
                let mut writer = site.open_output_writer(&dependency, files, &task)?;
                writer.write(columns.batch(), Some(&columns.partitions))?;
                writer.finish()
            };
            let due = job.expected(&job.input(1));
            for fault in each_fault() {
                each_step(&site, fault, |nth| {
                    let (result, struck) = fault.strike(nth, write);
                    // The paths must be empty again, or the retry would refuse them.
                    let summary = result.clone().unwrap_or_else(|_| write().unwrap());
                    let stored = fs::read(&data).unwrap();
                    fs::remove_file(&data).unwrap();
                    assert_eq!(summary.lengths.iter().sum::<u64>(), stored.len() as u64);
                    assert_eq!(survey(site.dir.path()).1, [] as [std::path::PathBuf; 0]);
                    assert_same(&decoded(&site, &dependency, &stored), &due);
                    (result.err(), struck)
                });
            }
        }
    });
}

fn decoded(site: &Site, dependency: &Dependency, mut block: &[u8]) -> Vec<Pair> {
    let (mut decoder, mut found) = (site.open_decoder(dependency).unwrap(), Vec::new());
    decoder.expect(0..dependency.partitions, Some(block.len() as u64)).unwrap();
    loop {
        match decoder.next_batch().unwrap() {
            Next::Records(batch) => found.extend(pairs(batch)),
            Next::NeedInput if block.is_empty() => decoder.end_block().unwrap(),
            Next::NeedInput => block = &block[decoder.feed(block).unwrap()..],
            _ => return crate::net::sorted(found),
        }
    }
}

#[test]
fn every_reader() {
    alone(|| {
        for (job, platform) in JOBS.into_iter().flat_map(|job| PLATFORMS.map(|on| (job, on))) {
            let (site, inputs) = (site_on(platform, &[]), [job.input(0), job.input(1)]);
            let (handle, due) = (job.register(&site, 2), job.expected(&inputs.concat()));
            (0..).zip(&inputs).for_each(|(map, input)| job.run(&site, &site, &handle, map, input));
            for fault in each_fault() {
                each_step(&site, fault, |nth| {
                    // A new manager has read no index yet.
                    let executor = manager_in(site.dir.path());
                    let read = || {
                        let blocks = site.plan_read(&handle, 0..2, 0..job.partitions())?;
                        job.drain(executor.open_block_reader(
                            &handle,
                            blocks,
                            &Default::default(),
                        )?)
                    };
                    let (result, struck) = fault.strike(nth, read);
                    assert_eq!(executor.memory_reserved(), 0);
                    assert_same(&result.clone().unwrap_or_else(|_| read().unwrap()), &due);
                    (result.err(), struck)
                });
            }
            manager_in(site.dir.path());
            site.end(&handle);
        }
    });
}

#[test]
fn a_failed_unregister_can_be_repeated() {
    alone(|| {
        let (site, job) = (site_on(Platform::Actual, &[]), Job::Bypass);
        for fault in [libc::EIO, libc::EXDEV].map(DiskFault::Fails).map(Fault::Disk) {
            for nth in 1.. {
                let handle = job.register(&site, 1);
                job.run(&site, &site, &handle, 0, &job.input(0));
                let (result, struck) = fault.strike(nth, || site.unregister_shuffle(&handle));
                assert_eq!(result.is_ok(), files_under(&site.dir).is_empty());
                site.end(&handle);
                if !struck {
                    break;
                }
            }
        }
    });
}
