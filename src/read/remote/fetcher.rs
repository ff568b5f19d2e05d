//! Fetches a sequence of blocks ahead of their reader, within a fixed number of buffers.
//!
//! Blocks are cut into pieces, and the pieces for one location share a request until its buffer is
//! full. The tracker's sizes are upper bounds, so all of this is planned without asking anyone. Bytes
//! are handed on only from complete replies, which is why a retry cannot repeat a record.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::Poll;
use std::time::Instant;

use crate::error::{Error, Result};
use crate::metrics::task::Figure;
use crate::net::buffers::Buffer;
use crate::net::is_object_store;
use crate::net::protocol::{MAX_PIECES, PIECE_HEADER, Piece};
use crate::net::runtime::Pending;
use crate::task::Task;
use crate::tracker::{BlockList, BlockSize};

/// Large enough to hide a round trip, and small enough to be decoded from cache.
const REQUEST_BYTES: usize = 1 << 20;
/// An object store takes longer to answer, and charges by the request.
const STORE_REQUEST_BYTES: usize = 8 << 20;
/// A small read is still split into a few requests of this size, to overlap disk, network and decoding.
const SMALL_REQUEST_BYTES: usize = 256 << 10;

/// A block to fetch.
pub(super) struct Want {
    /// An index into the list's locations.
    pub location: u32,
    /// `None` for a merged block.
    pub map_id: Option<u64>,
    pub partitions: Range<u32>,
    /// No less than its size.
    pub bytes: u64,
}

impl Want {
    fn bound(&self) -> u64 {
        // The tracker's largest size stands for any size from there up.
        if self.bytes >= BlockSize::MAX.bytes() { u64::MAX } else { self.bytes }
    }
}

/// One request. Its pieces belong to consecutive wants.
struct Flight {
    location: u32,
    merged: bool,
    wants: Range<usize>,
    pieces: Vec<Piece>,
    pending: Option<Pending<(Buffer, u64)>>,
    reply: Buffer,
    /// The next piece to take from the reply, and where its answer starts.
    next: usize,
    at: usize,
}

pub(super) struct Fetcher {
    wants: Vec<Want>,
    /// The want being read.
    current: usize,
    /// Its bytes in the first flight's reply, and whether they are its last.
    unread: Option<(Range<usize>, bool)>,
    /// The first want, and offset in it, that has not been asked for.
    asked: (usize, u64),
    flights: VecDeque<Flight>,
    window: Window,
}

/// Room for replies. Some is part of the reader's minimum, and more is borrowed while memory is plentiful.
struct Window {
    size: usize,
    /// What each takes from the budget.
    cost: usize,
    own: usize,
    borrowed: usize,
    most: usize,
    /// The bytes that all of the manager's readers have borrowed.
    all_borrowed: Arc<AtomicUsize>,
}

impl Fetcher {
    /// Reserves the least memory with which it can fetch any of the blocks in `list`.
    pub fn new(task: &mut Task, list: &BlockList) -> Result<Self> {
        let (limits, budget) = (task.context.network.in_flight, task.context.budget.limit());
        let ahead = limits.bytes.min(budget / 8);
        let total: u64 = list.blocks.iter().map(|block| block.bytes + PIECE_HEADER as u64).sum();
        let total = total as usize;
        // An object's bytes are held twice, while they are gathered into a reply.
        let (usual, copies) = match list.locations.iter().any(|url| is_object_store(url)) {
            true => (STORE_REQUEST_BYTES, 2),
            false => ((total / 4).clamp(SMALL_REQUEST_BYTES, REQUEST_BYTES), 1),
        };
        let size = usual.min(ahead / 4).min(budget / 64).min(total.max(4096));
        let (cost, most) = (size * copies, (ahead / size).min(limits.requests));
        // A host that grants memory is not asked for buffers that the reader can do without.
        let (own, most) =
            if task.memory.asks_host() { (most.min(2), most.min(2)) } else { (1, most) };
        task.memory.require(own * cost, 0, "fetching")?;
        let window = Window {
            size,
            cost,
            own,
            borrowed: 0,
            most,
            all_borrowed: Arc::clone(&task.context.network.borrowed),
        };
        let (wants, flights) = Default::default();
        Ok(Self { wants, current: 0, unread: None, asked: (0, 0), flights, window })
    }

