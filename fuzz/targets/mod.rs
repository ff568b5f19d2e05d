//! What is fuzzed. Each target repairs its input's checksums, parses it, and then uses the result.
//!
//! No location in an input is ever opened or contacted: the targets use their own directories, and
//! their own server on loopback.

mod blocks;
mod frames;
mod handle;
mod index;
mod merged;
mod served;
mod status;

use std::ops::Range;

use cutdeck::{ALL_MAPS, Handle, Layout, Reader, Result, Width};

use crate::samples::{Content, Record, Site};

pub trait Target: Send {
    /// Sound inputs, which [`Self::run`] accepts.
    fn seeds(&self) -> Vec<Vec<u8>>;

    /// Returns the library's refusal, if any. Panics if the library is wrong.
    fn run(&mut self, input: &[u8]) -> Result<()>;
}

pub fn named(name: &str) -> Box<dyn Target> {
    match name {
        "frames" => Box::new(frames::Frames::new()),
        "index" => Box::new(index::Index::new()),
        "handle" => Box::new(handle::Handles::new()),
        "status" => Box::new(status::Statuses),
        "blocks" => Box::new(blocks::Blocks::new()),
        "merged" => Box::new(merged::Merged::new()),
        _ => panic!("there is no target {name}"),
    }
}

/// Stands between the parts of an input. Lengths would not survive insertions.
const SEPARATOR: &[u8] = b"\xfeCUT";

fn parts(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = Some(input);
    std::iter::from_fn(move || {
        let all = rest?;
        let end = all.windows(SEPARATOR.len()).position(|window| window == SEPARATOR);
        rest = end.map(|end| &all[end + SEPARATOR.len()..]);
        Some(&all[..end.unwrap_or(all.len())])
    })
}

/// Takes `N` bytes off the front, or zeros if there are too few.
fn take<const N: usize>(input: &mut &[u8]) -> [u8; N] {
    input.split_off(..N).map_or([0; N], |bytes| bytes.try_into().unwrap())
}

/// A reader from a new manager, which remembers nothing of the files that earlier inputs made.
fn fresh_reader(driver: &Site, handle: &Handle, partitions: Range<u32>) -> Reader {
    let list = driver.manager.plan_read(handle, 0..ALL_MAPS, partitions).unwrap();
    driver.neighbour().open_block_reader(handle, list, &Default::default()).unwrap()
}

const PARTITIONS: u32 = 4;
const NUMBERED: Layout = Layout::Bytes { key: Width::Fixed(1), value: Width::Fixed(1) };

/// Records that name their map and place.
fn numbered(map: u32) -> Content {
    Content::Records((0..6).map(|place| (vec![map as u8], vec![place])).collect())
}

/// Leaves partition 2 empty.
fn partition_of(place: u32) -> u32 {
    [0, 1, 3][place as usize % 3]
}

/// The [`numbered`] records of these maps and partitions, sorted.
fn expected(maps: u32, partitions: Range<u32>) -> Vec<Record> {
    let places = (0..6).filter(|place| partitions.contains(&partition_of(*place)));
    let of_map = |map| places.clone().map(move |place| (vec![map as u8], vec![place as u8]));
    (0..maps).flat_map(of_map).collect()
}

fn sorted(mut records: Vec<Record>) -> Vec<Record> {
    records.sort();
    records
}
