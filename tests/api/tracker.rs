//! The driver's view: winners, losses, reruns and sizes.

use cutdeck::CommitOutcome::*;
use cutdeck::*;

use crate::support::*;

fn commit(site: &Site, handle: &Handle, map: u32, id: u64, input: &[Record]) -> CommitOutcome {
    site.commit_map_status(site.attempt(handle, map, id, input).unwrap()).unwrap()
}

#[test]
fn the_first_attempt_wins_and_readers_need_every_map() {
    let site = Site::new(&[]);
    let handle = site.plain(3, 1);
    let [first, second] = [1, 2].map(|seed| records(seed, 5, 4, 0..1));
    assert_eq!(commit(&site, &handle, 1, 10, &first), Won);
    assert_eq!(commit(&site, &handle, 1, 11, &second), Superseded);
    assert_eq!(site.report_lost(&handle, Loss::Attempt(11)).unwrap(), 0);
    assert_eq!(site.missing_maps(&handle).unwrap(), [0, 2]);
    site.map(&handle, 0, &[]);
    assert_fails(site.read(&handle, 0..1), ErrorKind::MissingMapOutput, "map 2 of shuffle 0");
    site.map(&handle, 2, &[]);
    assert_same(&site.read(&handle, 0..1).unwrap(), &expected(&first, 0..1));
    site.end(&handle);
}

/// The outcome of a rerun that writes `change(input)`, after the first output was lost.
fn rerun(was_read: bool, deterministic: bool, change: fn(&mut Vec<Record>)) -> CommitOutcome {
    let (site, mut dependency) = (Site::new(&[]), Dependency::new(2, BYTES));
    dependency.deterministic = deterministic;
    let handle = site.register_shuffle(0, 1, dependency).unwrap();
    let mut input = records(0, 10, 4, 0..2);
    commit(&site, &handle, 0, 1, &input);
    if was_read {
        site.read(&handle, 0..1).unwrap();
    }
    assert_eq!(site.report_lost(&handle, Loss::Attempt(1)).unwrap(), 1);
    assert_eq!(site.missing_maps(&handle).unwrap(), [0]);
    change(&mut input);
    let outcome = commit(&site, &handle, 0, 2, &input);
    assert_eq!(site.report_lost(&handle, Loss::Attempt(1)).unwrap(), 0);
    assert_same(&site.read(&handle, 0..2).unwrap(), &expected(&input, 0..2));
    outcome
}

#[test]
fn a_changed_rerun_tells_the_host_to_rerun_readers() {
    let changes: [fn(&mut Vec<Record>); 5] = [
        |input| input[0].partition = 1,
        |input| input.iter_mut().for_each(|record| record.partition ^= 1),
        |input| input[3].pair.1[0] ^= 1,
        |input| input.extend([input[0].clone(), input[0].clone()]),
        // The same bytes, split elsewhere between key and value.
        |input| {
            let (key, value) = &mut input[0].pair;
            key.push(value.remove(0));
        },
    ];
    for change in changes {
        assert_eq!(rerun(true, false, change), WonRerunReaders);
        assert_eq!(rerun(false, false, change), Won);
        assert_eq!(rerun(true, true, change), Won);
    }
    assert_eq!(rerun(true, false, |input| input.reverse()), Won);
}

#[test]
fn a_rerun_that_only_spills_differently_is_unchanged() {
    for dependency in each_writer() {
        let (driver, executor) =
            (Site::new(&[]), Site::new(&[(SPILL_RECORDS, "70"), (CODEC, "lz4")]));
        let input = records(0, 1000, 4, 0..dependency.partitions);
        let handle = driver.register_shuffle(0, 1, dependency).unwrap();
        driver.map(&handle, 0, &input);
        driver.read(&handle, 0..1).unwrap();
        driver.report_lost(&handle, Loss::Attempt(0)).unwrap();
        let status = executor.attempt(&handle, 0, 1, &input).unwrap();
        assert_eq!(driver.commit_map_status(status).unwrap(), Won);
    }
}

#[test]
fn a_lost_location_loses_only_its_outputs() {
    let (driver, executor) = (Site::new(&[]), Site::new(&[]));
    let (handle, input) = (driver.plain(3, 1), records(0, 5, 4, 0..1));
    for (map, site) in (0..).zip([&executor, &driver, &executor]) {
        driver.commit_map_status(site.attempt(&handle, map, map.into(), &input).unwrap()).unwrap();
    }
    let lost = Loss::Location(executor.dir.path().to_str().unwrap());
    assert_eq!(driver.report_lost(&handle, lost).unwrap(), 2);
    assert_eq!(driver.missing_maps(&handle).unwrap(), [0, 2]);
    commit(&driver, &handle, 0, 10, &input);
    assert_eq!(driver.report_lost(&handle, lost).unwrap(), 0);
    driver.end(&handle);
    assert!(files_under(&executor.dir).is_empty());
}