    /// The most bytes in one request.
    pub fn request_bytes(&self) -> usize {
        self.window.size
    }

    /// Starts on `wants`, in place of any others.
    pub fn start(&mut self, task: &mut Task, list: &BlockList, wants: Vec<Want>) -> Result<()> {
        self.flights.clear();
        (self.wants, self.current, self.unread, self.asked) = (wants, 0, None, (0, 0));
        self.ask(task, list)
    }

    /// The place of the want being read, and the want, unless all have been read.
    pub fn current(&self) -> Option<(usize, &Want)> {
        Some((self.current, self.wants.get(self.current)?))
    }

    /// The next bytes of the current want, which may be none at its end. `None` means that they have
    /// not arrived: it waits for them only if `patient`, and if the task has no waker.
    pub fn peek(
        &mut self,
        task: &mut Task,
        list: &BlockList,
        patient: bool,
    ) -> Result<Option<&[u8]>> {
        while self.unread.is_none() {
            let current = self.current;
            let spent = |flight: &mut Flight| {
                flight.wants.end <= current || flight.next == flight.pieces.len()
            };
            while self.flights.pop_front_if(spent).is_some() {}
            self.window.shrink(task, self.flights.len());
            self.ask(task, list)?;
            let flight = self.flights.front_mut().expect("the current want has been asked for");
            if !flight.land(task, patient)? {
                return Ok(None);
            }
            // Pieces of wants that ended early, or were given up, are passed over.
            while self.unread.is_none() && flight.next < flight.pieces.len() {
                let (want, piece) = (flight.wants.start + flight.next, &flight.pieces[flight.next]);
                let (size, bytes) = piece.answer(&flight.reply, flight.at)?;
                (flight.next, flight.at) = (flight.next + 1, bytes.end);
                if want < current {
                    continue;
                }
                if size > self.wants[want].bound() {
                    return Err(Error::corrupt(format_args!(
                        "the block has {size} bytes, which is more than was committed"
                    )));
                }
                self.unread = Some((bytes, piece.offset + piece.limit >= size));
            }
        }
        let bytes = self.unread.as_ref().map(|(bytes, _)| bytes.clone());
        Ok(bytes.map(|bytes| &self.flights[0].reply[bytes]))
    }

    /// Passes `count` of the bytes that [`Self::peek`] gave. Returns true if the want has no more.
    pub fn consume(&mut self, count: usize) -> bool {
        let Some((bytes, _)) = &mut self.unread else { return false };
        bytes.start += count;
        self.unread.take_if(|(bytes, _)| Range::is_empty(bytes)).is_some_and(|(_, last)| last)
    }

    /// Goes on to the next want, whether or not the current one was read.
    pub fn advance(&mut self) {
        (self.current, self.unread) = (self.current + 1, None);
        self.asked = self.asked.max((self.current, 0));
    }

    /// Gives the buffers back to the budget.
    pub fn close(&mut self, task: &mut Task) {
        self.flights.clear();
        self.window.shrink(task, 0);
        task.memory.lower_floor(std::mem::take(&mut self.window.own) * self.window.cost);
    }

