//! Spills. Each spill is a *run* of frames in partition order, appended to one file, so that a task holds one
//! descriptor however often it spills. Each frame follows a header with its partition, so a run needs no index
//! in memory.
//!
//! When there are too many runs, they are compacted into one of the next *level*, as in an LSM tree. Each level
//! has its own file, so that compacting a level gives its disk space back.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::{FrameConsumer, FrameInfo, FrameSource};
use crate::codec::frame::{Content, Envelope, checksum};
use crate::error::{Error, Result};
use crate::memory::try_reserve;
use crate::store::{Disk, FileTarget, NewFile};
use crate::task::{Canceller, Task};

const WRITE_BUFFER: usize = 256 << 10;
/// The read buffers of all runs together, when they are joined.
const JOIN_BUFFERS: usize = 512 << 10;
/// Once this many runs of one level have gathered, they are joined at once. More would leave each too small a
/// read buffer.
const COMPACT_AT_RUNS: usize = 256;
/// A smaller record fits an ordinary frame, whatever the layout.
const LEAST_LARGE: usize = 32 << 10;

/// Gathers small writes into large ones.
pub(crate) struct Appender<'a> {
    file: &'a NewFile,
    buffer: Vec<u8>,
}

impl<'a> Appender<'a> {
    pub fn new(file: &'a NewFile) -> Self {
        Self { file, buffer: Vec::with_capacity(WRITE_BUFFER) }
    }

    /// The file is written in whole buffers, which the page cache takes fastest.
    #[inline]
    pub fn append(&mut self, mut bytes: &[u8]) -> Result<()> {
        while self.buffer.len() + bytes.len() > WRITE_BUFFER {
            let (fits, rest) = bytes.split_at(WRITE_BUFFER - self.buffer.len());
            self.buffer.extend_from_slice(fits);
            self.flush()?;
            bytes = rest;
        }
        self.buffer.extend_from_slice(bytes);
        Ok(())
    }

    pub fn flush(&mut self) -> Result<()> {
        self.file.append(&self.buffer)?;
        self.buffer.clear();
        Ok(())
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    info: FrameInfo,
    len: u32,
    checksum: [u8; 4],
}

impl Header {
    fn expected_checksum(&self) -> [u8; 4] {
        checksum(&bytemuck::bytes_of(self)[..std::mem::offset_of!(Self, checksum)])
    }
}

struct RunWriter<'a> {
    file: Appender<'a>,
    largest: usize,
}

impl FrameConsumer for RunWriter<'_> {
    fn put(&mut self, info: FrameInfo, frame: &[u8]) -> Result<()> {
        let mut header = Header { info, len: frame.len() as u32, checksum: [0; 4] };
        header.checksum = header.expected_checksum();
        if info.records == 1
            && let Some(Envelope { content: Content::Records { decoded_len, .. }, .. }) =
                Envelope::parse(frame)?
            && decoded_len > LEAST_LARGE
        {
            self.largest = self.largest.max(decoded_len);
        }
        self.file.append(bytemuck::bytes_of(&header))?;
        self.file.append(frame)
    }
}

/// One spill. Its file lasts until no run is left in it.
pub(crate) struct Run {
    file: Arc<NewFile>,
    bytes: Range<u64>,
    /// How often its records have been rewritten.
    level: u32,
    largest: usize,
}

impl Run {
    /// The packed size of its largest record, or 0 if none is large.
    pub fn largest(&self) -> usize {
        self.largest
    }
}

/// A task's runs, oldest first.
pub(crate) struct Spills {
    disk: Disk,
    target: FileTarget,
    runs: Vec<Run>,
}

impl Spills {
    /// What a task must reserve if it joins runs.
    pub const JOIN_MEMORY: usize = JOIN_BUFFERS;

    /// Reserves the memory to write a run or the data file.
    pub fn new(task: &mut Task, disk: Disk, target: FileTarget) -> Result<Self> {
        task.memory.require(WRITE_BUFFER, 0, "spilling")?;
        Ok(Self { disk, target, runs: Vec::new() })
    }

    pub fn len(&self) -> usize {
        self.runs.len()
    }

    pub fn runs(&self) -> &[Run] {
        &self.runs
    }

    /// The largest of [`Run::largest`].
    pub fn largest(&self) -> usize {
        self.runs.iter().map(Run::largest).max().unwrap_or(0)
    }

    /// Adds a run of the frames that `fill` puts, in partition order. Returns its size.
    pub fn write(
        &mut self,
        fill: impl FnOnce(&mut dyn FrameConsumer) -> Result<()>,
    ) -> Result<u64> {
        self.replace(self.len()..self.len(), |_, consumer| fill(consumer))
    }

    /// Replaces `runs` by one run, which `fill` writes from them. Returns its size.
    pub fn replace(
        &mut self,
        runs: Range<usize>,
        fill: impl FnOnce(Vec<Run>, &mut dyn FrameConsumer) -> Result<()>,
    ) -> Result<u64> {
        let level = self.runs[runs.clone()].iter().map(|run| run.level + 1).max().unwrap_or(0);
        let same_level = self.runs.iter().rfind(|run| run.level == level);
        // Where an open file cannot be unlinked, the host's one path serves for one file.
        let path_is_taken =
            || matches!(&self.target, FileTarget::GivenSpill(path) if path.exists());
        let file = match same_level.or_else(|| self.runs.last().filter(|_| path_is_taken())) {
            Some(run) => Arc::clone(&run.file),
            None => Arc::new(self.disk.create(&self.target)?),
        };
        let start = file.len();
        let mut writer = RunWriter { file: Appender::new(&file), largest: 0 };
        fill(self.runs.drain(runs.clone()).collect(), &mut writer)?;
        writer.file.flush()?;
        let (largest, end) = (writer.largest, file.len());
        self.runs.insert(runs.start, Run { file, bytes: start..end, level, largest });
        Ok(end - start)
    }

