//! A map's two objects, and their commit. `docs/http-api.md` gives the bytes.
//!
//! Each attempt uploads its data under a name with a random number, its *nonce*. The index is written last, and
//! only if there is none, so the first commit of a map id stands. Each offset in the index is stored with the
//! nonce, so one ranged read gives both a block's range and the name of its object.

use std::cell::OnceCell;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryStreamExt};
use hyper::body::Bytes;
use object_store::aws::AmazonS3;
use object_store::path::Path;
use object_store::{MultipartUpload, ObjectStore, ObjectStoreExt, PutMode, PutPayload};

use super::failed;
use crate::error::{Error, Result};
use crate::http::runtime::{Interrupt, Pending, Runtime};
use crate::net::Commit;
use crate::net::outbound::Outbound;
use crate::net::protocol::{Piece, take};
use crate::random::random_bytes;
use crate::store::{Committed, ReadFile};
use crate::tracker::ShuffleKey;

/// S3's bounds on a multipart upload.
const SMALLEST_PART: u64 = 5 << 20;
const MOST_PARTS: u64 = 10_000;
/// How long a store is given for each step of ending an upload that is no longer wanted.
const GRACE: Duration = Duration::from_secs(3);
/// An offset and the nonce.
const ENTRY: u64 = 16;
/// Under a prefix, the folder of every shuffle's leases.
pub(super) const LEASES: &str = "cutdeck-leases";

/// One shuffle's objects.
#[derive(Clone)]
pub(super) struct Folder {
    pub store: Arc<AmazonS3>,
    path: Path,
    pub leases: Path,
    pub shuffle_id: u32,
}

impl Folder {
    pub fn new(store: Arc<AmazonS3>, prefix: &Path, key: ShuffleKey) -> Self {
        let path = prefix.clone().join(format!("cutdeck-{key}"));
        let leases = prefix.clone().join(LEASES).join(key.to_string());
        Self { store, path, leases, shuffle_id: key.id }
    }

    /// Deletes the outputs, those of attempts that lost too. The leases go last, so that a sweep can finish the job.
    pub async fn remove(self) -> Result<()> {
        for folder in [&self.path, &self.leases] {
            let objects = self.store.list(Some(folder)).map_ok(|object| object.location);
            let deleted = self.store.delete_stream(objects.boxed());
            deleted.try_for_each(async |_| Ok(())).await.map_err(failed)?;
        }
        Ok(())
    }

    fn object(&self, map_id: u64, suffix: &str) -> Path {
        self.path.clone().join(format!("shuffle_{}_{map_id}_0.{suffix}", self.shuffle_id))
    }

    fn data(&self, map_id: u64, nonce: u64) -> Path {
        self.object(map_id, &format!("{nonce:016x}.data"))
    }

    async fn get(&self, path: &Path, range: Range<u64>) -> Result<Bytes> {
        let bytes = self.store.get_range(path, range.clone()).await.map_err(failed)?;
        let cut = || Error::corrupt(format_args!("{path} ends before byte {}", range.end));
        (bytes.len() as u64 == range.end - range.start).then_some(bytes).ok_or_else(cut)
    }

    /// The size of a piece's block, and the piece.
    pub async fn read(self, piece: Piece) -> Result<(u64, Bytes)> {
        let index = self.object(piece.map_id, "index");
        let [first, last] = [piece.partitions.start, piece.partitions.end].map(u64::from);
        let entries = self.get(&index, first * ENTRY..(last + 1) * ENTRY).await?;
        let number = |at: u64| take::<8>(&mut &entries[at as usize..]).expect("of checked length");
        let (block, nonce) = (number(0)..number((last - first) * ENTRY), number(8));
        drop(entries);
        if block.start > block.end || block.end > i64::MAX as u64 {
            return Err(damaged(&index));
        }
        let bytes = match piece.within(&block) {
            range if range.is_empty() => Bytes::new(),
            range => self.get(&self.data(piece.map_id, nonce), range).await?,
        };
        Ok((block.end - block.start, bytes))
    }

