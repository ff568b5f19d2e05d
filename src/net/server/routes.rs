//! From a request to its response: who may ask, how much, and what each error becomes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Body, Buf, Bytes, Incoming};
use hyper::header::{ALLOW, CONNECTION, CONTENT_TYPE, HeaderName, WWW_AUTHENTICATE};
use hyper::{HeaderMap, Method, Request, Response, StatusCode};
use tokio::sync::Semaphore;

use super::blocks::{self, Reply};
use super::meters::Meters;
use super::shuffles::Shuffles;
use crate::error::{Error, ErrorKind, Result};
use crate::http::runtime::joined;
use crate::http::{FileQueue, credentials};
use crate::net::buffers::Buffers;
use crate::net::protocol::{Action, MAX_BODY, Piece, TOKEN_HEADER};
use crate::net::security::{SCHEME, Secret, body_digest};
use crate::options::SECRET;
use crate::store::{Indexes, MapFiles, ShuffleDir};
use crate::tracker::{ShuffleKey, Token};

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

struct ErrorResponse {
    status: StatusCode,
    text: String,
    /// The header that HTTP requires with this status.
    header: Option<(HeaderName, String)>,
}

impl ErrorResponse {
    fn new(status: StatusCode, text: impl ToString) -> Self {
        Self { status, text: text.to_string(), header: None }
    }

    fn unauthorized() -> Self {
        let text = format!("the request is not signed with this server's {}", SECRET.key);
        let header = Some((WWW_AUTHENTICATE, SCHEME.to_owned()));
        Self { status: StatusCode::UNAUTHORIZED, text, header }
    }

    fn only(method: &Method) -> Self {
        let (text, header) = (format!("this path takes {method}"), (ALLOW, method.to_string()));
        Self { status: StatusCode::METHOD_NOT_ALLOWED, text, header: Some(header) }
    }
}

impl From<Error> for ErrorResponse {
    fn from(error: Error) -> Self {
        let status = match error.kind() {
            ErrorKind::InvalidArgument => StatusCode::BAD_REQUEST,
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::InvalidState => StatusCode::CONFLICT,
            ErrorKind::LimitExceeded => StatusCode::PAYLOAD_TOO_LARGE,
            _ if error.is_shortage() => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, error)
    }
}

