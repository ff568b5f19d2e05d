//! Fetches a sequence of blocks ahead of their reader, within a fixed number of buffers.
//!
//! Blocks are cut into pieces, and consecutive pieces form a *request group* until they fill one buffer. The
//! tracker's sizes are upper bounds, so all of this is planned without asking a server. Bytes are handed on
//! only from complete replies, which is why a retry cannot repeat a record.
//!
//! A group is usually one request. In map order it may span locations, with one request for each: blocks at A,
//! B, A, B, A make two requests, not five.

use std::collections::VecDeque;
use std::ops::Range;
use std::task::Poll;
use std::time::Instant;

use indexmap::IndexMap;

use super::prefetch::{PrefetchBuffers, REQUEST_BYTES};
use crate::error::{Error, ErrorKind, Result};
use crate::http::runtime::Pending;
use crate::metrics::task::Figure;
use crate::net::buffers::Buffer;
use crate::net::is_object_store;
use crate::net::protocol::{MAX_PIECES, PIECE_HEADER, Piece};
use crate::task::Task;
use crate::tracker::{BlockList, BlockSize, LossWatch};

/// Limits the requests under way when groups span locations, since each may take a socket.
const MOST_SPANNING_REQUESTS: usize = 256;

/// A block to fetch.
pub(super) struct WantedBlock {
    /// An index into the list's locations.
    pub location: u32,
    /// `None` for a merged block.
    pub map_id: Option<u64>,
    pub partitions: Range<u32>,
    /// No less than its size.
    pub bytes: u64,
}

impl WantedBlock {
    fn bound(&self) -> u64 {
        // The tracker's largest size stands for any size from there up.
        if self.bytes >= BlockSize::MAX.bytes() { u64::MAX } else { self.bytes }
    }
}

/// The requests that share one buffer's worth of memory. Together they have one piece of each block in `wants`.
struct RequestGroup {
    wants: Range<usize>,
    /// The offset of its piece in the first of those blocks.
    offset: u64,
    /// By location.
    requests: IndexMap<u32, Request>,
}

#[derive(Default)]
struct Request {
    pieces: Vec<Piece>,
    /// For each piece, the index of its block.
    wants: Vec<usize>,
    pending: Option<Pending<(Buffer, u64)>>,
    reply: Buffer,
    /// The next piece to take from the reply, and where its answer starts.
    next: usize,
    at: usize,
}

pub(super) struct Fetcher {
    wants: Vec<WantedBlock>,
    spans_locations: bool,
    /// The index of the block being read.
    current: usize,
    /// Its unread bytes in a reply of the first group, and whether they are its last.
    unread: Option<(Range<usize>, bool)>,
    /// The first block, and the offset in it, that has not been requested.
    asked: (usize, u64),
    groups: VecDeque<RequestGroup>,
    /// How many pieces those groups have at each location.
    pieces_at: Vec<usize>,
    buffers: PrefetchBuffers,
    losses: Option<LossWatch>,
}

impl Fetcher {
    pub fn new(task: &mut Task, list: &BlockList, losses: Option<LossWatch>) -> Result<Self> {
        Ok(Self {
            wants: Vec::new(),
            spans_locations: false,
            current: 0,
            unread: None,
            asked: (0, 0),
            groups: VecDeque::new(),
            pieces_at: vec![0; list.locations.len()],
            buffers: PrefetchBuffers::new(task, list)?,
            losses,
        })
    }

    /// The most bytes in one request.
    pub fn request_bytes(&self) -> usize {
        self.buffers.size
    }

    /// Starts on `wants`, in place of any others.
    pub fn start(
        &mut self,
        task: &mut Task,
        list: &BlockList,
        wants: Vec<WantedBlock>,
        spans_locations: bool,
    ) -> Result<()> {
        self.groups.clear();
        self.pieces_at.fill(0);
        (self.wants, self.spans_locations) = (wants, spans_locations);
        (self.current, self.unread, self.asked) = (0, None, (0, 0));
        self.ask(task, list)
    }

    /// The block being read and its index, unless all have been read.
    pub fn current(&self) -> Option<(usize, &WantedBlock)> {
        Some((self.current, self.wants.get(self.current)?))
    }

