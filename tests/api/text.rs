//! Log lines through whole tasks, which learn templates and enlarge their buckets on the way.

#[path = "../samples/wire.rs"]
#[expect(dead_code)]
mod wire;

use cutdeck::*;

use crate::support::*;

fn lines(count: usize, partitions: u32) -> Vec<Record> {
    let random = &mut Random(1);
    let line = |_| {
        let message = String::from_utf8(Random(random.below(8) as u64).words(5, 0)).unwrap();
        let (request, millis) = (random.bits(), random.below(900));
        let line = format!("request={request:016x} com.example.Service: {message}in {millis} ms");
        let partition = random.below(partitions as usize) as u32;
        Record { pair: (Vec::new(), line.into()), partition }
    };
    (0..count).map(line).collect()
}

/// Shuffles `records` in batches of 1,000, checks what comes back, and gives the data file.
fn stored(settings: &[(&str, &str)], dependency: &Dependency, records: &[Record]) -> Vec<u8> {
    let site = Site::new(settings);
    let handle = site.register_shuffle(0, 1, dependency.clone()).unwrap();
    let mut writer = site.writer(&handle, 0, 0);
    for batch in records.chunks(1000) {
        assert_eq!(write(&mut writer, &handle, batch).unwrap(), batch.len());
    }
    site.commit_map_status(writer.commit().unwrap()).unwrap();
    drop(writer);
    let each = (0..dependency.partitions).flat_map(|id| site.read(&handle, id..id + 1).unwrap());
    assert_same(&each.collect::<Vec<_>>(), &expected_whole(&handle, records));
    let data = std::fs::read(site.file(".data")).unwrap();
    site.end(&handle);
    data
}

fn longest_frame(data: &[u8]) -> u64 {
    wire::frames(data).iter().map(|frame| frame.packed_size).max().unwrap()
}

#[test]
fn lines_come_back_in_order_and_smaller_whatever_the_writer_threads_and_spills() {
    let records = lines(40_000, 8);
    for dependency in each_writer() {
        let lz4 = stored(&[(CODEC, "lz4")], &dependency, &records).len();
        for setting in [(THREADS, "0"), (THREADS, "2"), (SPILL_RECORDS, "15000"), (BUDGET, "12m")] {
            let size = stored(&[setting], &dependency, &records).len();
            assert!(3 * size < 2 * lz4, "{setting:?}: {size} against {lz4}");
        }
    }
}

#[test]
fn frames_grow_only_for_regular_text_and_with_memory_to_spare() {
    let (dependency, alone) = (Dependency::new(40, BYTES), (THREADS, "0"));
    let text = lines(60_000, 40);
    let data = stored(&[alone, (BUDGET, "256m")], &dependency, &text);
    assert!(longest_frame(&data) > 120 << 10);
    assert!(data == stored(&[alone, (BUDGET, "256m")], &dependency, &text), "a rerun differs");
    assert!(longest_frame(&stored(&[alone, (BUDGET, "12m")], &dependency, &text)) <= 32 << 10);
    let echo = |it: Record| Record { pair: (Vec::new(), it.pair.1.repeat(20)), ..it };
    let echoes: Vec<_> = records(0, 6000, 50, 0..40).into_iter().map(echo).collect();
    assert!(longest_frame(&stored(&[alone, (BUDGET, "256m")], &dependency, &echoes)) > 64 << 10);
    let noise = records(0, 40_000, 100, 0..40).into_iter();
    let noise: Vec<_> = noise.map(|it| Record { pair: (Vec::new(), it.pair.1), ..it }).collect();
    assert!(longest_frame(&stored(&[alone, (BUDGET, "256m")], &dependency, &noise)) <= 32 << 10);
}

#[test]
fn a_task_learns_no_template_from_its_first_mebibyte() {
    let layout = Layout::Bytes { key: Width::Fixed(0), value: Width::Variable };
    for (count, templated) in [(9000, false), (15_000, true)] {
        let data = stored(&[], &Dependency::new(4, layout), &lines(count, 4));
        let is_templated = |frame: &wire::Frame| frame.body.starts_with(&[0x10, 3]);
        assert_eq!(wire::frames(&data).iter().any(is_templated), templated);
    }
}

#[cfg(feature = "arrow")]
#[test]
fn arrow_lines_come_back_in_order_from_frames_that_grew() {
    use cutdeck::arrow_data::ArrayData;
    use cutdeck::arrow_schema::{DataType, Field, Schema};

    let schema = Schema::new(vec![Field::new("line", DataType::Binary, false)]);
    let batch = |records: &[Record]| {
        let ends = records.iter().scan(0, |end, record| {
            *end += record.pair.1.len() as i32;
            Some(*end)
        });
        let offsets: Vec<i32> = [0].into_iter().chain(ends).collect();
        let bytes: Vec<u8> = records.iter().flat_map(|record| record.pair.1.clone()).collect();
        let column = ArrayData::builder(DataType::Binary).len(records.len());
        let column = column.buffers(vec![offsets.into(), bytes.into()]).build().unwrap();
        let batch = ArrayData::builder(DataType::Struct(schema.fields().clone()));
        batch.len(records.len()).add_child_data(column).build().unwrap()
    };
    let (site, mut records) = (Site::new(&[(BUDGET, "256m")]), lines(60_000, 30));
    let mut dependency = Dependency::arrow(30, &schema).unwrap();
    dependency.partitioner = Partitioner::Given;
    let handle = site.register_shuffle(0, 1, dependency).unwrap();
    let mut writer = site.writer(&handle, 0, 0);
    for records in records.chunks(2000) {
        let ids: Vec<_> = records.iter().map(|record| record.partition).collect();
        assert_eq!(writer.write_arrow(&batch(records), Some(&ids)).unwrap(), ids.len());
    }
    site.commit_map_status(writer.commit().unwrap()).unwrap();
    assert!(longest_frame(&std::fs::read(site.file(".data")).unwrap()) > 64 << 10);

    records.sort_by_key(|record| record.partition);
    let mut reader = site.open_reader(&handle, 0..1, 0..30, &TaskOptions::default()).unwrap();
    let mut rest = &records[..];
    while let Next::Records(found) = reader.next_arrow(5000).unwrap() {
        assert!(found == batch(rest.split_off(..found.len()).unwrap()));
    }
    assert!(rest.is_empty());
}
