//! Stands in for object storage in a build without the `s3` feature, and refuses whatever needs it.

use super::Commit;
use super::buffers::Buffer;
use super::protocol::Piece;
use crate::error::{Error, Result};
use crate::http::runtime::{Pending, Runtime};
use crate::options::{Options, S3_SETTINGS};
use crate::store::{Committed, ReadFile};
use crate::tracker::{Handle, ShuffleKey};

pub(super) struct Objects;

impl Objects {
    pub fn new(options: &Options) -> Result<Self> {
        options.refuse_without("s3", S3_SETTINGS).map(|()| Self)
    }

    pub fn url(&self) -> Option<&str> {
        None
    }

    pub fn commit(
        &self,
        _: &Runtime,
        commit: &Commit<'_>,
        _: &ReadFile,
        _: &Committed,
    ) -> Result<Option<Committed>> {
        Err(Error::needs_feature("s3", commit.location))
    }

    pub fn fetch(
        &self,
        url: &str,
        _: ShuffleKey,
        _: &[Piece],
    ) -> Result<std::future::Ready<Result<Buffer>>> {
        Err(Error::needs_feature("s3", url))
    }

    pub fn hold(&self, _: &Runtime, url: &str, _: &Handle) -> Result<Pending<()>> {
        Err(Error::needs_feature("s3", url))
    }

    pub fn remove(&self, _: &Runtime, url: &str, _: ShuffleKey) -> Result<()> {
        Err(Error::needs_feature("s3", url))
    }
}
