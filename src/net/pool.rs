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
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::RootCertStore;
use tokio_rustls::rustls::pki_types::ServerName;

use super::buffers::{Buffer, Buffers};
use super::origin::Origin;
use super::security;
use crate::lock::lock;

type Connection = SendRequest<Full<Bytes>>;

pub(super) struct Pool {
    connections_per_peer: usize,
    /// How long a peer may stay silent.
    patience: Duration,
    trusted: Option<RootCertStore>,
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

impl Pool {
    pub fn new(
        connections_per_peer: usize,
        patience: Duration,
        trusted: Option<RootCertStore>,
    ) -> Arc<Self> {
        let (tls, peers, buffers) = Default::default();
        Arc::new(Self { connections_per_peer, patience, trusted, tls, peers, buffers })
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
        // A task of its own, so that a caller who loses interest does not cost the connection.
        let exchange = tokio::spawn(async move {
            let _turn = turn;
            let (connection, response) = pool.ask(&peer, request).await?;
            let (head, body) = response.into_parts();
            let body = pool.collect(&peer, body, limit).await?;
            lock(&peer.idle).push(connection);
            Ok(Response::from_parts(head, body))
        });
        exchange.await?
    }

    fn peer(&self, origin: &Origin) -> Arc<Peer> {
        let mut peers = lock(&self.peers);
        if let Some(peer) = peers.get(origin) {
            return Arc::clone(peer);
        }
        if peers.len() == peers.capacity() {
            peers.retain(|_, peer| {
                Arc::strong_count(peer) > 1 || !lock(&peer.idle).iter().all(Connection::is_closed)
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
            if let Ok(turn) = timeout_at(since + self.patience, &mut turn).await {
                return turn.map_err(io::Error::other);
            }
            let heard = *lock(&peer.last_heard);
            if heard <= since {
                return Err(self.silence());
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
            connection.ready().await?;
            connection.send_request(request).await.map(|response| (connection, response))
        };
        let idle = lock(&peer.idle).pop();
        // The server may have closed an idle connection. That is no failure of this request.
        if let Some(connection) = idle
            && let Ok(answered) = self.patiently(ask(connection, request.clone())).await?
        {
            return Ok(answered);
        }
        let connection = self.patiently(self.connect(&peer.origin)).await??;
        self.patiently(ask(connection, request)).await?.map_err(explain)
    }

    async fn connect(&self, origin: &Origin) -> io::Result<Connection> {
        let stream = TcpStream::connect(origin.address()).await?;
        stream.set_nodelay(true)?;
        if !origin.tls {
            return handshake(stream).await;
        }
        let name = ServerName::try_from(origin.address().0.to_owned()).map_err(io::Error::other)?;
        let tls = self.tls.get_or_init(|| security::connector(self.trusted.clone()));
        handshake(tls.connect(name, stream).await?).await
    }

    async fn collect(&self, peer: &Peer, mut body: Incoming, limit: usize) -> io::Result<Buffer> {
        let mut buffer = self.buffers.take(limit.min(body.size_hint().lower() as usize));
        loop {
            *lock(&peer.last_heard) = Instant::now();
            let Some(frame) = self.patiently(body.frame()).await? else { return Ok(buffer) };
            let bytes = frame.map_err(explain)?.into_data().unwrap_or_default();
            if buffer.len() + bytes.len() > limit {
                return Err(io::Error::other("the reply is longer than what was asked for"));
            }
            buffer.push(&bytes);
        }
    }

    async fn patiently<T>(&self, work: impl Future<Output = T>) -> io::Result<T> {
        timeout(self.patience, work).await.map_err(|_| self.silence())
    }

    fn silence(&self) -> io::Error {
        let message = format!("timed out: the server was silent for {:?}", self.patience);
        io::Error::new(io::ErrorKind::TimedOut, message)
    }
}

async fn handshake(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> io::Result<Connection> {
    let (connection, driver) = http1::handshake(TokioIo::new(stream)).await.map_err(explain)?;
    tokio::spawn(driver);
    Ok(connection)
}

/// hyper's own message leaves out the cause.
fn explain(error: hyper::Error) -> io::Error {
    let cause = std::error::Error::source(&error);
    io::Error::other(cause.map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}")))
}
