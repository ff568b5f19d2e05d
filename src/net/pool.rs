//! HTTP connections, kept for reuse and limited for each peer.
//!
//! A reply is always read whole, into memory that its caller has set aside. No connection therefore
//! waits on a slow consumer, and a failed request can simply be sent again.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Bytes, Incoming};
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{HOST, HeaderValue};
use hyper::{Method, Request, Response};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::RootCertStore;
use tokio_rustls::rustls::pki_types::ServerName;

use super::buffers::{Buffer, Buffers};
use super::low_water::{LowWaterControl, LowWaterSocket};
use super::origin::Origin;
use super::{listener, security};
use crate::lock::lock;

/// After this long without a part of the body, the socket's low-water mark is removed, so that a slow peer does
/// not seem silent.
const SLOW: Duration = Duration::from_millis(100);

struct Connection {
    requests: SendRequest<Full<Bytes>>,
    low_water: LowWaterControl,
}

pub(super) struct ConnectionPool {
    connections_per_peer: usize,
    /// How long a peer may stay silent.
    idle_timeout: Duration,
    connect_timeout: Duration,
    trusted: Option<RootCertStore>,
    /// Whether a plain connection on loopback must lead to this account's own server.
    own_account_only: bool,
    tls: OnceLock<TlsConnector>,
    buffers: Buffers,
    peers: Mutex<HashMap<Origin, Arc<Peer>>>,
}

struct Peer {
    origin: Origin,
    turns: Arc<Semaphore>,
    idle: Mutex<Vec<Connection>>,
    last_heard: Mutex<Instant>,
}

impl ConnectionPool {
    pub fn new(
        connections_per_peer: usize,
        idle_timeout: Duration,
        connect_timeout: Duration,
        trusted: Option<RootCertStore>,
        own_account_only: bool,
    ) -> Arc<Self> {
        let (tls, peers, buffers) = Default::default();
        Arc::new(Self {
            connections_per_peer,
            idle_timeout,
            connect_timeout,
            trusted,
            own_account_only,
            tls,
            peers,
            buffers,
        })
    }

    /// Sends a request that is safe to repeat, and reads a reply of up to `limit` bytes.
    pub async fn send(
        self: &Arc<Self>,
        origin: &Origin,
        mut request: Request<Full<Bytes>>,
        limit: usize,
    ) -> io::Result<Response<Buffer>> {
        let host = HeaderValue::try_from(origin.authority()).map_err(io::Error::other)?;
        request.headers_mut().entry(HOST).or_insert(host);
        let (pool, peer) = (Arc::clone(self), self.peer(origin));
        let turn = self.turn(&peer).await?;
        let is_upload = request.method() == Method::PUT;
        let exchange = async move {
            let _turn = turn;
            let (mut connection, response) = pool.ask(&peer, request).await?;
            let (head, body) = response.into_parts();
            let body = pool.collect(&peer, &mut connection.low_water, body, limit).await?;
            lock(&peer.idle).push(connection);
            Ok(Response::from_parts(head, body))
        };
        // The exchange runs in a tokio task of its own, so that the connection survives a caller that is
        // dropped. But an upload must stop with its caller, or it could land after the clean-up that follows.
        if is_upload { exchange.await } else { tokio::spawn(exchange).await? }
    }

    fn peer(&self, origin: &Origin) -> Arc<Peer> {
        let mut peers = lock(&self.peers);
        if let Some(peer) = peers.get(origin) {
            return Arc::clone(peer);
        }
        if peers.len() == peers.capacity() {
            peers.retain(|_, peer| {
                Arc::strong_count(peer) > 1
                    || !lock(&peer.idle).iter().all(|idle| idle.requests.is_closed())
            });
        }
        let peer = Peer {
            origin: origin.clone(),
            turns: Arc::new(Semaphore::new(self.connections_per_peer)),
            idle: Mutex::default(),
            last_heard: Mutex::new(Instant::now()),
        };
        Arc::clone(peers.entry(origin.clone()).or_insert(Arc::new(peer)))
    }

    /// Waits for a connection to come free, for as long as the peer is answering others. Requests
    /// queued behind a stalled peer thus time out together, and not one after another.
    async fn turn(&self, peer: &Peer) -> io::Result<OwnedSemaphorePermit> {
        let mut turn = std::pin::pin!(Arc::clone(&peer.turns).acquire_owned());
        let mut since = Instant::now();
        loop {
            if let Ok(turn) = timeout_at(since + self.idle_timeout, &mut turn).await {
                return turn.map_err(io::Error::other);
            }
            let heard = *lock(&peer.last_heard);
            if heard <= since {
                return Err(timed_out(self.idle_timeout));
            }
            since = heard;
        }
    }