#[test]
fn a_late_report_of_a_location_spares_what_came_after_the_loss() {
    let site = Site::new(&[]);
    let (handle, input) = (site.plain(3, 1), records(0, 5, 4, 0..1));
    let location = Loss::Location(site.dir.path().to_str().unwrap());
    let report = |loss| site.report_lost(&handle, loss).unwrap();
    let run = |map, id| assert_eq!(commit(&site, &handle, map, id, &input), Won);
    (0..2).for_each(|map| run(map, map.into()));
    assert_eq!(report(Loss::Attempt(0)), 1);
    run(0, 10);
    // Other readers tell of the same loss.
    assert_eq!([Loss::Attempt(1), location].map(report), [1, 0]);
    (1..3).for_each(|map| run(map, u64::from(map) + 10));
    assert_eq!([Loss::Attempt(0), location, location].map(report), [0; 3]);
    assert_eq!(site.read(&handle, 0..1).unwrap().len(), 15);

    // The location fails again, as the loss of one rerun shows.
    assert_eq!(report(Loss::Attempt(11)), 1);
    run(1, 21);
    assert_eq!([Loss::Attempt(12), location, location].map(report), [1, 1, 0]);
    assert_eq!(site.missing_maps(&handle).unwrap(), [0, 2]);
}

#[test]
fn a_host_that_reports_only_locations_recovers_from_every_loss() {
    let site = Site::new(&[]);
    let (handle, input) = (site.plain(2, 1), records(0, 5, 4, 0..1));
    let location = Loss::Location(site.dir.path().to_str().unwrap());
    for round in 0..3 {
        (0..2).for_each(|map| _ = commit(&site, &handle, map, 10 * round + u64::from(map), &input));
        if round > 0 {
            assert_eq!(site.report_lost(&handle, location).unwrap(), 0);
        }
        assert_eq!(site.read(&handle, 0..1).unwrap().len(), 10);
        assert_eq!(site.report_lost(&handle, location).unwrap(), 2);
    }
}

#[test]
fn sizes_are_within_a_tenth_of_the_index_and_exact_for_zero() {
    let site = Site::new(&[]);
    let handle = site.plain(2, 4);
    site.map(&handle, 0, &[records(0, 2000, 100, 0..1), records(1, 6, 10, 1..3)].concat());
    site.map(&handle, 1, &records(2, 300, 100, 2..3));
    let exact = [0, 1].map(|map| {
        let index = std::fs::read(site.file(&format!("_{map}_0.index"))).unwrap();
        let offsets: Vec<_> = index.as_chunks().0.iter().copied().map(u64::from_be_bytes).collect();
        offsets.windows(2).map(|pair| pair[1] - pair[0]).collect::<Vec<_>>()
    });
    let close = |sizes: Vec<u64>, exact: Vec<u64>| {
        let within = |(size, exact): (&u64, &u64)| (*exact..=exact + exact / 8).contains(size);
        assert!(
            sizes.len() == exact.len() && sizes.iter().zip(&exact).all(within),
            "{sizes:?} {exact:?}"
        );
    };
    let by_partition = (0..4).map(|id| exact[0][id] + exact[1][id]).collect();
    close(site.partition_bytes(&handle, 0..ALL_MAPS, 0..4).unwrap(), by_partition);
    close(site.partition_bytes(&handle, 1..2, 1..3).unwrap(), exact[1][1..3].to_vec());
    close(site.map_bytes(&handle, 0..2, 0..2).unwrap(), vec![exact[0][0] + exact[0][1], 0]);
}

#[test]
fn a_handle_or_status_of_an_earlier_registration_is_refused() {
    let site = Site::new(&[]);
    let old = site.plain(1, 1);
    let status = site.attempt(&old, 0, 0, &[]).unwrap();
    let twice = site.register_shuffle(0, 1, Dependency::new(1, BYTES));
    assert_fails(twice, ErrorKind::InvalidState, "already registered");
    site.end(&old);
    let new = site.plain(1, 1);
    assert_fails(site.commit_map_status(status), ErrorKind::NotFound, "another registration");
    site.unregister_shuffle(&old).unwrap();
    assert_eq!(site.missing_maps(&new).unwrap(), [0]);
}
