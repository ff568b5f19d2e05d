//! The clients' side of push-merge, which turns many small fetches into one large fetch for each partition.
//!
//! 1. After its commit, a map pushes each small segment to its partition's *merger*, which is a block server.
//! 2. The merger appends each segment to that partition's *merged block*, in order of arrival.
//! 3. The driver *finalizes*: the mergers take no more pushes, and return the sizes of their merged blocks.
//! 4. A reader fetches the merged block first, and then whatever it lacked from the maps' own outputs.
//!
//! Suppose that map 1's push failed, and that map 2 ran twice, as 2a and 2b, of which 2b won:
//!
//! ```text
//! merged block of partition 7:   [2a] [0] [2b]
//! the reader:                    skips 2a, decodes 0 and 2b, and fetches map 1's segment from map 1's location
//! ```
//!
//! So nothing here can fail a job.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::client::Call;
use super::outbound::Outbound;
use super::protocol::{Action, ENTRY_HEADER, MAX_BODY, SegmentId, take};
use super::{Commit, Network};
use crate::error::{Error, Result};
use crate::http::runtime::Pending;
use crate::lock::lock;
use crate::options::{MAX_PUSHED_BLOCK, Options};
use crate::store::ReadFile;
use crate::tracker::Handle;

/// A push is sent once it has this many bytes.
const BATCH_BYTES: usize = 1 << 20;
/// A merger that failed a shuffle's push is left alone this long, so that it delays few commits.
const BACKOFF: Duration = Duration::from_secs(60);

/// When each merger last failed a push of each shuffle.
type Failures = Mutex<HashMap<(String, [u8; 16]), Instant>>;

pub(super) struct Pusher {
    pub largest: u64,
    failures: Arc<Failures>,
}

impl Pusher {
    pub fn new(options: &Options) -> Result<Self> {
        let (largest, limit) = (options.number(MAX_PUSHED_BLOCK) as usize, MAX_BODY / 2);
        if largest > limit {
            return Err(Error::option(
                MAX_PUSHED_BLOCK.key,
                format_args!("the most is {limit} bytes"),
            ));
        }
        Ok(Self { largest: largest as u64, failures: Arc::default() })
    }

    fn is_backing_off(&self, merger: &str, handle: &Handle) -> bool {
        let mut failures = lock(&self.failures);
        failures.retain(|_, when| when.elapsed() < BACKOFF);
        failures.contains_key(&(merger.to_owned(), handle.key.identity))
    }
}

/// The segments of one push: each partition, and its bytes in the data file.
#[derive(Default)]
struct PushRequest {
    segments: Vec<(u32, Range<u64>)>,
    bytes: usize,
}

impl Network {
    /// Sends the small segments of a committed output to their mergers, and waits for the answers.
    pub fn push(&self, commit: &Commit<'_>, data: &ReadFile, lengths: &[u64]) -> Result<()> {
        let Commit { handle, budget, interrupt, .. } = *commit;
        let mut batches: Vec<(&str, PushRequest)> = Vec::new();
        let mut end = 0;
        for (partition, &len) in (0..).zip(lengths) {
            end += len;
            if !(1..=self.pusher.largest).contains(&len) {
                continue;
            }
            let merger = handle.merger(partition);
            if batches.last().is_none_or(|(to, last)| *to != merger || last.bytes >= BATCH_BYTES) {
                batches.push((merger, PushRequest::default()));
            }
            let (_, batch) = batches.last_mut().expect("there is one by now");
            batch.segments.push((partition, end - len..end));
            batch.bytes += ENTRY_HEADER + len as usize;
        }
        // Maps that end together start on different mergers.
        let first = commit.map_id.checked_rem(batches.len() as u64).unwrap_or(0);
        batches.rotate_left(first as usize);
        let mut outbound = Outbound::new(budget, interrupt);
        for (merger, batch) in batches {
            if !self.pusher.is_backing_off(merger, handle) {
                outbound.send(batch.bytes, || self.start_push(commit, data, merger, &batch))?;
            }
        }
        outbound.finish()
    }

    fn start_push(
        &self,
        &Commit { handle, map_id, location, .. }: &Commit<'_>,
        data: &ReadFile,
        merger: &str,
        batch: &PushRequest,
    ) -> Result<Pending<()>> {
        let (mut body, mut at) = (vec![0; batch.bytes], 0);
        let origin = SegmentId::origin(location);
        for (partition, bytes) in &batch.segments {
            let entry = &mut body[at..][..ENTRY_HEADER + (bytes.end - bytes.start) as usize];
            data.read_at(bytes.start, &mut entry[ENTRY_HEADER..])?;
            SegmentId { map_id, origin, partition: *partition }.seal(entry);
            at += entry.len();
        }
        let call = Call::new(merger, handle.access(), Action::Push(handle.lease))?;
        let sent = Arc::clone(&self.client).call_briefly(Call { body: body.into(), ..call });
        let (failures, merger, key) =
            (Arc::clone(&self.pusher.failures), merger.to_owned(), handle.key);
        Ok(self.runtime()?.spawn(async move {
            if let Err(cause) = sent.await {
                log::warn!(
                    "cannot push map id {map_id} of shuffle {} to {merger}: {cause}",
                    key.id
                );
                lock(&failures).insert((merger, key.identity), Instant::now());
            }
            Ok(())
        }))
    }

    /// Closes the shuffle's mergers to pushes, and returns the partitions and sizes of their blocks.
    pub fn finalize_merge(&self, handle: &Handle) -> Result<Vec<(u32, u64)>> {
        let partitions = handle.dependency.partitions;
        let ask = |merger: &String| {
            let call = Call::new(merger, handle.access(), Action::Finalize(handle.lease))?;
            let call = Call { reply_len: 12 * partitions as usize, ..call };
            Ok(self.runtime()?.spawn(Arc::clone(&self.client).call_briefly(call)))
        };
        let replies = handle.mergers.iter().map(ask).collect::<Result<Vec<_>>>()?;
        let mut merged = Vec::new();
        for (merger, reply) in handle.mergers.iter().zip(replies) {
            let reply = reply.finish().unwrap_or_else(|cause| {
                log::warn!("cannot finalize shuffle {} at {merger}: {cause}", handle.key.id);
                Default::default()
            });
            let rest = &mut &reply[..];
            let sizes = std::iter::from_fn(|| Some((take::<4>(rest)? as u32, take::<8>(rest)?)));
            merged.extend(sizes.filter(|(id, _)| *id < partitions && handle.merger(*id) == merger));
        }
        Ok(merged)
    }
}