    /// The runs at the end of the list whose level is no higher than the last one's, if there are at least
    /// `least`.
    pub fn runs_to_compact(&self, least: usize) -> Option<Range<usize>> {
        let level = self.runs.last()?.level;
        let start = self.runs.iter().rposition(|run| run.level > level).map_or(0, |at| at + 1);
        (self.len() - start >= least).then_some(start..self.len())
    }

    /// Whether [`Self::compact_runs`] has work to do.
    pub fn needs_compaction(&self) -> bool {
        self.runs_to_compact(COMPACT_AT_RUNS).is_some()
    }

    /// Joins runs while there are too many.
    pub fn compact_runs(&mut self, task: &mut Task) -> Result<()> {
        while let Some(range) = self.runs_to_compact(COMPACT_AT_RUNS) {
            task.count_rewrite(|task| {
                self.replace(range, |runs, consumer| {
                    JoinedRuns::new(task, runs)?.copy_through(u32::MAX, consumer)
                })
            })?;
        }
        Ok(())
    }

    /// Takes every run. Later ones go to a new file.
    pub fn take(&mut self) -> Vec<Run> {
        std::mem::take(&mut self.runs)
    }

    /// Takes every run, as one source of frames.
    pub fn joined(&mut self, task: &Task) -> Result<impl FrameSource + use<>> {
        JoinedRuns::new(task, self.take())
    }
}

/// Reads one run's frames through a buffer of a fixed size.
pub(crate) struct RunReader {
    /// What is left of the run, buffered bytes included.
    run: Run,
    buffer: Vec<u8>,
    buffered: Range<usize>,
    head: Option<Header>,
}

impl RunReader {
    pub fn new(run: Run, buffer: usize) -> Result<Self> {
        let mut reader = Self { run, buffer: vec![0; buffer], buffered: 0..0, head: None };
        reader.read(0, &mut Vec::new())?;
        Ok(reader)
    }

    /// The partition of the next frame, if there is one.
    pub fn partition(&self) -> Option<u32> {
        self.head.map(|head| head.info.partition)
    }

    /// Lends the next frame to `take`, if there is one. A frame larger than the buffer goes through `scratch`.
    pub fn next<T>(
        &mut self,
        scratch: &mut Vec<u8>,
        take: impl FnOnce(FrameInfo, &mut [u8]) -> Result<T>,
    ) -> Result<Option<T>> {
        let Some(head) = self.head else { return Ok(None) };
        take(head.info, self.read(head.len as usize, scratch)?).map(Some)
    }

    /// Reads a frame of `len` bytes, and with it the header of the next.
    fn read<'a>(&'a mut self, len: usize, scratch: &'a mut Vec<u8>) -> Result<&'a mut [u8]> {
        let (file, Range { start, end }) = (self.run.file.reader(), self.run.bytes.clone());
        let is_last = start + len as u64 >= end;
        let both = if is_last { len } else { len + size_of::<Header>() };
        self.run.bytes.start += both as u64;
        let bytes = if both > self.buffer.len() {
            self.buffered = 0..0;
            try_reserve(scratch, both)?;
            scratch.resize(scratch.len().max(both), 0);
            file.read_at(start, &mut scratch[..both])?;
            &mut scratch[..both]
        } else {
            if both > self.buffered.len() {
                self.buffered = 0..self.buffer.len().min((end - start) as usize);
                file.read_at(start, &mut self.buffer[self.buffered.clone()])?;
            }
            self.buffered.start += both;
            &mut self.buffer[self.buffered.start - both..self.buffered.start]
        };
        let (frame, header) = bytes.split_at_mut(len);
        self.head = (!is_last).then(|| bytemuck::pod_read_unaligned(header));
        if self.head.is_some_and(|head| head.checksum != head.expected_checksum()) {
            let path = file.path().display();
            return Err(Error::corrupt(format_args!("the spill file {path} is damaged")));
        }
        Ok(frame)
    }
}

struct JoinedRuns {
    readers: Vec<RunReader>,
    /// Each unfinished run's next partition. Older runs win ties, which keeps the order of arrival.
    heads: BinaryHeap<Reverse<(u32, usize)>>,
    scratch: Vec<u8>,
    canceller: Canceller,
}

impl JoinedRuns {
    fn new(task: &Task, runs: Vec<Run>) -> Result<Self> {
        let buffer = JOIN_BUFFERS / runs.len().max(2);
        let readers = runs.into_iter().map(|run| RunReader::new(run, buffer));
        let readers = readers.collect::<Result<Vec<_>>>()?;
        let heads = readers
            .iter()
            .enumerate()
            .filter_map(|(run, reader)| Some(Reverse((reader.partition()?, run))));
        let (heads, canceller) = (heads.collect(), task.canceller.clone());
        Ok(Self { heads, readers, scratch: Vec::new(), canceller })
    }
}

impl FrameSource for JoinedRuns {
    fn copy_through(&mut self, last: u32, consumer: &mut dyn FrameConsumer) -> Result<()> {
        while let Some(mut head) = self.heads.peek_mut().filter(|head| head.0.0 <= last) {
            self.canceller.check()?;
            let reader = &mut self.readers[head.0.1];
            reader.next(&mut self.scratch, |info, frame| consumer.put(info, frame))?;
            match reader.partition() {
                Some(partition) => head.0.0 = partition,
                None => drop(PeekMut::pop(head)),
            }
        }
        Ok(())
    }
}
