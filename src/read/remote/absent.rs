//! Stands in for remote reads in a build without the `net` feature, and refuses them.

use super::block::BlockDecoder;
use super::scan::{ScanPlan, Step};
use crate::error::{Error, Result};
use crate::layout::Output;
use crate::net::is_url;
use crate::task::Task;
use crate::tracker::BlockList;

pub(super) enum Remote {}

impl Remote {
    pub fn start(_: &mut Task, list: &mut BlockList, _: ScanPlan<'_>) -> Result<Option<Self>> {
        let url = list.locations.iter().find(|location| is_url(location));
        url.map_or(Ok(None), |url| Err(Error::needs_feature("net", url)))
    }

    pub fn has(&self, _: usize) -> bool {
        match *self {}
    }

    pub fn step(
        &mut self,
        _: &mut Task,
        _: &mut BlockList,
        _: usize,
        _: &mut BlockDecoder,
        _: &mut dyn Output,
    ) -> Result<Step> {
        match *self {}
    }

    pub fn yield_memory(&mut self, _: &mut Task) {
        match *self {}
    }

    pub fn close(self, _: &mut Task) {
        match self {}
    }
}
