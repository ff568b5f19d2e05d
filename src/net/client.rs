//! Calls to block servers: signed, and repeated after failures that may pass.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::Full;
use hyper::body::Bytes;
use hyper::header::AUTHORIZATION;
use hyper::{Request, StatusCode};

use super::buffers::Buffer;
use super::origin::Origin;
use super::pool::ConnectionPool;
use super::protocol::{Action, MAX_MESSAGE, PIECE_HEADER, TOKEN_HEADER};
use super::security::{self, Secret};
use crate::error::{Error, ErrorKind, Result};
use crate::options::{self, Options};
use crate::tracker::Access;

pub(super) struct Client {
    pool: Arc<ConnectionPool>,
    secret: Option<Secret>,
    pub retries: u32,
    retry_wait: Duration,
    /// The time allowed for a call that a job can do without.
    brief: Duration,
}

/// One call, which is safe to repeat.
pub(super) struct Call {
    pub origin: Origin,
    pub access: Access,
    pub action: Action,
    pub body: Bytes,
    /// The most bytes in a good reply.
    pub reply_len: usize,
}

impl Call {
    /// A call with no body and no reply.
    pub fn new(location: &str, access: Access, action: Action) -> Result<Self> {
        let origin = Origin::parse(location).map_err(|why| Error::new(ErrorKind::Io, why))?;
        Ok(Self { origin, access, action, body: Bytes::new(), reply_len: 0 })
    }
}

impl Client {
    pub fn new(options: &Options, secret: Option<Secret>) -> Result<Self> {
        let timeout = options.duration(options::NETWORK_TIMEOUT);
        let connections = options.number(options::CONNECTIONS_PER_PEER) as usize;
        // A host that lets other accounts read its files may have one of them serve the files too.
        let own_account_only = secret.is_none() && options.number(options::FILE_MODE) & 0o077 == 0;
        let trusted = security::trusted(options)?;
        Ok(Self {
            pool: ConnectionPool::new(connections, timeout, timeout, trusted, own_account_only),
            secret,
            retries: options.number(options::MAX_RETRIES) as u32,
            retry_wait: options.duration(options::RETRY_WAIT),
            brief: options.duration(options::BRIEF_TIMEOUT),
        })
    }

    pub async fn call(&self, call: Call, retries: u32) -> Result<Buffer> {
        let (method, target) = (call.action.method(), call.action.target(call.access.key));
        let mut request = Request::builder().method(&method).uri(&target);
        if let Some(secret) = &self.secret {
            request = request.header(AUTHORIZATION, secret.sign(&method, &target, &call.body));
        }
        if let Some(token) = call.access.token {
            request = request.header(TOKEN_HEADER, hex::encode(token.0));
        }
        let request = request.body(Full::new(call.body)).expect("made of numbers and fixed words");
        let limit = call.reply_len + PIECE_HEADER + MAX_MESSAGE;
        let can_fail_job = !matches!(call.action, Action::FetchMerged);
        let mut attempts = 0;
        loop {
            attempts += 1;
            let problem = match self.pool.send(&call.origin, request.clone(), limit).await {
                Ok(reply) if reply.status().is_success() => return Ok(reply.into_body()),
                Ok(reply) => {
                    let (status, text) = (reply.status(), String::from_utf8_lossy(reply.body()));
                    let problem = format!("the server answered {status}: {}", text.trim());
                    // A shuffle that 1.0 registered is forbidden by a server that has no secret.
                    let is_about_secret = status == StatusCode::UNAUTHORIZED
                        || status == StatusCode::FORBIDDEN && call.access.token.is_none();
                    if is_about_secret && can_fail_job {
                        return Err(Error::new(ErrorKind::InvalidOption, problem));
                    }
                    let passing = [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS];
                    if !status.is_server_error() && !passing.contains(&status) {
                        return Err(Error::new(ErrorKind::Io, problem));
                    }
                    io::Error::other(problem)
                }
                Err(cause) => match security::refused_certificate(&cause) {
                    Some(refusal) if can_fail_job => return Err(refusal),
                    _ => cause,
                },
            };
            if attempts > retries {
                let message = format_args!("{problem} (attempt {attempts} of {attempts})");
                return Err(Error::of_system(message, &problem));
            }
            log::info!("retrying a request to {} in {:?}: {problem}", call.origin, self.retry_wait);
            tokio::time::sleep(self.retry_wait).await;
        }
    }

    /// Tries once, and not for long.
    pub async fn call_briefly(self: Arc<Self>, call: Call) -> Result<Buffer> {
        let late = |_| Error::new(ErrorKind::Io, format_args!("timed out after {:?}", self.brief));
        tokio::time::timeout(self.brief, self.call(call, 0)).await.map_err(late)?
    }
}
