//! Where and how output is stored: directories, the disk cap, permissions and encryption.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use cutdeck::*;

use crate::support::*;

#[test]
fn output_spreads_over_every_local_directory() {
    let root = tempfile::tempdir().unwrap();
    let dirs = ["a", "b with spaces", "c/d"].map(|name| root.path().join(name));
    let list = dirs.each_ref().map(|dir| dir.to_str().unwrap()).join(" , ");
    let site = Site::new(&[("spark.local.dir", &list), (SPILL_RECORDS, "10")]);
    let (handle, input) = (site.plain(30, 1), records(0, 25, 4, 0..1));
    (0..30).for_each(|map| site.map(&handle, map, &input));
    assert!(dirs.iter().all(|dir| !files_under(dir).is_empty()));
    assert_same(&site.read(&handle, 0..1).unwrap(), &vec![expected(&input, 0..1); 30].concat());
    site.unregister_shuffle(&handle).unwrap();
    assert!(dirs.iter().all(|dir| fs::read_dir(dir).unwrap().count() == 0));
}

#[test]
fn the_disk_cap_fails_only_the_shuffle_that_passes_it() {
    const CAP: &str = "spark.cutdeck.disk.limitPerShuffle";
    for spill_records in ["100", "1000000"] {
        let site = Site::new(&[(CAP, "1m"), (SPILL_RECORDS, spill_records)]);
        let [full, other] =
            [0, 1].map(|id| site.register_shuffle(id, 2, Dependency::new(1, BYTES)).unwrap());
        let [fits, too_much] = [300, 800].map(|count| records(0, count, 1000, 0..1));
        site.map(&full, 0, &fits);
        assert_fails(site.attempt(&full, 1, 9, &too_much), ErrorKind::LimitExceeded, CAP);
        // Neither the failed task nor finished spills still count.
        for (handle, map) in [(&other, 0), (&other, 1), (&full, 1)] {
            site.map(handle, map, &fits);
        }
        assert_eq!(site.read(&full, 0..1).unwrap().len(), 600);
        site.unregister_shuffle(&other).unwrap();
        site.end(&full);
    }
}

#[test]
fn files_are_private_unless_the_host_says_otherwise() {
    let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
    for (settings, file, dir) in
        [(&[][..], 0o600, 0o700), (&[("spark.cutdeck.file.mode", "640")], 0o640, 0o750)]
    {
        let site = Site::new(settings);
        fs::create_dir(site.dir.path().join("probe")).unwrap();
        let umask_allows = mode(&site.dir.path().join("probe"));
        site.map(&site.plain(1, 1), 0, &records(0, 1, 1, 0..1));
        assert_eq!(mode(site.file(".data").parent().unwrap()), dir & umask_allows);
        assert!(files_under(&site.dir).iter().all(|path| mode(path) == file & umask_allows));
    }
}

#[test]
fn encryption_leaves_no_plain_text_in_output_or_spills() {
    for (dependency, encrypted) in
        each_writer().into_iter().flat_map(|d| [(d.clone(), false), (d, true)])
    {
        let site = Site::new(
            &[(CODEC, "none"), (SPILL_RECORDS, "500"), KEY][..2 + usize::from(encrypted)],
        );
        let check = |path: &std::path::Path| {
            let shows = fs::read(path).unwrap().windows(6).any(|bytes| bytes == b"key-0-");
            assert_eq!(shows, !encrypted, "{path:?}");
        };
        let check_spill = || {
            let mut open = site.open_files();
            open.retain(|path| path.read_link().unwrap().parent() == Some(site.dir.path()));
            check(&open[0]);
        };
        let partitions = 0..dependency.partitions;
        let input = records(0, 2000, 20, partitions.clone());
        let handle = site.register_shuffle(0, 1, dependency).unwrap();
        let mut writer = site.writer(&handle, 0, 0);
        write(&mut writer, &handle, &input).unwrap();
        check_spill();
        site.commit_map_status(writer.commit().unwrap()).unwrap();
        check(&site.file(".data"));
        if handle.dependency().ordering.is_some() {
            let reader =
                site.open_reader(&handle, 0..1, partitions.clone(), &TaskOptions::default());
            let mut reader = reader.unwrap();
            reader.next_batch().unwrap();
            check_spill();
        }
        assert_same(&site.read(&handle, partitions).unwrap(), &expected_whole(&handle, &input));
    }
}

#[test]
fn the_same_records_never_encrypt_to_the_same_bytes() {
    let site = Site::new(&[KEY]);
    let handle = site.plain(2, 1);
    (0..2).for_each(|map| site.map(&handle, map, &records(0, 10, 20, 0..1)));
    let [first, second] = ["_0_0.data", "_1_0.data"].map(|name| fs::read(site.file(name)).unwrap());
    assert!(
        first.iter().zip(&second).filter(|(left, right)| left == right).count() < first.len() / 4
    );
}

#[test]
fn a_wrong_or_missing_key_is_named_and_is_no_fetch_failure() {
    let driver = Site::new(&[KEY]);
    let handle = driver.plain(1, 1);
    driver.map(&handle, 0, &records(0, 10, 20, 0..1));
    let other_key = [(KEY.0, "ff0102030405060708090a0b0c0d0e0f")];
    for (settings, cause) in [(&other_key[..], "another key"), (&[], "on every executor")] {
        let blocks = driver.plan_read(&handle, 0..1, 0..1).unwrap();
        let executor = Site::new(settings);
        let read =
            executor.open_block_reader(&handle, blocks, &TaskOptions::default()).and_then(drain);
        assert!(assert_fails(read, ErrorKind::InvalidOption, cause).to_string().contains(KEY.0));
    }
}

#[test]
fn a_spill_makes_its_directory_again() {
    let site = Site::new(&[(SPILL_RECORDS, "10")]);
    let (handle, input) = (site.plain(1, 1), records(0, 50, 4, 0..1));
    let mut writer = site.writer(&handle, 0, 0);
    std::fs::remove_dir_all(&site.dir).unwrap();
    write(&mut writer, &handle, &input).unwrap();
    assert_eq!(writer.figures()[Figure::Spills], 5);
}

#[test]
fn a_writer_of_many_partitions_encodes_as_it_goes_and_keeps_the_order() {
    const PARTITIONS: u32 = 4100;
    let input = records(0, 500 * PARTITIONS as usize, 0, 0..PARTITIONS);
    let unencoded = input.len() * (input[0].pair.0.len() + 8 + 16);
    // The smaller budget spills frames that were encoded early, and records that came after them.
    for (budget, spills) in [("1g", false), ("48m", true)] {
        let site =
            Site::new(&[(BUDGET, budget), (CODEC, if spills { "none" } else { "columnar" })]);
        let handle = site.plain(1, PARTITIONS);
        site.map(&handle, 0, &input);
        let figures = site.figures();
        assert_eq!(figures[Figure::Spills] > 0, spills);
        assert!(
            spills || (figures[Figure::PeakMemory] as usize) < unencoded * 7 / 8,
            "{figures:?}"
        );
        assert_same(&site.read(&handle, 0..PARTITIONS).unwrap(), &expected(&input, 0..PARTITIONS));
    }
}
