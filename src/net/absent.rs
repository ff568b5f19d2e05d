//! Stands in for the network in a build without the `net` feature, and refuses whatever needs it.

mod location;

pub(crate) use location::{Commit, is_object_store, is_url};

use std::sync::Arc;

use crate::error::{Error, Result};
use crate::metrics::Registry;
use crate::options::{NETWORK_SETTINGS, Options, S3_SETTINGS};
use crate::store::{Committed, Disk, ReadFile, Roots, Sweeper};
use crate::tracker::{Access, Handle, ShuffleKey};

pub(crate) struct Network;

impl Network {
    pub fn new(options: &Options, _: &Arc<Roots>, _: &Arc<Sweeper>, _: &Disk) -> Result<Self> {
        options.refuse_without("net", NETWORK_SETTINGS)?;
        options.refuse_without("s3", S3_SETTINGS).map(|()| Self)
    }

    pub fn server_url(&self) -> Option<&str> {
        None
    }

    pub fn server_metrics(&self) -> Option<&Registry> {
        None
    }

    pub fn location(&self) -> Option<&str> {
        None
    }

    pub fn canonical(&self, location: &str) -> String {
        location.to_owned()
    }

    pub fn mergers(&self) -> Vec<String> {
        Vec::new()
    }

    pub fn set_mergers(&self, _list: &str) -> Result<()> {
        Err(Error::needs_feature("net", "push-merge"))
    }

    pub fn finalize_merge(&self, handle: &Handle) -> Result<Vec<(u32, u64)>> {
        self.pushes(handle).map(|_| Vec::new())
    }

    pub fn pushes(&self, handle: &Handle) -> Result<bool> {
        if handle.mergers.is_empty() {
            Ok(false)
        } else {
            Err(Error::needs_feature("net", "push-merge"))
        }
    }

    pub fn push(&self, _: &Commit<'_>, _: &ReadFile, _: &[u64]) -> Result<()> {
        Err(Error::needs_feature("net", "push-merge"))
    }

    pub fn upload(
        &self,
        commit: &Commit<'_>,
        _: &ReadFile,
        _: &Committed,
    ) -> Result<Option<Committed>> {
        Err(Error::needs_feature("s3", commit.location))
    }

    pub fn hold(&self, _handle: &Handle, location: &str) -> Result<()> {
        if is_url(location) { Err(Error::needs_feature("net", location)) } else { Ok(()) }
    }

    pub fn check_secret(&self, _key: ShuffleKey, _locations: &[String]) -> Result<()> {
        Ok(())
    }

    pub fn has_dropped(&self, _key: ShuffleKey) -> bool {
        false
    }

    pub fn unregister(&self, _access: Access, _locations: &[String]) -> Result<()> {
        Ok(())
    }
}
