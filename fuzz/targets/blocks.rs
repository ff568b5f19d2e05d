//! Block lists, read from a directory, a block server and a merger.

use cutdeck::*;

use super::served::{MAPS, Served};
use super::*;
use crate::samples::wire;

pub struct Blocks {
    served: Served,
    seeds: Vec<Vec<u8>>,
    /// The fields before the blocks: the shuffle's key, and its two locations.
    start: Vec<u8>,
}

impl Blocks {
    pub fn new() -> Self {
        let (served, unmerged) = Served::new();
        let seeds = [unmerged, served.plan(0..PARTITIONS), served.plan(1..2)].map(|list| {
            let bytes = list.to_bytes();
            let (_, rest) = wire::split_key(wire::fields(&bytes));
            postcard::take_from_bytes::<Vec<&str>>(rest).unwrap().1.to_vec()
        });
        let key = wire::split_key(wire::fields(&served.handle.to_bytes())).0.to_vec();
        let start = postcard::to_extend(&[&served.url, served.server.path()][..], key).unwrap();
        Self { served, seeds: seeds.into(), start }
    }
}

impl Target for Blocks {
    fn seeds(&self) -> Vec<Vec<u8>> {
        self.seeds.clone()
    }

    fn run(&mut self, input: &[u8]) -> Result<()> {
        // With locations of its own, a list is only parsed.
        if let Ok(list) = BlockList::from_bytes(&wire::message(b'B', input)) {
            assert_eq!(BlockList::from_bytes(&list.to_bytes()).unwrap(), list);
        }
        let list = BlockList::from_bytes(&wire::message(b'B', &[&self.start, input].concat()))?;
        let written = expected(MAPS, 0..PARTITIONS);
        assert!(self.served.read(list)?.iter().all(|record| written.contains(record)));
        Ok(())
    }
}
