//! Stored blocks that are cut, damaged, joined or read together.

use std::fs;
use std::ops::Range;

use cutdeck::*;

use crate::support::*;

/// Runs one map, with a spill after each part but the last, and returns its data file.
fn store(site: &Site, handle: &Handle, parts: &[Vec<Record>]) -> Vec<u8> {
    let mut writer = site.writer(handle, 0, 9);
    for part in parts {
        writer.spill().unwrap();
        write(&mut writer, handle, part).unwrap();
    }
    site.commit_map_status(writer.commit().unwrap()).unwrap();
    assert_eq!(writer.figures()[Figure::Spills], parts.len() as u64 - 1);
    fs::read(site.file(".data")).unwrap()
}

fn decode(site: &Site, handle: &Handle, mut block: &[u8], len: Option<u64>) -> Result<Vec<Pair>> {
    let (mut decoder, mut all) = (site.open_decoder(handle.dependency())?, Vec::new());
    decoder.expect(0..handle.dependency().partitions, len)?;
    loop {
        match decoder.next_batch()? {
            Next::Records(batch) => all.extend(pairs(batch)),
            Next::NeedInput if block.is_empty() => decoder.end_block()?,
            Next::NeedInput => block = &block[decoder.feed(block)?..],
            _ => return Ok(all),
        }
    }
}

fn index(offsets: &[usize]) -> Vec<u8> {
    offsets.iter().flat_map(|offset| (*offset as u64).to_be_bytes()).collect()
}

#[track_caller]
fn assert_fetch_fails(site: &Site, handle: &Handle, partitions: Range<u32>) -> FailedBlock {
    let error = assert_fails(site.read(handle, partitions), ErrorKind::FetchFailed, "map id 9");
    error.failed_block().unwrap().clone()
}

/// A manager for each codec, one that encrypts, and one that maps its files.
fn each_codec() -> impl Iterator<Item = Site> {
    let mapped = ("spark.cutdeck.read.mmap", "true");
    let plain = CODECS.into_iter().map(|codec| Site::new(&[(CODEC, codec)]));
    plain.chain([Site::new(&[KEY]), Site::new(&[mapped])])
}

#[test]
fn a_block_cut_at_any_length_is_a_fetch_failure() {
    for site in each_codec() {
        let handle = site.plain(1, 1);
        let whole = store(&site, &handle, &[0, 1, 2].map(|seed| records(seed, 8, 16, 0..1)));
        let (data, index_file) = (site.file(".data"), site.file(".index"));
        for len in 0..whole.len() {
            assert_fails(decode(&site, &handle, &whole[..len], None), ErrorKind::Corrupt, "block");
            fs::write(&data, &whole[..len]).unwrap();
            for claimed in [whole.len(), len] {
                fs::write(&index_file, index(&[0, claimed])).unwrap();
                assert_fetch_fails(&site, &handle, 0..1);
            }
        }
    }
}

#[test]
fn a_block_cut_between_two_segments_is_a_fetch_failure() {
    let site = Site::new(&[]);
    let handle = site.plain(1, 2);
    let whole = store(&site, &handle, &[records(0, 10, 16, 0..2)]);
    let middle = fs::read(site.file(".index")).unwrap()[8..16].try_into().unwrap();
    let middle = u64::from_be_bytes(middle) as usize;
    let told = decode(&site, &handle, &whole[..middle], Some(whole.len() as u64));
    assert_fails(told, ErrorKind::Corrupt, &format!("{middle} of its {} bytes", whole.len()));
    let untold = decode(&site, &handle, &whole[..middle], None);
    assert_fails(untold, ErrorKind::Corrupt, "it ends with partition 0, not 1");
    let mut unprepared = site.open_decoder(handle.dependency()).unwrap();
    assert_fails(unprepared.feed(&whole), ErrorKind::InvalidState, "expect before each block");
    fs::write(site.file(".index"), index(&[0, middle, middle])).unwrap();
    assert_eq!(assert_fetch_fails(&site, &handle, 0..2).partition, 1);
    // An index that points at a whole segment of the wrong partition.
    fs::write(site.file(".index"), index(&[0, 0, middle])).unwrap();
    assert_fetch_fails(&site, &handle, 1..2);
}

