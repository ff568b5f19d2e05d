//! The sorter that a host feeds.

use cutdeck::*;

use crate::sorting::random_rows;
use crate::support::*;

fn by_key(partitions: u32) -> Dependency {
    let mut dependency = Dependency::new(partitions, BYTES);
    dependency.ordering = Some(KeyOrdering::Fields);
    dependency
}

/// A block of `input`, written with no key fields.
fn block(site: &Site, layout: Layout, input: &[Record]) -> Vec<u8> {
    let files = OutputFiles::new(site.dir.path().join("data"), site.dir.path().join("unused"));
    let (plain, options) = (Dependency::new(1, layout), TaskOptions::default());
    let mut writer = site.open_output_writer(&plain, files.clone(), &options).unwrap();
    let columns = Columns::new(layout, input);
    writer.write(columns.batch(), Some(&columns.partitions)).unwrap();
    writer.finish().unwrap();
    let bytes = std::fs::read(&files.data).unwrap();
    std::fs::remove_file(files.data).map(|()| bytes).unwrap()
}

fn sorted(sorter: &mut Sorter) -> Vec<Pair> {
    sorter.finish().unwrap();
    let mut found = Vec::new();
    while let Next::Records(batch) = sorter.next_batch().unwrap() {
        found.extend(pairs(batch));
    }
    found
}

#[test]
fn records_and_blocks_come_back_in_order_whatever_the_host_grants() {
    for seed in 0..12 {
        let random = &mut Random(seed);
        let (dependency, input, in_order) = random_rows(random, 40_000);
        let site = Site::new(&[(BUDGET, ["12m", "64m"][seed as usize % 2])]);
        let mut options = TaskOptions::default();
        options.host_memory = seed % 3 > 0;
        let mut sorter = site.open_sorter(&dependency, None, &options).unwrap();
        let mut grants = random.below(3) as isize;
        for part in input.chunks(9000) {
            if random.one_in(2) {
                let columns = Columns::new(dependency.layout, part);
                let mut rest = columns.batch();
                while let taken = sorter.write(rest).unwrap()
                    && taken < rest.count
                {
                    assert_fails(sorter.finish(), ErrorKind::InvalidState, "never written");
                    assert_eq!(sorter.write(rest.slice(taken..rest.count)).unwrap(), 0);
                    rest = rest.slice(taken..rest.count);
                    answer(&mut sorter, &mut grants);
                }
                continue;
            }
            let block = block(&site, dependency.layout, part);
            sorter.expect(0..1, random.pick(&[None, Some(block.len() as u64)])).unwrap();
            for mut rest in block.chunks(random.pick(&[100, 5000, 1 << 30])) {
                while let taken = sorter.feed(rest).unwrap()
                    && taken < rest.len()
                {
                    rest = &rest[taken..];
                    answer(&mut sorter, &mut grants);
                }
            }
            while !sorter.end_block().unwrap() {
                answer(&mut sorter, &mut grants);
            }
        }
        assert_same(&sorted(&mut sorter), &in_order);
        assert_eq!((site.memory_reserved(), site.open_files().len()), (0, 0));
    }
}

#[test]
fn many_times_the_budget_spills_encrypted_to_the_hosts_path() {
    let site = Site::new(&[(BUDGET, "8m"), (CODEC, "none"), KEY]);
    let mut input = records(0, 80_000, 1000, 0..1);
    let in_order = expected(&input, 0..1);
    Random(0).shuffle(&mut input);
    let path = site.dir.path().join("chosen");
    let mut sorter = site.open_sorter(&by_key(1), Some(&path), &TaskOptions::default()).unwrap();
    assert_eq!(site.open_files().len(), 0);
    sorter.write(Columns::new(BYTES, &input).batch()).unwrap();
    let [spill] = &site.open_files()[..] else { panic!("it has one file") };
    assert!(spill.read_link().unwrap().ends_with("chosen (deleted)"));
    assert!(!std::fs::read(spill).unwrap()[..1 << 20].windows(6).any(|bytes| bytes == b"key-0-"));
    assert_same(&sorted(&mut sorter), &in_order);
    let figures = sorter.figures();
    assert!(figures[Figure::PeakMemory] <= 8 << 20 && figures[Figure::DiskBytesSpilled] > 75 << 20);
}