    /// The next bytes of the current block, which may be empty at its end. `None` means that they have not
    /// arrived. It waits for them only if `may_wait`, and the task has no waker.
    pub fn peek(
        &mut self,
        task: &mut Task,
        list: &BlockList,
        may_wait: bool,
    ) -> Result<Option<&[u8]>> {
        let (current, &WantedBlock { location, map_id, .. }) =
            (self.current, &self.wants[self.current]);
        if self.unread.is_none() {
            self.replace_spent_groups(task, list)?;
            let (losses, waker) = (self.losses.as_ref(), task.waker.clone());
            let check_loss = || {
                let url = &list.locations[location as usize];
                match losses.is_some_and(|losses| losses.is_lost(map_id, url, waker.as_ref())) {
                    true => Err(Error::new(ErrorKind::Io, "it was reported lost")),
                    false => Ok(()),
                }
            };
            let group = self.groups.front_mut().expect("the current want has been asked for");
            let request = &mut group.requests[&location];
            if !request.await_reply(task, may_wait, map_id.is_none(), check_loss)? {
                return Ok(None);
            }
            self.unread = Some(request.take(current, self.wants[current].bound())?);
        }
        let bytes = self.unread.as_ref().map(|(bytes, _)| bytes.clone());
        Ok(bytes.map(|bytes| &self.groups[0].requests[&location].reply[bytes]))
    }

    /// Consumes `count` of the bytes that [`Self::peek`] gave. Returns true if the block has no more.
    pub fn consume(&mut self, count: usize) -> bool {
        let Some((bytes, _)) = &mut self.unread else { return false };
        bytes.start += count;
        self.unread.take_if(|(bytes, _)| Range::is_empty(bytes)).is_some_and(|(_, last)| last)
    }

    /// Goes on to the next block, whether or not the current one was read.
    pub fn advance(&mut self) {
        (self.current, self.unread) = (self.current + 1, None);
        self.asked = self.asked.max((self.current, 0));
    }

    /// Gives the buffers back to the budget.
    pub fn close(&mut self, task: &mut Task) {
        self.groups.clear();
        self.buffers.close(task);
    }

    /// Returns the memory that it borrowed. What it had fetched into that will be asked for again.
    pub fn yield_memory(&mut self, task: &mut Task) {
        while self.groups.len() > self.buffers.own
            && let Some(group) = self.groups.pop_back()
        {
            self.asked = (group.wants.start, group.offset).max((self.current, 0));
            self.forget(group);
        }
        self.buffers.shrink(task, 0);
    }

    fn forget(&mut self, group: RequestGroup) {
        for (location, request) in group.requests {
            self.pieces_at[location as usize] -= request.pieces.len();
        }
    }

    fn replace_spent_groups(&mut self, task: &mut Task, list: &BlockList) -> Result<()> {
        let (current, location) = (self.current, self.wants[self.current].location);
        let is_spent = |group: &mut RequestGroup| {
            let is_taken = |request: &Request| request.next == request.pieces.len();
            group.wants.end <= current || is_taken(&group.requests[&location])
        };
        let before = self.groups.len();
        while let Some(group) = self.groups.pop_front_if(is_spent) {
            self.forget(group);
        }
        if before > 0 && before == self.groups.len() {
            return Ok(());
        }
        self.buffers.shrink(task, self.groups.len());
        self.ask(task, list)
    }

    /// Sends as many requests as the limits allow.
    fn ask(&mut self, task: &mut Task, list: &BlockList) -> Result<()> {
        let limits = task.context.network.in_flight;
        let mut sent: usize = self.groups.iter().map(|group| group.requests.len()).sum();
        while let Some(&WantedBlock { location, map_id, .. }) = self.wants.get(self.asked.0)
            && self.pieces_at[location as usize] < limits.blocks_per_address
            && sent < limits.requests
            && (!self.spans_locations || sent <= MOST_SPANNING_REQUESTS / 2)
            && self.buffers.admit(task, self.groups.len() + 1)
        {
            let most = if self.spans_locations { MOST_SPANNING_REQUESTS / 2 } else { 1 };
            let locations = most.min(limits.requests - sent);
            let mut group = self.cut(list, locations, limits.blocks_per_address);
            for (location, request) in &mut group.requests {
                let (url, network) = (&list.locations[*location as usize], &task.context.network);
                let pending = network.fetch(url, list.access(), map_id.is_none(), &request.pieces);
                request.pending = Some(pending?);
            }
            sent += group.requests.len();
            self.groups.push_back(group);
        }
        Ok(())
    }

