//! Reads a partition from files that a host has moved itself.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use super::Batches;
use crate::error::{Error, Result};
use crate::manager::Manager;
use crate::model::Dependency;
use crate::read::check_rows;
use crate::read::{Decoder, Next};

const READ_BYTES: u64 = 128 << 10;

/// The bytes of a file that hold one map's rows for one partition.
#[derive(Clone, Debug)]
pub struct Extent {
    /// The file.
    pub path: PathBuf,
    /// Their offsets in it. The range may be empty.
    pub bytes: Range<u64>,
}

/// The extents, read one after another as a single block.
struct ExtentReader {
    extents: std::vec::IntoIter<Extent>,
    open: Option<(File, Extent)>,
    buffer: Vec<u8>,
    fed: usize,
}

impl ExtentReader {
    /// Gives the decoder more bytes, or tells it that there are none.
    fn feed(&mut self, decoder: &mut Decoder) -> Result<()> {
        while self.fed == self.buffer.len() {
            if let Some((file, Extent { path, bytes })) = &mut self.open
                && !bytes.is_empty()
            {
                self.buffer.resize(READ_BYTES.min(bytes.end - bytes.start) as usize, 0);
                let read = file.read_exact_at(&mut self.buffer, bytes.start);
                read.map_err(|cause| Error::io("read", path, cause))?;
                (bytes.start, self.fed) = (bytes.start + self.buffer.len() as u64, 0);
            } else if let Some(extent) = self.extents.next() {
                let file = File::open(&extent.path);
                self.open =
                    Some((file.map_err(|cause| Error::io("open", &extent.path, cause))?, extent));
            } else {
                return decoder.end_block();
            }
        }
        self.fed += decoder.feed(&self.buffer[self.fed..])?;
        Ok(())
    }
}

impl Batches {
    /// The rows that `extents` hold of `partition`, in that order, in batches of up to `rows`.
    pub fn of_files(
        manager: &Manager,
        dependency: &Dependency,
        partition: u32,
        mut extents: Vec<Extent>,
        rows: usize,
    ) -> Result<Arc<Self>> {
        check_rows(rows)?;
        if dependency.ordering.is_some() {
            return Err(Error::argument("rows that are read from files cannot be sorted"));
        }
        extents.retain(|extent| !extent.bytes.is_empty());
        if extents.is_empty() {
            return Self::new(dependency, Box::new(|_| Ok(Next::End)));
        }
        let lengths = extents.iter().map(|extent| extent.bytes.end - extent.bytes.start);
        let mut decoder = manager.open_decoder(dependency)?;
        let partitions = partition..partition.saturating_add(1);
        decoder.expect(partitions, Some(lengths.fold(0, u64::saturating_add)))?;
        let mut block =
            ExtentReader { extents: extents.into_iter(), open: None, buffer: Vec::new(), fed: 0 };
        let poll = move |figures: &mut _| {
            let mut next = decoder.next_for_export(rows)?;
            while let Next::NeedInput = next {
                block.feed(&mut decoder)?;
                next = decoder.next_for_export(rows)?;
            }
            *figures = decoder.figures();
            Ok(next)
        };
        Self::new(dependency, Box::new(poll))
    }
}
