//! Commit: one winner for a map id, under Spark's names, whoever races.

use std::fs;
use std::sync::Barrier;
use std::sync::mpsc::channel;

use cutdeck::*;

use crate::support::*;

#[test]
fn racing_attempts_of_one_map_id_agree_on_the_winner() {
    const ROUNDS: u32 = 1000;
    let site = &Site::new(&[]);
    let handle = &site.plain(ROUNDS, 2);
    let inputs = &[(1, 10, 20), (2, 25, 5)].map(|(seed, first, second)| {
        [records(seed, first, 4, 0..1), records(seed, second, 4, 1..2)].concat()
    });
    let read =
        |map| drain(site.open_reader(handle, map..map + 1, 0..2, &TaskOptions::default()).unwrap());
    let (barrier, (committed, commits)) = (&Barrier::new(2), channel());
    let mut seen = vec![None; ROUNDS as usize];
    std::thread::scope(|scope| {
        for (input, committed) in inputs.iter().zip([committed.clone(), committed]) {
            scope.spawn(move || {
                for map in 0..ROUNDS {
                    let mut writer = site.writer(handle, map, map.into());
                    write(&mut writer, handle, input).unwrap();
                    barrier.wait();
                    committed.send(writer.commit()).unwrap();
                }
            });
        }
        // The first status of a map is read while the other attempt is still committing.
        for status in commits.iter().map(Result::unwrap) {
            let map = status.map_index();
            assert_eq!(site.commit_map_status(status.clone()).unwrap(), CommitOutcome::Won);
            let found = (status, read(map).unwrap());
            assert!(inputs.iter().any(|input| expected(input, 0..2) == found.1));
            assert_eq!(*seen[map as usize].get_or_insert_with(|| found.clone()), found);
        }
    });
    let mut files = files_under(&site.dir);
    files.retain(|path| !path.ends_with("commits"));
    assert_eq!(files.len(), 3 * ROUNDS as usize);
    site.end(handle);
}

#[test]
fn large_map_ids_stay_distinct_in_sparks_file_names_and_on_the_wire() {
    let site = Site::new(&[]);
    let handle = site.plain(4, 1);
    let mut due = Vec::new();
    for (map, id) in (0..).zip([7, (1 << 32) + 7, i64::MAX as u64, u64::MAX]) {
        let input = records(id, 3, 4, 0..1);
        let status = site.attempt(&handle, map, id, &input).unwrap();
        let status = MapStatus::from_bytes(&status.to_bytes()).unwrap();
        assert_eq!((status.map_index(), status.map_id()), (map, id));
        let data = fs::read(site.file(&format!("/shuffle_0_{id}_0.data"))).unwrap();
        let index = fs::read(site.file(&format!("/shuffle_0_{id}_0.index"))).unwrap();
        let checksum = fs::read(site.file(&format!("/shuffle_0_{id}_0.checksum.ADLER32"))).unwrap();
        assert_eq!(status.bytes(), data.len() as u64);
        assert_eq!(index, [0, status.bytes()].map(u64::to_be_bytes).concat());
        assert_eq!(checksum, u64::from(simd_adler32::adler32(&&data[..])).to_be_bytes());
        site.commit_map_status(status).unwrap();
        due.extend(expected(&input, 0..1));
    }
    let blocks = site.plan_read(&handle, 0..ALL_MAPS, 0..1).unwrap().to_bytes();
    let blocks = BlockList::from_bytes(&blocks).unwrap();
    let reader = site.open_block_reader(&handle, blocks, &TaskOptions::default()).unwrap();
    assert_same(&drain(reader).unwrap(), &due);
}

#[test]
fn a_map_id_cannot_serve_two_maps() {
    let site = Site::new(&[]);
    let (handle, input) = (site.plain(2, 1), records(0, 3, 4, 0..1));
    site.attempt(&handle, 0, 5, &input).unwrap();
    let again = site.attempt(&handle, 1, 5, &input);
    assert_fails(again, ErrorKind::InvalidArgument, "map id 5 already belongs to map 0");
}

#[test]
fn a_repeated_commit_never_reports_output_that_is_gone() {
    for cut in [false, true] {
        let site = Site::new(&[]);
        let (handle, input) = (site.plain(1, 1), records(0, 3, 4, 0..1));
        site.attempt(&handle, 0, 5, &input).unwrap();
        let data = site.file(".data");
        if cut { fs::write(data, [0]) } else { fs::remove_file(data) }.unwrap();
        assert_fails(site.attempt(&handle, 0, 5, &input), ErrorKind::InvalidState, "a new id");
    }
}

