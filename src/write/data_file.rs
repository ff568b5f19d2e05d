//! Lays frames out as a data file: each partition's frames, then the end of its segment.

use crate::codec::frame::segment_end;
use crate::error::Result;
use crate::frames::{Appender, Digest, FrameConsumer, FrameInfo};
use crate::store::{ChecksumAlgorithm, NewFile, SegmentChecksum};

/// What a finished data file holds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OutputSummary {
    /// The stored size of each partition.
    pub lengths: Vec<u64>,
    /// Spark's checksum of each partition's stored bytes. Empty if checksums are off.
    pub checksums: Vec<u32>,
    /// The number of records.
    pub records: u64,
    /// Spark's row checksum, if it was asked for. Otherwise 0.
    pub digest: u64,
}

/// The bytes kept for each partition until the commit: a length, a checksum, and its size in the status.
pub(super) const BYTES_PER_PARTITION: usize = 8 + 4 + 2;

pub(super) struct DataFile<'a> {
    file: Appender<'a>,
    checksum: Option<SegmentChecksum>,
    summary: OutputSummary,
    /// The open segment.
    partition: u32,
    records: u64,
    digest: Digest,
}

impl<'a> DataFile<'a> {
    pub fn new(file: &'a NewFile, partitions: u32, algorithm: Option<ChecksumAlgorithm>) -> Self {
        let mut checksum = algorithm.map(SegmentChecksum::new);
        let checksums = checksum
            .as_mut()
            .map_or_else(Vec::new, |empty| vec![empty.take(); partitions as usize]);
        let summary = OutputSummary {
            lengths: vec![0; partitions as usize],
            checksums,
            records: 0,
            digest: 0,
        };
        Self {
            file: Appender::new(file),
            checksum,
            summary,
            partition: 0,
            records: 0,
            digest: Digest::default(),
        }
    }

    pub fn finish(mut self) -> Result<OutputSummary> {
        self.move_to(self.summary.lengths.len() as u32 - 1)?;
        self.end_segment()?;
        self.file.flush().map(|()| self.summary)
    }

    fn move_to(&mut self, partition: u32) -> Result<()> {
        if partition != self.partition {
            self.end_segment()?;
            // Spark's rule is `digest * 31 + next` over every partition, empty ones included.
            let steps =
                partition.checked_sub(self.partition).expect("frames come in partition order");
            self.summary.digest = self.summary.digest.wrapping_mul(31u64.wrapping_pow(steps));
            self.partition = partition;
        }
        Ok(())
    }

    fn end_segment(&mut self) -> Result<()> {
        let records = std::mem::take(&mut self.records);
        if records > 0 {
            self.append(segment_end(self.partition, records).as_ref())?;
            if let Some(checksum) = &mut self.checksum {
                self.summary.checksums[self.partition as usize] = checksum.take();
            }
            self.summary.records += records;
            self.summary.digest =
                self.summary.digest.wrapping_add(std::mem::take(&mut self.digest).value());
        }
        Ok(())
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.summary.lengths[self.partition as usize] += bytes.len() as u64;
        // Copying first brings a held frame back into the cache faster than the checksum would.
        self.file.append(bytes)?;
        if let Some(checksum) = &mut self.checksum {
            checksum.update(bytes);
        }
        Ok(())
    }
}

impl FrameConsumer for DataFile<'_> {
    fn put(&mut self, info: FrameInfo, frame: &[u8]) -> Result<()> {
        self.move_to(info.partition)?;
        self.records += u64::from(info.records);
        self.digest = self.digest.join(info.digest);
        self.append(frame)
    }
}