    /// Sends as many requests as the limits allow.
    fn ask(&mut self, task: &mut Task, list: &BlockList) -> Result<()> {
        let per_address = task.context.network.in_flight.blocks_per_address;
        while let Some(&Want { location, map_id, .. }) = self.wants.get(self.asked.0) {
            let there = self.flights.iter().filter(|flight| flight.location == location);
            let allowed = per_address - there.map(|flight| flight.pieces.len()).sum::<usize>();
            if allowed == 0 || !self.window.admit(task, self.flights.len() + 1) {
                break;
            }
            let (first, pieces) = (self.asked.0, self.cut(list, location, allowed.min(MAX_PIECES)));
            let url = &list.locations[location as usize];
            let network = &task.context.network;
            let pending = network.fetch(url, list.shuffle, map_id.is_none(), &pieces)?;
            let (wants, pending) = (first..first + pieces.len(), Some(pending));
            let reply = Buffer::default();
            self.flights.push_back(Flight {
                location,
                merged: map_id.is_none(),
                wants,
                pieces,
                pending,
                reply,
                next: 0,
                at: 0,
            });
        }
        Ok(())
    }

    /// The next pieces at `location` that fit one buffer.
    fn cut(&mut self, list: &BlockList, location: u32, most: usize) -> Vec<Piece> {
        let is_store = is_object_store(&list.locations[location as usize]);
        let whole = if is_store { self.window.size } else { self.window.size.min(REQUEST_BYTES) };
        let (mut pieces, whole) = (Vec::new(), whole as u64);
        let mut room = whole;
        while let Some(want) = self.wants.get(self.asked.0).filter(|want| want.location == location)
            && pieces.len() < most
            && room > PIECE_HEADER as u64
        {
            let (offset, header) = (self.asked.1, PIECE_HEADER as u64);
            let rest = want.bound() - offset;
            // A block that fits a buffer is not split, which would open its files twice.
            if rest > room - header && rest <= whole - header {
                break;
            }
            let limit = rest.min(room - header);
            let (map_id, partitions) = (want.map_id.unwrap_or(0), want.partitions.clone());
            pieces.push(Piece { map_id, partitions, offset, limit });
            room -= header + limit;
            self.asked =
                if limit == rest { (self.asked.0 + 1, 0) } else { (self.asked.0, offset + limit) };
        }
        pieces
    }
}

impl Flight {
    /// Whether the reply is there.
    fn land(&mut self, task: &mut Task, patient: bool) -> Result<bool> {
        let Some(pending) = &mut self.pending else { return Ok(true) };
        let landed = match pending.poll(task.waker.as_ref().unwrap_or(std::task::Waker::noop())) {
            Poll::Ready(landed) => landed,
            Poll::Pending if task.waker.is_some() || !patient => return Ok(false),
            Poll::Pending => {
                let start = Instant::now();
                let landed = pending.wait(&|| task.canceller.check());
                task.figures.add_time_since(Figure::FetchWaitNanos, start);
                landed
            }
        };
        self.pending = None;
        let nanos;
        (self.reply, nanos) = landed?;
        task.figures[Figure::RemoteRequests] += 1;
        task.figures[Figure::RemoteRequestNanos] += nanos;
        if self.merged {
            task.figures[Figure::MergedChunksRead] += self.pieces.len() as u64;
            task.figures[Figure::MergedRequestNanos] += nanos;
        }
        Ok(true)
    }
}

impl Window {
    /// Whether `count` may be in use at once.
    fn admit(&mut self, task: &mut Task, count: usize) -> bool {
        if count > self.own + self.borrowed && count <= self.most {
            // Borrowed memory cannot be spilled, so most of the budget is left for tasks to open in.
            let all = self.all_borrowed.load(Relaxed) + self.cost;
            if all <= task.context.budget.limit() / 4 && task.memory.require_if_plentiful(self.cost)
            {
                self.all_borrowed.fetch_add(self.cost, Relaxed);
                self.borrowed += 1;
            }
        }
        count <= self.own + self.borrowed
    }

    /// Returns what `count` buffers do not need.
    fn shrink(&mut self, task: &mut Task, count: usize) {
        let unused = self.borrowed.saturating_sub(count.saturating_sub(self.own));
        self.borrowed -= unused;
        self.all_borrowed.fetch_sub(unused * self.cost, Relaxed);
        task.memory.lower_floor(unused * self.cost);
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        self.all_borrowed.fetch_sub(self.borrowed * self.cost, Relaxed);
    }
}
