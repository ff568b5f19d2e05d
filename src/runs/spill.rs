//! Spills: runs appended to one file, so that a task holds one descriptor however often it spills.
//!
//! Each frame follows a header with its partition, so a run needs no index in memory.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::{FrameInfo, FrameSink, FrameSource};
use crate::codec::frame::checksum;
use crate::error::{Error, Result};
use crate::memory::try_reserve;
use crate::store::{Disk, NewFile, Place};
use crate::task::{Canceller, Task};

const WRITE_BUFFER: usize = 256 << 10;
/// The read buffers of all runs together, when they are joined.
const JOIN_BUFFERS: usize = 512 << 10;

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

struct RunWriter<'a>(Appender<'a>);

impl FrameSink for RunWriter<'_> {
    fn put(&mut self, info: FrameInfo, frame: &[u8]) -> Result<()> {
        let mut header = Header { info, len: frame.len() as u32, checksum: [0; 4] };
        header.checksum = header.expected_checksum();
        self.0.append(bytemuck::bytes_of(&header))?;
        self.0.append(frame)
    }
}

/// One spill. Its file lasts until no run is left in it.
pub(crate) struct Run {
    file: Arc<NewFile>,
    bytes: Range<u64>,
}

/// A task's runs, oldest first.
pub(crate) struct Spills {
    disk: Disk,
    place: Place,
    runs: Vec<Run>,
}

impl Spills {
    /// Reserves the memory to write a run or the data file, and to join runs.
    pub fn new(task: &mut Task, disk: Disk, place: Place) -> Result<Self> {
        task.memory.require(WRITE_BUFFER + JOIN_BUFFERS, 0, "spilling")?;
        Ok(Self { disk, place, runs: Vec::new() })
    }

    pub fn len(&self) -> usize {
        self.runs.len()
    }

    /// Adds a run of the frames that `fill` puts, in partition order. Returns its size.
    pub fn write(&mut self, fill: impl FnOnce(&mut dyn FrameSink) -> Result<()>) -> Result<u64> {
        let file = match self.runs.last() {
            Some(run) => Arc::clone(&run.file),
            None => Arc::new(self.disk.create_spill(&self.place)?),
        };
        let start = file.len();
        let mut writer = RunWriter(Appender::new(&file));
        fill(&mut writer)?;
        writer.0.flush()?;
        let end = file.len();
        self.runs.push(Run { file, bytes: start..end });
        Ok(end - start)
    }

    /// Takes every run. Later ones go to a new file.
    pub fn take(&mut self) -> Vec<Run> {
        std::mem::take(&mut self.runs)
    }

    /// Takes every run, as one source of frames.
    pub fn joined(&mut self, task: &Task) -> Result<impl FrameSource + use<>> {
        let buffer = (JOIN_BUFFERS / self.len().max(2)).max(size_of::<Header>());
        let readers = self.take().into_iter().map(|run| RunReader::new(run, buffer));
        let readers = readers.collect::<Result<Vec<_>>>()?;
        let heads = readers
            .iter()
            .enumerate()
            .filter_map(|(run, reader)| Some(Reverse((reader.partition()?, run))));
        Ok(JoinedRuns {
            heads: heads.collect(),
            readers,
            scratch: Vec::new(),
            canceller: task.canceller.clone(),
        })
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
        reader.read_header().map(|()| reader)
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
        let taken = take(head.info, self.read(head.len as usize, scratch)?)?;
        self.read_header().map(|()| Some(taken))
    }

    fn read_header(&mut self) -> Result<()> {
        self.head = None;
        if !self.run.bytes.is_empty() {
            let head: Header =
                bytemuck::pod_read_unaligned(self.read(size_of::<Header>(), &mut Vec::new())?);
            if head.checksum != head.expected_checksum() {
                let path = self.run.file.reader().path().display();
                return Err(Error::corrupt(format_args!("the spill file {path} is damaged")));
            }
            self.head = Some(head);
        }
        Ok(())
    }

    fn read<'a>(&'a mut self, len: usize, scratch: &'a mut Vec<u8>) -> Result<&'a mut [u8]> {
        let (file, Range { start, end }) = (self.run.file.reader(), self.run.bytes.clone());
        self.run.bytes.start += len as u64;
        if len > self.buffer.len() {
            self.buffered = 0..0;
            try_reserve(scratch, len)?;
            scratch.resize(len, 0);
            return file.read_at(start, scratch).map(|()| &mut scratch[..]);
        }
        if len > self.buffered.len() {
            self.buffered = 0..self.buffer.len().min((end - start) as usize);
            file.read_at(start, &mut self.buffer[self.buffered.clone()])?;
        }
        self.buffered.start += len;
        Ok(&mut self.buffer[self.buffered.start - len..self.buffered.start])
    }
}

struct JoinedRuns {
    readers: Vec<RunReader>,
    /// Each unfinished run's next partition. Older runs win ties, which keeps the order of arrival.
    heads: BinaryHeap<Reverse<(u32, usize)>>,
    scratch: Vec<u8>,
    canceller: Canceller,
}

impl FrameSource for JoinedRuns {
    fn copy_through(&mut self, last: u32, sink: &mut dyn FrameSink) -> Result<()> {
        while let Some(mut head) = self.heads.peek_mut().filter(|head| head.0.0 <= last) {
            self.canceller.check()?;
            let reader = &mut self.readers[head.0.1];
            reader.next(&mut self.scratch, |info, frame| sink.put(info, frame))?;
            match reader.partition() {
                Some(partition) => head.0.0 = partition,
                None => drop(PeekMut::pop(head)),
            }
        }
        Ok(())
    }
}
