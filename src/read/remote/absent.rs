//! Stands in for remote reads in a build without the `net` feature, and refuses them.

use super::block::BlockDecoder;
use super::scan::Step;
use crate::error::{Error, Result};
use crate::net::is_url;
use crate::records::BatchBuf;
use crate::task::Task;
use crate::tracker::BlockList;

pub(super) enum Remote {}

impl Remote {
    pub fn take_from(_: &mut Task, list: &mut BlockList) -> Result<Option<Self>> {
        let url = list.locations.iter().find(|location| is_url(location));
        url.map_or(Ok(None), |url| Err(Error::needs_feature("net", url)))
    }

    pub fn step(
        &mut self,
        _: &mut Task,
        _: &mut BlockList,
        _: &mut BlockDecoder,
        _: &mut BatchBuf,
    ) -> Result<Step> {
        match *self {}
    }
}