    async fn ask(
        &self,
        peer: &Peer,
        request: Request<Full<Bytes>>,
    ) -> io::Result<(Connection, Response<Incoming>)> {
        let ask = async |mut connection: Connection, request| {
            connection.requests.ready().await.map_err(explain)?;
            connection.low_water.reset()?;
            let response = connection.requests.send_request(request).await.map_err(explain)?;
            io::Result::Ok((connection, response))
        };
        let idle = lock(&peer.idle).pop();
        if let Some(connection) = idle {
            let asked = self.with_idle_timeout(ask(connection, request.clone())).await;
            // A firewall that forgot this one forgot the others, and each would use up a retry.
            let asked = asked.inspect_err(|_| lock(&peer.idle).clear())?;
            // The server may have closed an idle connection. That is no failure of this request.
            if let Ok(answered) = asked {
                return Ok(answered);
            }
        }
        let connection = within(self.connect_timeout, self.connect(&peer.origin)).await??;
        self.with_idle_timeout(ask(connection, request)).await?
    }

    async fn connect(&self, origin: &Origin) -> io::Result<Connection> {
        // With no descriptor to spare, a lookup says only that the name is unknown.
        let stream = TcpStream::connect(origin.address()).await;
        let stream = stream.map_err(|cause| lack_of_descriptors().unwrap_or(cause))?;
        stream.set_nodelay(true)?;
        let server = stream.peer_addr()?;
        if self.own_account_only && !origin.tls && server.ip().to_canonical().is_loopback() {
            listener::check_owner(server)?;
        }
        let (stream, low_water) = LowWaterSocket::new(stream);
        if !origin.tls {
            return handshake(stream, low_water).await;
        }
        let name = ServerName::try_from(origin.address().0.to_owned()).map_err(io::Error::other)?;
        // The system's certificates are read once, and would then stay missing.
        if let Some(cause) = self.tls.get().is_none().then(lack_of_descriptors).flatten() {
            return Err(cause);
        }
        let tls = self.tls.get_or_init(|| security::connector(self.trusted.clone()));
        handshake(tls.connect(name, stream).await?, low_water).await
    }

    async fn collect(
        &self,
        peer: &Peer,
        low_water: &mut LowWaterControl,
        mut body: Incoming,
        limit: usize,
    ) -> io::Result<Buffer> {
        let len = limit.min(body.size_hint().lower() as usize);
        let mut buffer = self.buffers.take(len);
        low_water.announce(len)?;
        loop {
            *lock(&peer.last_heard) = Instant::now();
            let frame = match timeout(SLOW, body.frame()).await {
                Ok(frame) => frame,
                Err(_) => {
                    low_water.remove()?;
                    self.with_idle_timeout(body.frame()).await?
                }
            };
            let Some(frame) = frame else { return Ok(buffer) };
            let bytes = frame.map_err(explain)?.into_data().unwrap_or_default();
            if buffer.len() + bytes.len() > limit {
                return Err(io::Error::other("the reply is longer than what was asked for"));
            }
            buffer.push(&bytes);
        }
    }

    async fn with_idle_timeout<T>(&self, work: impl Future<Output = T>) -> io::Result<T> {
        within(self.idle_timeout, work).await
    }
}

fn lack_of_descriptors() -> Option<io::Error> {
    let refused = std::fs::File::open("/").err();
    refused.filter(|cause| matches!(cause.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)))
}

async fn within<T>(time: Duration, work: impl Future<Output = T>) -> io::Result<T> {
    timeout(time, work).await.map_err(|_| timed_out(time))
}

fn timed_out(time: Duration) -> io::Error {
    let message = format!("timed out: the server was silent for {time:?}");
    io::Error::new(io::ErrorKind::TimedOut, message)
}

async fn handshake(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    low_water: LowWaterControl,
) -> io::Result<Connection> {
    let (requests, driver) = http1::handshake(TokioIo::new(stream)).await.map_err(explain)?;
    tokio::spawn(driver);
    Ok(Connection { requests, low_water })
}

/// hyper's own message leaves out the cause.
fn explain(error: hyper::Error) -> io::Error {
    let cause = std::error::Error::source(&error);
    io::Error::other(cause.map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}")))
}
