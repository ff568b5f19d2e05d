//! The budget, and memory that the host grants and takes back.

use cutdeck::*;

use crate::support::*;

fn with_host_memory() -> TaskOptions {
    let mut options = TaskOptions::default();
    options.host_memory = true;
    options
}

#[test]
fn a_spill_at_a_full_budget_needs_no_memory() {
    for (dependency, compress) in
        each_writer().into_iter().flat_map(|d| [(d.clone(), "true"), (d, "false")])
    {
        let site = Site::new(&[(BUDGET, "16m"), ("spark.shuffle.compress", compress)]);
        let partitions = 0..dependency.partitions;
        let input = records(0, 3000, 1000, partitions.clone());
        let handle = site.register_shuffle(0, 1, dependency).unwrap();
        let mut writer = site.get_writer(&handle, 0, 0, &with_host_memory()).unwrap();
        let (mut taken, mut granted) = (0, 0);
        while taken < input.len() {
            taken += write(&mut writer, &handle, &input[taken..]).unwrap();
            granted += writer.memory_needed();
            writer.grant_memory(writer.memory_needed()).unwrap();
        }
        let decoders = std::iter::from_fn(|| site.open_decoder(handle.dependency()).ok());
        let hogs: Vec<_> = decoders.take(1000).collect();
        assert_fails(site.attempt(&handle, 0, 1, &[]), ErrorKind::OutOfMemory, BUDGET);

        let (held, peak) = (writer.memory_reserved(), writer.figures()[Figure::PeakMemory]);
        assert!(granted > 0);
        assert_eq!(writer.spill().unwrap(), granted);
        assert!(writer.memory_reserved() < held);
        assert_eq!((writer.memory_needed(), writer.figures()[Figure::PeakMemory]), (0, peak));
        site.commit_map_status(writer.commit().unwrap()).unwrap();
        drop(hogs);
        assert_same(&site.read(&handle, partitions).unwrap(), &expected_whole(&handle, &input));
    }
}

/// Grants every request but the one after `grants`, which gets a spill.
fn answer(task: &mut impl TaskControl, grants: &mut isize) {
    *grants -= 1;
    match *grants {
        -1 => _ = task.spill().unwrap(),
        _ => task.grant_memory(task.memory_needed()).unwrap(),
    }
}

#[test]
fn a_spill_at_any_request_for_memory_changes_nothing() {
    for dependency in each_writer() {
        let site = Site::new(&[(BUDGET, "64m")]);
        let partitions = 0..dependency.partitions;
        let input = records(0, 7000, 1000, partitions.clone());
        for nth in 0.. {
            let handle = site.register_shuffle(0, 1, dependency.clone()).unwrap();
            let mut writer = site.get_writer(&handle, 0, 0, &with_host_memory()).unwrap();
            let (mut rest, mut grants) = (&input[..], nth);
            while !rest.is_empty() {
                rest = &rest[write(&mut writer, &handle, rest).unwrap()..];
                // With nothing left, this is the last chance before the commit.
                answer(&mut writer, &mut grants);
            }
            site.commit_map_status(writer.commit().unwrap()).unwrap();
            let reader = site.open_reader(&handle, 0..1, partitions.clone(), &with_host_memory());
            let (mut reader, mut found) = (reader.unwrap(), Vec::new());
            loop {
                match reader.next_batch().unwrap() {
                    Next::Records(batch) => found.extend(pairs(batch)),
                    Next::NeedMemory => answer(&mut reader, &mut grants),
                    _ => break,
                }
            }
            assert_same(&found, &expected_whole(&handle, &input));
            site.end(&handle);
            if grants >= 0 {
                assert!(nth > 2);
                break;
            }
        }
    }
}

#[test]
fn a_large_record_that_arrives_at_full_buffers_makes_them_spill() {
    for dependency in each_writer() {
        let site = Site::new(&[(BUDGET, "64m"), (CODEC, "lz4")]);
        let partitions = 0..dependency.partitions;
        let large = records(1, 2, 6 << 20, partitions.end - 1..partitions.end);
        // One of these leaves the buffers nearly full, wherever their limit is.
        for megabytes in [28, 36, 44] {
            let input = [records(0, megabytes * 100, 10_000, partitions.clone()), large.clone()];
            let handle = site.register_shuffle(0, 1, dependency.clone()).unwrap();
            let mut writer = site.writer(&handle, 0, 0);
            input.iter().for_each(|part| _ = write(&mut writer, &handle, part).unwrap());
            site.commit_map_status(writer.commit().unwrap()).unwrap();
            let found = site.read(&handle, partitions.clone()).unwrap();
            assert_same(&found, &expected_whole(&handle, &input.concat()));
            site.end(&handle);
        }
    }
}

#[test]
fn a_record_too_large_for_the_budget_is_rejected_and_the_writer_goes_on() {
    for dependency in each_writer() {
        let (site, input) = (Site::new(&[(BUDGET, "8m")]), records(0, 100, 10, 0..8));
        let handle = site.register_shuffle(0, 1, dependency).unwrap();
        let mut writer = site.writer(&handle, 0, 0);
        write(&mut writer, &handle, &input[..50]).unwrap();
        let too_large = [records(1, 1, 1, 0..1), records(1, 1, 8 << 20, 0..1)].concat();
        assert_fails(write(&mut writer, &handle, &too_large), ErrorKind::OutOfMemory, BUDGET);
        write(&mut writer, &handle, &input[50..]).unwrap();
        site.commit_map_status(writer.commit().unwrap()).unwrap();
        assert_same(&site.read(&handle, 0..8).unwrap(), &expected_whole(&handle, &input));
    }
}

#[test]
fn a_busy_writer_leaves_room_for_the_next_and_then_shares() {
    for dependency in each_writer() {
        let site = Site::new(&[(BUDGET, "32m"), (THREADS, "0")]);
        let input = records(0, 100, 10_000, 0..8);
        let handle = site.register_shuffle(0, 2, dependency).unwrap();
        let mut first = site.writer(&handle, 0, 0);
        for _ in 0..40 {
            write(&mut first, &handle, &input).unwrap();
            drop(site.writer(&handle, 1, 1));
        }
        assert!(first.figures()[Figure::PeakMemory] > 16 << 20);
        let mut writers = [first, site.writer(&handle, 1, 1)];
        for turn in 0..80 {
            write(&mut writers[turn % 2], &handle, &input).unwrap();
        }
        assert!(writers.iter().all(|writer| writer.memory_reserved() <= 16 << 20));
        assert!(writers[1].figures()[Figure::PeakMemory] > 8 << 20);
    }
}
