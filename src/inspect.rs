//! Looks inside a map's output files, for tools. It needs no manager, handle or key.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use crate::codec::frame::{Content, Envelope};
use crate::error::{Error, ErrorKind, Result};
pub use crate::layout::rows::ColumnReport;
use crate::layout::rows::Survey;
use crate::model::{Layout, MAX_PARTITIONS};
use crate::store::{ChecksumAlgorithm, SegmentChecksum};

const READ_BYTES: u64 = 256 << 10;

/// A data file, with its index and any checksum file.
pub struct MapOutput {
    path: PathBuf,
    data: File,
    len: u64,
    offsets: Vec<u64>,
    checksums: Option<(ChecksumAlgorithm, Vec<u64>)>,
    survey: Option<Survey>,
}

/// What a sound partition holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PartitionReport {
    /// Its stored size.
    pub bytes: u64,
    /// The size of its records, with their lengths.
    pub decoded_bytes: u64,
    /// The number of records.
    pub records: u64,
    /// The number of frames.
    pub frames: u64,
    /// Whether its frames are encrypted, which hides their columns.
    pub encrypted: bool,
}

/// The big-endian numbers of an index or checksum file.
fn read_numbers(path: &Path) -> Result<Vec<u64>> {
    let (mut bytes, most) = (Vec::new(), 8 * (u64::from(MAX_PARTITIONS) + 1));
    File::open(path)
        .and_then(|file| file.take(most + 1).read_to_end(&mut bytes))
        .map_err(|cause| Error::io("read", path, cause))?;
    match bytes.as_chunks() {
        (numbers, []) => Ok(numbers.iter().copied().map(u64::from_be_bytes).collect()),
        _ => Err(Error::corrupt(format_args!("{} is cut, or of another kind", path.display()))),
    }
}

impl MapOutput {
    /// `path` names the data file or the index. The other files must lie beside it.
    ///
    /// # Errors
    /// If a file cannot be read, or its index is damaged.
    pub fn open(path: &Path) -> Result<Self> {
        if !path.extension().is_some_and(|end| end == "data" || end == "index") {
            return Err(Error::argument(format_args!(
                "{} is not a .data or an .index file",
                path.display()
            )));
        }
        let (index, path) = (path.with_extension("index"), path.with_extension("data"));
        let offsets = read_numbers(&index)?;
        if offsets.len() < 2 || offsets[0] != 0 || !offsets.is_sorted() {
            return Err(Error::corrupt(format_args!(
                "{} holds impossible offsets",
                index.display()
            )));
        }
        let opened = File::open(&path).and_then(|data| Ok((data.metadata()?.len(), data)));
        let (len, data) = opened.map_err(|cause| Error::io("open", &path, cause))?;
        let (partitions, end) = (offsets.len() - 1, offsets[offsets.len() - 1]);
        if len > end {
            let path = path.display();
            return Err(Error::corrupt(format_args!(
                "{path} has {len} bytes, but its index ends at {end}"
            )));
        }
        let mut checksums = None;
        for algorithm in ChecksumAlgorithm::ALL {
            let file = path.with_extension(format!("checksum.{}", algorithm.name()));
            if fs::symlink_metadata(&file).is_ok() {
                let numbers = read_numbers(&file)?;
                if numbers.len() != partitions {
                    let (file, found) = (file.display(), numbers.len());
                    return Err(Error::corrupt(format_args!(
                        "{file} has {found} checksums for {partitions} partitions"
                    )));
                }
                checksums = Some((algorithm, numbers));
            }
        }
        Ok(Self { path, data, len, offsets, checksums, survey: None })
    }

    /// The data file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The number of partitions.
    pub fn partitions(&self) -> u32 {
        self.offsets.len() as u32 - 1
    }

    /// A partition's stored size, by the index. Panics if there is no such partition.
    pub fn partition_bytes(&self, partition: u32) -> u64 {
        self.offsets[partition as usize + 1] - self.offsets[partition as usize]
    }