    /// The next pieces that fit one buffer, at up to so many `locations`.
    fn cut(&mut self, list: &BlockList, locations: usize, per_address: usize) -> RequestGroup {
        let is_store =
            |want: &WantedBlock| is_object_store(&list.locations[want.location as usize]);
        let (first, header) = (self.asked.0, PIECE_HEADER as u64);
        let from_store = is_store(&self.wants[first]);
        let whole =
            if from_store { self.buffers.size } else { self.buffers.size.min(REQUEST_BYTES) };
        let mut group =
            RequestGroup { wants: first..first, offset: self.asked.1, requests: IndexMap::new() };
        let (mut room, whole) = (whole as u64, whole as u64);
        while let Some(want) = self.wants.get(self.asked.0)
            && room > header
            && self.pieces_at[want.location as usize] < per_address
            && match group.requests.get(&want.location) {
                Some(request) => request.pieces.len() < MAX_PIECES,
                None => group.requests.len() < locations && is_store(want) == from_store,
            }
        {
            let (index, offset) = self.asked;
            let rest = want.bound() - offset;
            // A block that fits a buffer is not split, which would open its files twice.
            if rest > room - header && rest <= whole - header {
                break;
            }
            let limit = rest.min(room - header);
            let (map_id, partitions) = (want.map_id.unwrap_or(0), want.partitions.clone());
            let request = group.requests.entry(want.location).or_default();
            request.pieces.push(Piece { map_id, partitions, offset, limit });
            request.wants.push(index);
            self.pieces_at[want.location as usize] += 1;
            group.wants.end = index + 1;
            room -= header + limit;
            self.asked = if limit == rest { (index + 1, 0) } else { (index, offset + limit) };
        }
        group
    }
}

impl Request {
    /// Whether the reply is there. It stops waiting once `check_loss` fails.
    fn await_reply(
        &mut self,
        task: &mut Task,
        may_wait: bool,
        merged: bool,
        check_loss: impl Fn() -> Result<()>,
    ) -> Result<bool> {
        let Some(pending) = &mut self.pending else { return Ok(true) };
        check_loss()?;
        let answer = match pending.poll(task.waker.as_ref().unwrap_or(std::task::Waker::noop())) {
            Poll::Ready(answer) => answer,
            Poll::Pending if task.waker.is_some() || !may_wait => return Ok(false),
            Poll::Pending => {
                let start = Instant::now();
                let answer = pending.wait(&|| task.canceller.check().and_then(|()| check_loss()));
                task.figures.add_time_since(Figure::FetchWaitNanos, start);
                answer
            }
        };
        self.pending = None;
        let nanos;
        (self.reply, nanos) = answer?;
        task.figures[Figure::RemoteRequests] += 1;
        task.figures[Figure::RemoteRequestNanos] += nanos;
        if merged {
            task.figures[Figure::MergedChunksRead] += self.pieces.len() as u64;
            task.figures[Figure::MergedRequestNanos] += nanos;
        }
        Ok(true)
    }

    /// Where the bytes of block `want` are in the reply, and whether they are its last. Earlier pieces are
    /// skipped: their blocks were shorter than their bound, or were given up.
    fn take(&mut self, want: usize, bound: u64) -> Result<(Range<usize>, bool)> {
        loop {
            let (piece, owner) = (&self.pieces[self.next], self.wants[self.next]);
            let (size, bytes) = piece.answer(&self.reply, self.at)?;
            (self.next, self.at) = (self.next + 1, bytes.end);
            if owner != want {
                continue;
            }
            if size > bound {
                return Err(Error::corrupt(format_args!(
                    "the block has {size} bytes, which is more than was committed"
                )));
            }
            return Ok((bytes, piece.offset + piece.limit >= size));
        }
    }
}
