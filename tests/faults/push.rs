//! A failing disk under push-merge: at the map, at the merger, and when merged blocks are read.

use cutdeck::{ALL_MAPS, Figure, TaskControl, TaskOptions};

use crate::net::*;
use crate::turn::*;

fn cluster() -> [Node; 3] {
    let merger = Node::new(&[LISTEN]);
    [Node::new(&[("spark.cutdeck.push.mergers", merger.url())]), merger, Node::new(&[])]
}

#[test]
fn a_fault_at_any_step_of_a_push_loses_no_record() {
    alone(|| {
        for fault in each_fault().filter(|fault| !fault.is_harmless()) {
            let mut merger_failures = 0;
            for nth in 1.. {
                let [driver, merger, worker] = cluster();
                let job = Job::new(&driver, 3, 2, 50);
                [0, 2].into_iter().for_each(|map| _ = job.run(&driver, map, map.into()));
                let mut writer = job.writer(&worker, 1, 1, 1);
                let (status, struck) = fault.strike(nth, || {
                    let status = writer.commit();
                    driver.finalize_merge(&job.handle).map(|_| status).unwrap()
                });
                match status {
                    Ok(status) => _ = driver.commit_map_status(status).unwrap(),
                    Err(_) => _ = job.run(&worker, 1, 1),
                }
                driver.finalize_merge(&job.handle).unwrap();
                assert_eq!(
                    job.check_all(&driver)[Figure::MergedFallbacks],
                    0,
                    "{fault:?} at {nth}"
                );
                merger_failures += merger.server_metric("numCaughtExceptions");
                driver.unregister_shuffle(&job.handle).unwrap();
                assert_eq!((worker.memory_reserved(), merger.files("")), (0, vec![]));
                if !struck {
                    break;
                }
            }
            let is_disk = matches!(fault, Fault::Disk(_));
            assert!(!is_disk || merger_failures >= 6, "{merger_failures} reached the merger");
        }
    });
}

#[test]
fn a_fault_at_any_step_of_a_merged_read_gives_an_error_or_every_record() {
    alone(|| {
        let [driver, _merger, worker] = cluster();
        let job = Job::new(&driver, 3, 2, 50);
        job.run_all(&[&worker]);
        assert_eq!(driver.finalize_merge(&job.handle).unwrap(), 2);
        let (due, mut fallbacks) = (job.expected(0..3, 0..2), 0);
        for fault in each_fault() {
            for nth in 1.. {
                // A reader starts to fetch as it opens.
                let (found, struck) = fault.strike(nth, || {
                    let options = TaskOptions::default();
                    let mut reader =
                        driver.open_reader(&job.handle, 0..ALL_MAPS, 0..2, &options)?;
                    let found = drain(&mut reader);
                    fallbacks += reader.figures()[Figure::MergedFallbacks];
                    found
                });
                match found {
                    Ok(found) => assert!(sorted(found) == due, "{fault:?} at {nth}"),
                    Err(error) => assert!(matches!(fault, Fault::Memory), "{fault:?}: {error}"),
                }
                assert_eq!(driver.memory_reserved(), 0);
                if !struck {
                    break;
                }
            }
        }
        assert!(fallbacks > 0);
    });
}