    /// The algorithm of the checksum file, if there is one.
    pub fn checksum_algorithm(&self) -> Option<&'static str> {
        self.checksums.as_ref().map(|(algorithm, _)| algorithm.name())
    }

    /// Has [`Self::check`] also count the bytes of each column. Only the bytes layout must be given.
    pub fn survey_columns(&mut self, layout: Option<Layout>) {
        self.survey = Some(Survey::new(layout));
    }

    /// The columns of the partitions checked since [`Self::survey_columns`].
    pub fn into_columns(self) -> Vec<ColumnReport> {
        self.survey.map(Survey::report).unwrap_or_default()
    }

    /// Reads a partition and checks every checksum and count. Panics if there is no such partition.
    ///
    /// # Errors
    /// If the partition cannot be read, or is damaged.
    pub fn check(&mut self, partition: u32) -> Result<PartitionReport> {
        let (start, bytes) = (self.offsets[partition as usize], self.partition_bytes(partition));
        if bytes > 0 && start + bytes > self.len {
            return Err(Error::corrupt(format_args!(
                "the file is cut: it ends at byte {}",
                self.len
            )));
        }
        let failed = |cause: io::Error| Error::io("read", &self.path, cause);
        let mut checksum =
            self.checksums.as_ref().map(|(algorithm, _)| SegmentChecksum::new(*algorithm));
        let report = PartitionReport { bytes, ..Default::default() };
        let mut frames =
            Frames { partition, report, open_records: 0, survey: self.survey.as_mut() };
        let (mut file, mut buffer) = ((&self.data).take(bytes), Vec::new());
        if bytes > 0 {
            (&self.data).seek(SeekFrom::Start(start)).map_err(failed)?;
        }
        while let read @ 1.. =
            (&mut file).take(READ_BYTES).read_to_end(&mut buffer).map_err(failed)?
        {
            checksum
                .iter_mut()
                .for_each(|checksum| checksum.update(&buffer[buffer.len() - read..]));
            let used = frames.check(&mut buffer)?;
            buffer.drain(..used);
        }
        if file.limit() > 0 || !buffer.is_empty() || frames.open_records > 0 {
            return Err(Error::corrupt(
                "it ends inside a frame or a segment: it is cut or damaged",
            ));
        }
        match (checksum, &self.checksums) {
            // Spark leaves 0 for a partition that was never opened.
            (_, Some((_, all))) if bytes == 0 && all[partition as usize] == 0 => Ok(frames.report),
            (Some(mut found), Some((algorithm, all))) => {
                match u64::from(found.take()) == all[partition as usize] {
                    true => Ok(frames.report),
                    false => Err(Error::corrupt(format_args!(
                        "its frames are sound, but the {} checksum file does not match them",
                        algorithm.name()
                    ))),
                }
            }
            _ => Ok(frames.report),
        }
    }
}

struct Frames<'a> {
    partition: u32,
    report: PartitionReport,
    /// The records since the last segment's end.
    open_records: u64,
    survey: Option<&'a mut Survey>,
}

impl Frames<'_> {
    /// Checks the whole frames at the start of `bytes`, and returns their size.
    ///
    /// # Errors
    /// If the partition cannot be read, or is damaged.
    fn check(&mut self, bytes: &mut [u8]) -> Result<usize> {
        let mut used = 0;
        while let Some(envelope) = Envelope::parse(&bytes[used..])?
            && let Some(frame) = bytes.get_mut(used..used + envelope.len)
        {
            used += envelope.len;
            // The key is missed only after the checksum has matched.
            let payload = match envelope.open(frame, None) {
                Err(error) if error.kind() == ErrorKind::InvalidOption => None,
                opened => Some(opened?),
            };
            match envelope.content {
                Content::Records { count, decoded_len } => {
                    self.open_records += count as u64;
                    self.report.frames += 1;
                    self.report.decoded_bytes += decoded_len as u64;
                    self.report.encrypted |= payload.is_none();
                    if let Some((survey, payload)) = self.survey.as_mut().zip(payload) {
                        survey.add(payload, count, decoded_len)?;
                    }
                }
                Content::SegmentEnd { partition, records } => {
                    let found = std::mem::take(&mut self.open_records);
                    if partition != u64::from(self.partition) || records != found {
                        return Err(Error::corrupt(format_args!(
                            "{found} records end as {records} of partition {partition}"
                        )));
                    }
                    self.report.records += records;
                    self.survey.iter_mut().for_each(|survey| survey.end_segment());
                }
            }
        }
        Ok(used)
    }
}
