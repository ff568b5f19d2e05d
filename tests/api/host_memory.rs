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
        let open = || site.open_decoder(handle.dependency()).unwrap();
        let mut hogs = vec![open()];
        let each = site.memory_reserved() - writer.memory_reserved();
        while site.memory_reserved() + each <= site.memory_budget() {
            hogs.push(open());
        }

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

#[test]
fn a_merge_reads_its_last_records_from_memory_until_it_is_asked_to_spill() {
    let site = Site::new(&[(BUDGET, "64m"), (SPILL_RECORDS, "4000"), (THREADS, "0")]);
    let mut dependency = Dependency::new(1, BYTES);
    dependency.ordering = Some(KeyOrdering::Fields);
    let mut input = records(0, 11_000, 1000, 0..1);
    Random(1).shuffle(&mut input);
    let handle = site.register_shuffle(0, 1, dependency).unwrap();
    site.map(&handle, 0, &input);
    for spill_after in [1, 5000, 10_990] {
        let mut reader = site.open_reader(&handle, 0..1, 0..1, &TaskOptions::default()).unwrap();
        let mut found = Vec::new();
        while found.len() < spill_after {
            let Next::Records(batch) = reader.next_batch().unwrap() else { panic!("it ended") };
            found.extend(pairs(batch));
        }
        assert_eq!(reader.figures()[Figure::Spills], 2);
        assert!(reader.spill().unwrap() > 2 << 20);
        assert_eq!(reader.spill().unwrap(), 0);
        found.extend(drain(reader).unwrap());
        assert_same(&found, &expected_whole(&handle, &input));
    }
    site.end(&handle);
}

#[test]
fn a_value_that_the_host_grows_in_the_merge_counts_against_the_budget() {
    struct Append;
    impl Combiner for Append {
        fn create(&self, value: &[u8], out: &mut Vec<u8>) -> Result<()> {
            self.merge_value(&[], value, out)
        }
        fn merge_value(&self, combined: &[u8], value: &[u8], out: &mut Vec<u8>) -> Result<()> {
            *out = [combined, value].concat();
            Ok(())
        }
        fn merge_combined(&self, earlier: &[u8], later: &[u8], out: &mut Vec<u8>) -> Result<()> {
            self.merge_value(earlier, later, out)
        }
    }
    let site = Site::new(&[(BUDGET, "32m"), (SPILL_RECORDS, "1")]);
    let mut options = TaskOptions::default();
    options.callbacks.combiner = Some(std::sync::Arc::new(Append));
    let mut dependency = Dependency::new(1, BYTES);
    (dependency.aggregator, dependency.map_side_combine) = (Some(Aggregator::Host), true);
    let handle = site.register_shuffle(0, 2, dependency).unwrap();
    let commit = |map: u32, count| {
        let mut writer = site.get_writer(&handle, map, map.into(), &options).unwrap();
        write(&mut writer, &handle, &vec![records(0, 1, 200_000, 0..1).remove(0); count]).unwrap();
        writer.commit()
    };
    commit(0, 10).unwrap();
    assert_fails(commit(1, 40), ErrorKind::OutOfMemory, BUDGET);
    site.end(&handle);
}