impl Routes {
    pub async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Response<Full<impl Buf + Send>> {
        let mut response = Response::builder();
        let (kind, reply) = match Arc::clone(&self).attempt(request).await {
            Ok(reply) => ("application/octet-stream", reply),
            Err(ErrorResponse { status, text, header }) => {
                response = response.status(status);
                if let Some((name, value)) = header {
                    response = response.header(name, value);
                }
                if [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(&status) {
                    self.meters.unauthorized.add(1);
                    response = response.header(CONNECTION, "close");
                } else if status.is_server_error() {
                    self.meters.failures.add(1);
                    log::warn!("the block server cannot answer a request: {text}");
                }
                ("text/plain;charset=utf-8", Reply::of(text + "\n"))
            }
        };
        let body = Full::new(reply.bytes.chain(reply.stand_in));
        response.header(CONTENT_TYPE, kind).body(body).expect("the headers are constants")
    }

    async fn attempt(self: Arc<Self>, request: Request<Incoming>) -> Result<Reply, ErrorResponse> {
        let (head, body) = request.into_parts();
        let target = head.uri.path_and_query().map_or("", |target| target.as_str());
        let signed_digest = self.secret.as_ref().map(|secret| {
            let signature = credentials(&head.headers, SCHEME)?;
            secret.verify(&head.method, target, signature).map(str::to_owned)
        });
        let signed_digest = match signed_digest {
            Some(None) => return Err(self.refuse_unsigned(target, &head.headers).await),
            digest => digest.flatten(),
        };
        let (key, action) = Action::parse(target).ok_or_else(|| {
            Error::new(ErrorKind::NotFound, "version 1 of the block API has no such request")
        })?;
        if head.method != action.method() {
            return Err(ErrorResponse::only(&action.method()));
        }
        self.check_token(key, &head.headers)?;
        let is_push = matches!(action, Action::Push(_));
        let declared = body.size_hint().upper().unwrap_or(u64::MAX).min(MAX_BODY as u64) as u32;
        let memory = self.push_bytes.try_acquire_many(if is_push { declared } else { 0 });
        let _memory = memory.map_err(|_| {
            ErrorResponse::new(StatusCode::SERVICE_UNAVAILABLE, "too many pushes are waiting")
        })?;
        let body = self.receive(body).await?;
        let _turn = self.push_turns.acquire_many(is_push.into()).await;
        let routes = Arc::clone(&self);
        let work = move || {
            let forged = signed_digest.is_some_and(|digest| digest != body_digest(&body));
            (!forged).then(|| routes.act(key, action, &body, head.extensions.get())).transpose()
        };
        joined(tokio::task::spawn_blocking(work).await)?.ok_or_else(ErrorResponse::unauthorized)
    }

    /// The response to a request whose signature is wrong. It is 404 if the request has the shuffle's token and
    /// nothing of that shuffle is here, and else 401. Another job's server may have taken the port of a dead
    /// one, and the client must then see a lost output, which it can rerun, and not a wrong secret.
    async fn refuse_unsigned(&self, target: &str, headers: &HeaderMap) -> ErrorResponse {
        if let Some((key, Action::FetchBlocks | Action::Drop)) = Action::parse(target)
            && key.has_token()
            && self.check_token(key, headers).is_ok()
        {
            let dirs = self.shuffles.dirs(key);
            let is_here = move || dirs.iter().flat_map(ShuffleDir::parts).any(|part| part.exists());
            if !tokio::task::spawn_blocking(is_here).await.unwrap_or(true) {
                let text = format!("this server has nothing of shuffle {}", key.id);
                return ErrorResponse::new(StatusCode::NOT_FOUND, text);
            }
        }
        ErrorResponse::unauthorized()
    }

    /// Requires the shuffle's token. Anyone can learn a shuffle's name, and jobs may share a secret, but only
    /// the shuffle's own job has its handle.
    fn check_token(&self, key: ShuffleKey, headers: &HeaderMap) -> Result<(), ErrorResponse> {
        let token = headers.get(TOKEN_HEADER).and_then(|token| hex::FromHex::from_hex(token).ok());
        let why = match key.has_token() {
            true if token.is_some_and(|token| Token(token).identity() == key.identity) => {
                return Ok(());
            }
            false if self.secret.is_some() => return Ok(()),
            true => "the request lacks the token from this shuffle's handle".to_owned(),
            false => format!("a shuffle from cutdeck 1.0 has no token, so it needs {}", SECRET.key),
        };
        Err(ErrorResponse::new(StatusCode::FORBIDDEN, why))
    }

    /// A body is used only once it is all there, so half a push leaves no trace.
    async fn receive(&self, body: Incoming) -> Result<Bytes, ErrorResponse> {
        Error::check_limit("bytes in one request", body.size_hint().lower() as usize, MAX_BODY)?;
        let collected = tokio::time::timeout(self.timeout, Limited::new(body, MAX_BODY).collect());
        let (status, why) = match collected.await {
            Ok(Ok(body)) => return Ok(body.to_bytes()),
            Ok(Err(cause)) if cause.is::<LengthLimitError>() => {
                (StatusCode::PAYLOAD_TOO_LARGE, format!("it is past the limit of {MAX_BODY} bytes"))
            }
            Ok(Err(cause)) => (StatusCode::BAD_REQUEST, cause.to_string()),
            Err(_) => (StatusCode::REQUEST_TIMEOUT, format!("it took over {:?}", self.timeout)),
        };
        Err(ErrorResponse::new(status, format_args!("cannot read the request's body: {why}")))
    }

    /// Runs on a thread that may wait for the disk.
    fn act(
        &self,
        key: ShuffleKey,
        action: Action,
        body: &[u8],
        queue: Option<&FileQueue>,
    ) -> Result<Reply> {
        let (Self { shuffles, meters, buffers, .. }, start) = (self, Instant::now());
        let mut reply = Reply::default();
        match action {
            Action::FetchBlocks => {
                let (dirs, pieces) = (shuffles.dirs(key), Piece::decode(body)?);
                let keep_open = Indexes::should_keep_open(pieces.iter().map(|piece| piece.limit));
                reply = blocks::read(&pieces, buffers, queue, meters, |piece| {
                    let files = find_map(&dirs, piece.map_id)?;
                    shuffles.indexes.open(files, piece.partitions.clone(), false, keep_open)
                })?;
                meters.fetch_time.record(start.elapsed());
            }
            Action::FetchMerged => {
                let dir = shuffles.finalized(key)?;
                reply = blocks::read(&Piece::decode(body)?, buffers, queue, meters, |piece| {
                    dir.open_merged(piece.partitions.start).map(|(file, len)| (file.into(), 0..len))
                })?;
                meters.fetch_time.record(start.elapsed());
            }
            Action::Renew(lease) => shuffles.renew(key, lease)?,
            Action::Push(lease) => shuffles.push(key, lease, body, meters)?,
            Action::Finalize(lease) => {
                let encode = |(partition, bytes): (u32, u64)| {
                    partition.to_be_bytes().into_iter().chain(bytes.to_be_bytes())
                };
                let sizes = shuffles.finalize(key, lease, meters)?;
                reply = Reply::of(sizes.into_iter().flat_map(encode).collect::<Bytes>());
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