    pub fn commit(
        self,
        runtime: &Runtime,
        commit: &Commit<'_>,
        file: &ReadFile,
        mine: &Committed,
    ) -> Result<Option<Committed>> {
        let (map_id, nonce) = (commit.map_id, u64::from_be_bytes(random_bytes()?));
        let (data, index) = (self.data(map_id, nonce), self.object(map_id, "index"));
        self.upload(runtime, commit, file, mine.lengths.iter().sum(), data.clone())?;
        let checksums = commit.checksums.map_or(&[][..], |(_, checksums)| checksums);
        let (entries, partitions) = (encode_index(mine, nonce, checksums), mine.lengths.len());
        let publish = async move {
            match self.store.put_opts(&index, entries.into(), PutMode::Create.into()).await {
                Err(object_store::Error::AlreadyExists { .. }) => {}
                other => return other.map(|_| None).map_err(failed),
            }
            let found = self.get(&index, 0..(partitions as u64 + 2) * ENTRY).await?;
            let (winner, earlier) = decode_index(&found).ok_or_else(|| damaged(&index))?;
            // A retry finds the index that its own first attempt wrote.
            if winner == nonce {
                return Ok(None);
            }
            self.store.delete(&data).await.map_err(failed).map(|()| Some(earlier))
        };
        match runtime.spawn(publish).wait(commit.interrupt)? {
            Some(earlier) if earlier.map_index != mine.map_index => {
                Err(Error::map_id_taken(map_id, earlier.map_index.into()))
            }
            earlier => Ok(earlier),
        }
    }

    fn upload(
        &self,
        runtime: &Runtime,
        commit: &Commit<'_>,
        file: &ReadFile,
        len: u64,
        path: Path,
    ) -> Result<()> {
        let part_len = SMALLEST_PART.max(len.div_ceil(MOST_PARTS));
        let send_parts = |put: &mut dyn FnMut(PutPayload) -> Pending<()>| {
            // A part that the store is still taking could outlast an abort, so those are waited for.
            let after_grace = delayed(commit.interrupt, GRACE);
            let mut outbound = Outbound::new(commit.budget, &after_grace);
            let started = (0..len).step_by(part_len as usize).try_for_each(|start| {
                let size = part_len.min(len - start) as usize;
                outbound.send(size, || {
                    (commit.interrupt)()?;
                    let mut part = vec![0; size];
                    file.read_at(start, &mut part).map(|()| put(part.into()))
                })
            });
            started.and(outbound.finish()).and_then(|()| (commit.interrupt)())
        };
        let store = Arc::clone(&self.store);
        if len <= part_len {
            return send_parts(&mut |whole| {
                let (store, path) = (Arc::clone(&store), path.clone());
                runtime
                    .spawn(async move { store.put(&path, whole).await.map(drop).map_err(failed) })
            });
        }
        let start = async move { store.put_multipart(&path).await.map_err(failed) };
        // An upload can only be aborted once its id is known.
        let mut upload: Box<dyn MultipartUpload> =
            runtime.spawn(start).wait(&delayed(commit.interrupt, GRACE))?;
        let sent = send_parts(&mut |part| {
            let put = upload.put_part(part);
            runtime.spawn(async move { put.await.map_err(failed) })
        });
        let end = async move {
            let ended = match sent {
                Ok(()) => upload.complete().await.map(drop).map_err(failed),
                failure => failure,
            };
            // A store charges for the parts of an unfinished upload, and lists them nowhere.
            if ended.is_err() {
                let _ = tokio::time::timeout(GRACE, upload.abort()).await;
            }
            ended
        };
        runtime.spawn(end).wait(&delayed(commit.interrupt, GRACE))
    }
}

/// Passes on an interruption only once it is `delay` old.
fn delayed(interrupt: Interrupt<'_>, delay: Duration) -> impl Fn() -> Result<()> {
    let since = OnceCell::new();
    move || {
        let is_due = || since.get_or_init(Instant::now).elapsed() > delay;
        interrupt().or_else(|cause| if is_due() { Err(cause) } else { Ok(()) })
    }
}

fn encode_index(output: &Committed, nonce: u64, checksums: &[u32]) -> Vec<u8> {
    let mut end = 0;
    let offsets = std::iter::once(&0).chain(&output.lengths).flat_map(|len| {
        end += len;
        [end, nonce]
    });
    let checksums = checksums.iter().copied().map(u64::from);
    let numbers = offsets.chain([output.map_index.into(), output.digest]).chain(checksums);
    numbers.flat_map(u64::to_be_bytes).collect()
}

/// The nonce and the output, from an index without its checksums.
fn decode_index(bytes: &[u8]) -> Option<(u64, Committed)> {
    let entries: &[[[u8; 8]; 2]] = bytes.as_chunks().0.as_chunks().0;
    let entries: Vec<_> = entries.iter().map(|entry| entry.map(u64::from_be_bytes)).collect();
    let (&[map_index, digest], offsets) = entries.split_last()?;
    let lengths = offsets.windows(2).map(|pair| pair[1][0].checked_sub(pair[0][0]));
    let (map_index, lengths) = (map_index.try_into().ok()?, lengths.collect::<Option<_>>()?);
    Some((offsets.first()?[1], Committed { map_index, digest, lengths }))
}

fn damaged(index: &Path) -> Error {
    Error::corrupt(format_args!("{index} holds impossible offsets"))
}