#[test]
fn any_changed_byte_of_three_frames_is_an_error() {
    for site in each_codec() {
        let handle = site.plain(1, 1);
        let parts = [0, 1, 2].map(|seed| {
            let record = |at| Record { pair: (vec![seed], vec![at]), partition: 0 };
            (0..100).map(record).collect()
        });
        let whole = store(&site, &handle, &parts);
        assert_eq!(site.read(&handle, 0..1).unwrap().len(), 300);
        let data = site.file(".data");
        for (at, flip) in (0..whole.len()).flat_map(|at| [(at, 0xff), (at, 1 << (at % 8))]) {
            let mut damaged = whole.clone();
            damaged[at] ^= flip;
            assert_fails(decode(&site, &handle, &damaged, None), ErrorKind::Corrupt, "");
            if flip == 0xff {
                fs::write(&data, damaged).unwrap();
                assert_fetch_fails(&site, &handle, 0..1);
            }
        }
    }
}

#[test]
fn damage_to_a_large_frames_length_is_not_taken_for_a_lack_of_memory() {
    let site = Site::new(&[(BUDGET, "8m")]);
    let handle = site.plain(1, 1);
    let whole = store(&site, &handle, &[records(0, 1, 300_000, 0..1)]);
    for (at, bit) in (0..16).flat_map(|at| (0..8).map(move |bit| (at, bit))) {
        let mut damaged = whole.clone();
        damaged[at] ^= 1 << bit;
        assert_fails(decode(&site, &handle, &damaged, None), ErrorKind::Corrupt, "");
    }
}

#[test]
fn a_missing_or_cut_file_names_its_block() {
    for (suffix, cut) in [(".data", false), (".index", false), (".index", true)] {
        let site = Site::new(&[]);
        let handle = site.register_shuffle(4, 1, Dependency::new(3, BYTES)).unwrap();
        store(&site, &handle, &[records(0, 10, 16, 0..3)]);
        let file = site.file(suffix);
        if cut { fs::write(file, [0; 20]) } else { fs::remove_file(file) }.unwrap();
        let location = site.dir.path().to_str().unwrap().to_owned();
        let due = FailedBlock { location, shuffle_id: 4, map_index: 0, map_id: 9, partition: 2 };
        assert_eq!(assert_fetch_fails(&site, &handle, 2..3), due);
        site.end(&handle);
    }
}

#[test]
fn an_index_that_was_read_before_hides_no_loss_and_no_replacement() {
    let site = Site::new(&[]);
    let handle = site.plain(1, 2);
    for count in [10, 31] {
        let input = records(0, count, 16, 0..2);
        store(&site, &handle, std::slice::from_ref(&input));
        for id in 0..2 {
            assert_same(&site.read(&handle, id..id + 1).unwrap(), &expected(&input, id..id + 1));
        }
        fs::remove_dir_all(site.file(".data").parent().unwrap()).unwrap();
        assert_fetch_fails(&site, &handle, 1..2);
    }
}

#[test]
fn spills_and_blocks_join_and_trailing_junk_is_an_error() {
    for site in each_codec() {
        let handle = site.plain(1, 3);
        let parts = [(0, 0..3), (1, 0..1), (2, 1..3), (3, 0..3)]
            .map(|(seed, partitions)| records(seed, 3000, 8, partitions));
        let whole = store(&site, &handle, &parts);
        let due = expected(&parts.concat(), 0..3);
        assert_same(&site.read(&handle, 0..3).unwrap(), &due);
        let twice = decode(&site, &handle, &whole.repeat(2), None).unwrap();
        assert_same(&twice, &[&due[..], &due].concat());
        for junk in [&[0][..], &[0; 64], &whole[..1], &whole[..40], b"junk"] {
            let block = [&whole, junk].concat();
            assert_fails(decode(&site, &handle, &block, None), ErrorKind::Corrupt, "");
        }
    }
}

#[test]
fn a_range_of_partitions_equals_its_single_reads() {
    for (codec, encrypted) in CODECS.into_iter().flat_map(|codec| [(codec, false), (codec, true)]) {
        let site = Site::new(&[(CODEC, codec), KEY][..1 + usize::from(encrypted)]);
        let (handle, mut input) = (site.plain(1, 8), records(0, 8000, 30, 0..8));
        input.retain(|record| record.partition != 3);
        site.map(&handle, 0, &input);
        let singles = (2..6).flat_map(|id| site.read(&handle, id..id + 1).unwrap());
        assert_same(&singles.collect::<Vec<_>>(), &expected(&input, 2..6));
        assert_same(&site.read(&handle, 2..6).unwrap(), &expected(&input, 2..6));
    }
}