#[test]
fn it_combines_as_a_reader_does() {
    let site = Site::new(&[(SPILL_RECORDS, "700")]);
    let mut dependency = Dependency::new(1, BYTES);
    dependency.aggregator = Some(Aggregator::Count);
    let mut sorter = site.open_sorter(&dependency, None, &TaskOptions::default()).unwrap();
    let input = records(0, 3000, 0, 0..1);
    (0..3).for_each(|_| _ = sorter.write(Columns::new(BYTES, &input).batch()).unwrap());
    let counted = input.into_iter().map(|record| (record.pair.0, 3i64.to_le_bytes().to_vec()));
    assert_same(&sorted(&mut sorter), &counted.collect::<Vec<_>>());
}

#[test]
fn no_mistake_gives_a_short_result() {
    let (site, input) = (Site::new(&[]), records(0, 100, 10, 0..1));
    let open = |dependency| site.open_sorter(&dependency, None, &TaskOptions::default());
    assert_fails(open(Dependency::new(1, BYTES)), ErrorKind::InvalidArgument, "needs an ordering");
    let (block, columns) = (block(&site, BYTES, &input), Columns::new(BYTES, &input));
    let mut sorter = open(by_key(2)).unwrap();
    assert_fails(sorter.next_batch(), ErrorKind::InvalidState, "finish the sorter");
    assert_fails(sorter.feed(&block), ErrorKind::InvalidState, "expect");
    assert_fails(sorter.expect(1..3, None), ErrorKind::InvalidArgument, "[1, 3)");
    sorter.expect(0..1, None).unwrap();
    sorter.feed(&block).unwrap();
    assert_fails(sorter.finish(), ErrorKind::InvalidState, "a block is open");
    assert_fails(sorter.write(columns.batch()), ErrorKind::InvalidState, "a block is open");
    assert!(sorter.end_block().unwrap());
    assert_same(&sorted(&mut sorter), &expected(&input, 0..1));
    assert_fails(sorter.write(columns.batch()), ErrorKind::InvalidState, "has finished");

    let cuts = [(0..1, block.len() - 1), (0..1, block.len() - 7), (0..2, block.len())];
    for (partitions, len) in cuts {
        let mut sorter = open(by_key(2)).unwrap();
        sorter.expect(partitions, None).unwrap();
        sorter.feed(&block[..len]).unwrap();
        assert_fails(sorter.end_block(), ErrorKind::Corrupt, "cut");
        assert_fails(sorter.finish(), ErrorKind::Corrupt, "cut");
        assert_eq!(site.memory_reserved(), 0);
    }
}

#[test]
fn rows_that_lack_their_key_fields_are_refused() {
    let (site, layout) = (Site::new(&[]), Layout::Rows { fields: 2 });
    let mut dependency = Dependency::new(1, layout);
    dependency.key = vec![KeyField::new(1, KeyType::Int64)];
    dependency.ordering = Some(KeyOrdering::Fields);
    let short = [Record { pair: (Vec::new(), vec![0; 16]), partition: 0 }];
    let mut sorter = site.open_sorter(&dependency, None, &TaskOptions::default()).unwrap();
    let written = sorter.write(Columns::new(layout, &short).batch());
    assert_fails(written, ErrorKind::InvalidArgument, "has 16 bytes");
    sorter.expect(0..1, None).unwrap();
    sorter.feed(&block(&site, layout, &short)).unwrap();
    assert_fails(sorter.end_block(), ErrorKind::InvalidArgument, "has 16 bytes");
}