#[test]
fn a_writer_that_outlives_its_shuffle_leaves_nothing() {
    let site = Site::new(&[]);
    let handle = site.plain(1, 1);
    let mut writer = site.writer(&handle, 0, 0);
    write(&mut writer, &handle, &records(0, 3, 4, 0..1)).unwrap();
    writer.spill().unwrap();
    site.unregister_shuffle(&handle).unwrap();
    assert!(writer.commit().is_err());
    assert_fails(site.attempt(&handle, 0, 1, &[]), ErrorKind::NotFound, "not registered");
    site.end(&handle);

    let (handle, executor) = (site.plain(1, 1), Site::new(&[]));
    executor.unregister_shuffle(&handle).unwrap();
    assert_fails(executor.attempt(&handle, 0, 1, &[]), ErrorKind::NotFound, "unregistered");
    executor.end(&handle);
}

#[test]
fn an_aborted_cancelled_or_dropped_task_leaves_nothing() {
    for (dependency, ending) in
        each_writer().into_iter().flat_map(|d| [0, 1, 2].map(|e| (d.clone(), e)))
    {
        let site = Site::new(&[(SPILL_RECORDS, "1000")]);
        let input = records(0, 2500, 50, 0..dependency.partitions);
        let handle = site.register_shuffle(0, 1, dependency).unwrap();
        let mut writer = site.writer(&handle, 0, 1);
        write(&mut writer, &handle, &input).unwrap();
        assert_eq!(site.open_files().len(), 1);
        match ending {
            0 => {
                writer.abort();
                assert_fails(writer.commit(), ErrorKind::InvalidState, "aborted");
            }
            1 => {
                writer.canceller().cancel();
                assert_fails(writer.commit(), ErrorKind::Cancelled, "cancelled");
            }
            _ => drop(writer),
        }
        assert_eq!((site.open_files(), files_under(&site.dir)), (vec![], vec![]));
        assert_eq!(site.memory_reserved(), 0);

        site.map(&handle, 0, &input);
        let mut reader = site.open_reader(&handle, 0..1, 0..8, &TaskOptions::default()).unwrap();
        assert!(matches!(reader.next_batch(), Ok(Next::Records(_))));
        reader.canceller().cancel();
        assert_fails(reader.next_batch(), ErrorKind::Cancelled, "cancelled");
        site.end(&handle);
    }
}

#[test]
fn a_task_cancelled_at_any_moment_ends_whole_or_as_cancelled() {
    let mut random = Random(0);
    for dependency in each_writer() {
        let site = Site::new(&[(SPILL_RECORDS, "3000"), (THREADS, "1")]);
        let input = records(0, 10_000, 300, 0..dependency.partitions);
        for _ in 0..12 {
            let handle = site.register_shuffle(0, 1, dependency.clone()).unwrap();
            let delay =
                std::time::Duration::from_micros(random.below(40_000) as u64 >> random.below(4));
            let (tasks, cancellers) = channel::<Canceller>();
            let canceller = std::thread::spawn(move || {
                std::thread::sleep(delay);
                cancellers.iter().for_each(|canceller| canceller.cancel());
            });
            let (site, handle, input) = (&site, &handle, &input);
            let shuffle = move || {
                let mut writer = site.writer(handle, 0, 0);
                tasks.send(writer.canceller()).unwrap();
                write(&mut writer, handle, input)?;
                site.commit_map_status(writer.commit()?)?;
                let all = 0..handle.dependency().partitions;
                let reader = site.open_reader(handle, 0..1, all, &TaskOptions::default())?;
                tasks.send(reader.canceller()).unwrap();
                drain(reader)
            };
            match shuffle() {
                Ok(found) => assert_same(&found, &expected_whole(handle, input)),
                Err(error) => assert_eq!(error.kind(), ErrorKind::Cancelled),
            }
            drop(shuffle);
            canceller.join().unwrap();
            assert!(
                site.missing_maps(handle).unwrap().is_empty() || files_under(&site.dir).is_empty()
            );
            site.end(handle);
        }
    }
}

#[test]
fn a_commit_that_waits_for_a_stopped_one_can_be_cancelled() {
    let site = Site::new(&[]);
    let (handle, input) = (site.plain(2, 1), records(0, 5, 4, 0..1));
    site.map(&handle, 0, &input);
    let stopped = fs::File::open(site.file("commits")).unwrap();
    stopped.lock().unwrap();
    let mut writer = site.writer(&handle, 1, 1);
    let canceller = writer.canceller();
    std::thread::scope(|scope| {
        let commit = scope.spawn(|| writer.commit());
        let is_log =
            |path: &&std::path::PathBuf| path.read_link().is_ok_and(|to| to.ends_with("commits"));
        while site.open_files().iter().filter(is_log).count() < 2 {
            std::thread::yield_now();
        }
        canceller.cancel();
        assert_fails(commit.join().unwrap(), ErrorKind::Cancelled, "cancelled");
    });
    drop(stopped);
    site.map(&handle, 1, &input);
    assert_eq!(site.read(&handle, 0..1).unwrap().len(), 10);
}
