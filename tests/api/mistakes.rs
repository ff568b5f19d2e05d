//! Mistakes that come naturally to a host. Each must be an error, never a short or stale result.

use cutdeck::ErrorKind::*;
use cutdeck::*;

use crate::support::*;

/// A writer that has just refused part of `input`, and how much it took.
fn refusing(site: &Site, handle: &Handle, input: &[Record]) -> (Writer, usize) {
    let mut options = TaskOptions::default();
    options.host_memory = true;
    let mut writer = site.get_writer(handle, 0, 0, &options).unwrap();
    let taken = write(&mut writer, handle, input).unwrap();
    assert!(taken < input.len() - 1);
    (writer, taken)
}

#[test]
fn a_writer_does_not_commit_without_the_records_that_it_refused() {
    for dependency in each_writer() {
        let (site, input) = (Site::new(&[]), records(0, 5000, 1000, 0..8));
        let handle = site.register_shuffle(0, 1, dependency).unwrap();
        let (mut writer, taken) = refusing(&site, &handle, &input);
        assert_fails(writer.commit(), InvalidState, &format!("{} records", input.len() - taken));
        writer.grant_memory(1 << 30).unwrap();
        for piece in input[taken..].chunks(700) {
            assert_fails(writer.commit(), InvalidState, "never written");
            write(&mut writer, &handle, piece).unwrap();
        }
        site.commit_map_status(writer.commit().unwrap()).unwrap();
        assert_same(&site.read(&handle, 0..8).unwrap(), &expected_whole(&handle, &input));
    }
}

#[test]
fn other_records_do_not_stand_in_for_the_refused_ones() {
    let (site, input) = (Site::new(&[]), records(0, 5000, 1000, 0..8));
    let handle = site.plain(1, 8);
    type NextBatch = fn(&[Record], usize) -> Vec<Record>;
    let mistakes: [NextBatch; 4] = [
        // The next batch, the same batch again, one record too few, and partition ids that were not advanced.
        |_, _| records(1, 5000, 1000, 0..8),
        |input, _| input.to_vec(),
        |input, taken| input[taken + 1..].to_vec(),
        |input, taken| {
            let moved =
                |record: &Record| Record { partition: record.partition ^ 1, ..record.clone() };
            input[taken..].iter().map(moved).collect()
        },
    ];
    for mistake in mistakes {
        let (mut writer, taken) = refusing(&site, &handle, &input);
        writer.grant_memory(1 << 30).unwrap();
        write(&mut writer, &handle, &mistake(&input, taken)).unwrap();
        assert_fails(writer.commit(), InvalidState, "never written");
    }
}

#[test]
fn a_sorter_does_not_take_the_next_batch_for_the_rest_of_the_last() {
    let (site, mut dependency) = (Site::new(&[]), Dependency::new(1, BYTES));
    let mut options = TaskOptions::default();
    (dependency.ordering, options.host_memory) = (Some(KeyOrdering::Fields), true);
    let mut sorter = site.open_sorter(&dependency, None, &options).unwrap();
    let [first, next] = [0, 1].map(|seed| Columns::new(BYTES, &records(seed, 5000, 1000, 0..1)));
    assert!(sorter.write(first.batch()).unwrap() < 5000);
    sorter.grant_memory(1 << 30).unwrap();
    assert_eq!(sorter.write(next.batch()).unwrap(), 5000);
    assert_fails(sorter.finish(), InvalidState, "never written");
}

#[test]
fn a_rerun_cannot_reuse_a_lost_map_id() {
    let site = Site::new(&[]);
    let (handle, input) = (site.plain(1, 1), records(1, 5, 4, 0..1));
    site.map(&handle, 0, &records(0, 5, 4, 0..1));
    site.report_lost(&handle, Loss::Attempt(0)).unwrap();
    let reused =
        site.attempt(&handle, 0, 0, &input).and_then(|status| site.commit_map_status(status));
    assert_fails(reused, InvalidArgument, "with a new map id");
    assert_eq!(site.missing_maps(&handle).unwrap(), [0]);
    site.commit_map_status(site.attempt(&handle, 0, 1, &input).unwrap()).unwrap();
    assert_same(&site.read(&handle, 0..1).unwrap(), &expected(&input, 0..1));
}

#[test]
fn the_driver_refuses_a_block_list_from_before_a_changed_rerun() {
    let site = Site::new(&[]);
    let handle = site.plain(1, 1);
    site.map(&handle, 0, &records(0, 5, 4, 0..1));
    let stale = site.plan_read(&handle, 0..1, 0..1).unwrap();
    site.report_lost(&handle, Loss::Attempt(0)).unwrap();
    site.commit_map_status(site.attempt(&handle, 0, 1, &records(1, 5, 4, 0..1)).unwrap()).unwrap();
    let reader = site.open_block_reader(&handle, stale, &TaskOptions::default()).unwrap();
    assert_fails(drain(reader), FetchFailed, "plan the read again");
}

#[test]
fn a_location_is_known_with_a_slash_at_its_end() {
    let site = Site::new(&[]);
    let handle = site.plain(1, 1);
    site.map(&handle, 0, &[]);
    let location = format!("{}/", site.dir.path().display());
    assert_eq!(site.report_lost(&handle, Loss::Location(&location)).unwrap(), 1);
}
