//! A finished shuffle on a block server that is also its merger.

use cutdeck::*;

use super::*;
use crate::samples::{Site, drain};

pub const MAPS: u32 = 3;

/// No timeout may strike while a fuzzer is stopped or starved.
const LONG_TIMEOUTS: [(&str, &str); 3] = [
    ("spark.shuffle.io.maxRetries", "0"),
    ("spark.network.timeout", "1d"),
    ("spark.shuffle.push.results.timeout", "1d"),
];

pub struct Served {
    reducer: Site,
    pub server: Site,
    pub handle: Handle,
    pub url: String,
}

impl Served {
    /// Also gives a list that was planned before the merge was finalized.
    pub fn new() -> (Self, BlockList) {
        let listen = [("spark.cutdeck.server.address", "127.0.0.1:0")];
        let server = Site::new(&[&LONG_TIMEOUTS[..], &listen].concat());
        let manager = &server.manager;
        let url = manager.server_url().unwrap().to_owned();
        manager.set_mergers(&url).unwrap();
        let dependency = Dependency::new(PARTITIONS, NUMBERED);
        let handle = manager.register_shuffle(0, MAPS, dependency).unwrap();
        for map in 0..MAPS {
            let status = server.run_map(&handle, map, &numbered(map), partition_of).unwrap();
            manager.commit_map_status(status).unwrap();
        }
        let unmerged = manager.plan_read(&handle, 0..MAPS, 0..PARTITIONS).unwrap();
        assert_eq!(manager.finalize_merge(&handle).unwrap(), 3);
        (Self { reducer: Site::new(&LONG_TIMEOUTS), server, handle, url }, unmerged)
    }

    pub fn plan(&self, partitions: std::ops::Range<u32>) -> BlockList {
        self.server.manager.plan_read(&self.handle, 0..MAPS, partitions).unwrap()
    }

    pub fn read(&self, list: BlockList) -> Result<Vec<Record>> {
        let manager = &self.reducer.manager;
        let records =
            manager.open_block_reader(&self.handle, list, &Default::default()).and_then(drain);
        assert_eq!(manager.memory_reserved(), 0);
        records.map(sorted)
    }
}
