//! From a request to its response: who may ask, how much, and what each error becomes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::{AUTHORIZATION, CONNECTION, CONTENT_TYPE, WWW_AUTHENTICATE};
use hyper::{Request, Response, StatusCode};
use tokio::sync::Semaphore;

use super::blocks;
use super::meters::Meters;
use super::shuffles::Shuffles;
use crate::error::{Error, ErrorKind, Result};
use crate::net::buffers::Buffers;
use crate::net::protocol::{Action, MAX_BODY, Piece};
use crate::net::runtime::joined;
use crate::net::security::{Secret, body_digest};
use crate::options::SECRET;
use crate::store::{MapFiles, ShuffleDir};
use crate::tracker::ShuffleKey;

pub(super) struct Routes {
    pub shuffles: Shuffles,
    pub meters: Meters,
    pub buffers: Buffers,
    pub secret: Option<Secret>,
    /// How long a request's body may take to arrive.
    pub timeout: Duration,
    /// A permit for each byte of pushes that may be in memory.
    pub push_bytes: Semaphore,
    /// Fewer than the disk threads, so that pushes cannot take them all.
    pub push_turns: Semaphore,
}

struct Refusal(StatusCode, String);

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let status = match error.kind() {
            ErrorKind::InvalidArgument => StatusCode::BAD_REQUEST,
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::InvalidState => StatusCode::CONFLICT,
            ErrorKind::LimitExceeded => StatusCode::PAYLOAD_TOO_LARGE,
            _ if error.is_shortage() => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self(status, error.to_string())
    }
}

impl Routes {
    pub async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Response<Full<Bytes>> {
        let response = match Arc::clone(&self).attempt(request).await {
            Ok(body) => Response::builder()
                .header(CONTENT_TYPE, "application/octet-stream")
                .body(Full::new(body)),
            Err(Refusal(status, text)) => {
                let mut response = Response::builder().status(status);
                if status == StatusCode::UNAUTHORIZED {
                    self.meters.unauthorized.add(1);
                    response =
                        response.header(WWW_AUTHENTICATE, "Cutdeck").header(CONNECTION, "close");
                } else if status.is_server_error() {
                    self.meters.failures.add(1);
                    log::warn!("the block server cannot answer a request: {text}");
                }
                response.header(CONTENT_TYPE, "text/plain;charset=utf-8").body((text + "\n").into())
            }
        };
        response.expect("the headers are constants")
    }

    async fn attempt(self: Arc<Self>, request: Request<Incoming>) -> Result<Bytes, Refusal> {
        let (head, body) = request.into_parts();
        let target = head.uri.path_and_query().map_or("", |target| target.as_str());
        let unauthorized = || {
            let text = format!("the request is not signed with this server's {}", SECRET.key);
            Refusal(StatusCode::UNAUTHORIZED, text)
        };
        let signed_digest = self.secret.as_ref().map(|secret| {
            let header = head.headers.get(AUTHORIZATION)?.to_str().ok()?;
            secret.verify(&head.method, target, header).map(str::to_owned)
        });
        let signed_digest =
            signed_digest.map(|digest| digest.ok_or_else(unauthorized)).transpose()?;
        let (key, action) = Action::parse(&head.method, target).ok_or_else(|| {
            Error::new(ErrorKind::NotFound, "version 1 of the block API has no such request")
        })?;
        let is_push = matches!(action, Action::Push(_));
        let declared = body.size_hint().upper().unwrap_or(u64::MAX).min(MAX_BODY as u64) as u32;
        let _memory =
            self.push_bytes.try_acquire_many(if is_push { declared } else { 0 }).map_err(|_| {
                Refusal(StatusCode::SERVICE_UNAVAILABLE, "too many pushes are waiting".to_owned())
            })?;
        let body = self.receive(body).await?;
        let _turn = self.push_turns.acquire_many(is_push.into()).await;
        let routes = Arc::clone(&self);
        let work = move || {
            let forged = signed_digest.is_some_and(|digest| digest != body_digest(&body));
            (!forged).then(|| routes.act(key, action, &body)).transpose()
        };
        joined(tokio::task::spawn_blocking(work).await)?.ok_or_else(unauthorized)
    }

    /// A body is used only once it is all there, so half a push leaves no trace.
    async fn receive(&self, body: Incoming) -> Result<Bytes> {
        Error::check_limit("bytes in one request", body.size_hint().lower() as usize, MAX_BODY)?;
        let unread = |why: &dyn std::fmt::Display| {
            Error::argument(format_args!("cannot read the request's body: {why}"))
        };
        let collected = tokio::time::timeout(self.timeout, Limited::new(body, MAX_BODY).collect());
        Ok(collected
            .await
            .map_err(|late| unread(&late))?
            .map_err(|cause| unread(&cause))?
            .to_bytes())
    }

    /// Runs on a thread that may wait for the disk.
    fn act(&self, key: ShuffleKey, action: Action, body: &[u8]) -> Result<Bytes> {
        let (Self { shuffles, meters, buffers, .. }, start) = (self, Instant::now());
        let mut reply = Bytes::new();
        match action {
            Action::FetchBlocks => {
                let dirs = shuffles.dirs(key);
                reply = blocks::read(&Piece::decode(body)?, buffers, meters, |piece| {
                    find_map(&dirs, piece.map_id)?.open(piece.partitions.clone(), false)
                })?;
                meters.fetch_time.record(start.elapsed());
            }
            Action::FetchMerged => {
                let dir = shuffles.finalized(key)?;
                reply = blocks::read(&Piece::decode(body)?, buffers, meters, |piece| {
                    dir.open_merged(piece.partitions.start).map(|(file, len)| (file, 0..len))
                })?;
                meters.fetch_time.record(start.elapsed());
            }
            Action::Renew(lease) => shuffles.renew(key, lease)?,
            Action::Push(lease) => shuffles.push(key, lease, body, meters)?,
            Action::Finalize(lease) => {
                let encode = |(partition, bytes): (u32, u64)| {
                    partition.to_be_bytes().into_iter().chain(bytes.to_be_bytes())
                };
                reply =
                    shuffles.finalize(key, lease, meters)?.into_iter().flat_map(encode).collect();
                meters.finalize_time.record(start.elapsed());
            }
            Action::Drop => shuffles.remove(key)?,
        }
        Ok(reply)
    }
}

/// The files of `map_id`, in whichever directory has them.
fn find_map(dirs: &[ShuffleDir], map_id: u64) -> Result<MapFiles<'_>> {
    let all = dirs.iter().map(|dir| dir.map(map_id));
    let mut found = all.filter(|files| dirs.len() == 1 || files.is_committed());
    match (found.next(), found.next()) {
        (files, None) => Ok(files.unwrap_or(dirs[0].map(map_id))),
        _ => Err(Error::corrupt(format_args!("map id {map_id} is committed in two directories"))),
    }
}
