//! A small HTTP/1.1 server that runs on its own threads, inside the host's process.
//!
//! One thread runs every connection, so a handler must not block: it hands such work to
//! `tokio::task::spawn_blocking`. Dropping the server closes its sockets and joins its threads.

pub(crate) mod runtime;
mod sendfile;

use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use hyper::body::{Body, Incoming};
use hyper::header::{AUTHORIZATION, CONNECTION, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{HeaderMap, Request, Response};
use hyper_util::rt::{TokioIo, TokioTimer};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;

use self::runtime::{Pending, Runtime};
pub(crate) use self::sendfile::FileQueue;
use self::sendfile::Socket;
use crate::error::{Error, ErrorKind, Result};

/// Lets descriptors come free after `accept` has failed for want of them.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// The most bytes in a request's head. By default hyper would buffer 400 KiB for each client, before it is
/// authenticated.
const MAX_HEAD: usize = 32 << 10;

/// Where a server listens, and how much it takes on.
#[derive(Clone, Copy)]
pub(crate) struct ServerConfig {
    /// Names the threads, and the server in messages.
    pub role: &'static str,
    pub address: SocketAddr,
    /// How many of the following ports to try if that one is taken.
    pub port_retries: u16,
    /// Further clients wait in the listen queue.
    pub max_connections: usize,
    /// The most threads that `spawn_blocking` may use.
    pub blocking_threads: usize,
    /// How long a client may take over a request's head, or idle between requests.
    pub header_timeout: Duration,
    /// How long a client may accept nothing of a response.
    pub send_timeout: Duration,
}

/// A listening server.
pub(crate) struct Server {
    address: SocketAddr,
    /// Shared with the loop that accepts, and with each connection.
    open: Arc<()>,
    _accepting: Pending<()>,
    runtime: Runtime,
}

impl Server {
    /// Listens, and answers each request with `handler`.
    pub(crate) fn start<H, F, B>(config: ServerConfig, handler: H) -> Result<Self>
    where
        H: Fn(Request<Incoming>) -> F + Clone + Send + 'static,
        F: Future<Output = Response<B>> + Send + 'static,
        B: Body<Data: Send, Error: std::error::Error + Send + Sync> + Send + 'static,
    {
        Self::start_with_tls(config, None, handler)
    }

    /// As [`Self::start`], speaking only HTTPS if there is `tls`.
    pub(crate) fn start_with_tls<H, F, B>(
        config: ServerConfig,
        tls: Option<TlsAcceptor>,
        handler: H,
    ) -> Result<Self>
    where
        H: Fn(Request<Incoming>) -> F + Clone + Send + 'static,
        F: Future<Output = Response<B>> + Send + 'static,
        B: Body<Data: Send, Error: std::error::Error + Send + Sync> + Send + 'static,
    {
        let ServerConfig { role, address, .. } = config;
        let failed = |cause: io::Error| {
            let message = format_args!("the {role} server cannot listen on {address}: {cause}");
            Error::new(ErrorKind::Io, message)
        };
        let listener = bind(address, config.port_retries).map_err(failed)?;
        let address = listener.local_addr().map_err(failed)?;

        // The standard library queues only 128 clients, and the next then wait for seconds.
        rustix::net::listen(&listener, i32::MAX).map_err(|cause| failed(cause.into()))?;
        listener.set_nonblocking(true).map_err(failed)?;
        let runtime = Runtime::start(role, config.blocking_threads)?;
        let adopted = runtime.spawn(async { Ok(TcpListener::from_std(listener)) });
        let listener = adopted.finish()?.map_err(failed)?;
        let open = Arc::default();
        let accepting = runtime.spawn(accept(listener, config, tls, Arc::clone(&open), handler));
        Ok(Self { address, open, _accepting: accepting, runtime })
    }

    /// Runs the connections, and can run more.
    pub(crate) fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// A way to count the open connections.
    pub(crate) fn connections(&self) -> impl Fn() -> usize + Send + Sync + use<> {
        let open = Arc::downgrade(&self.open);
        move || open.strong_count().saturating_sub(2)
    }

    /// The address in use, which has the real port if 0 was asked for.
    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }
}

/// Reads the value of option `key`: `host:port`, or a bare port, which means loopback.
pub(crate) fn parse_address(key: &str, text: &str) -> Result<SocketAddr> {
    if let Ok(port) = text.parse() {
        return Ok(SocketAddr::new(Ipv4Addr::LOCALHOST.into(), port));
    }
    let found =
        text.to_socket_addrs().and_then(|mut all| all.next().ok_or(io::ErrorKind::NotFound.into()));
    found.map_err(|cause| {
        Error::option(key, format_args!("{text:?} is not a port or host:port: {cause}"))
    })
}

/// Whether the request has `Authorization: Bearer <token>`. The comparison takes constant time.
pub(crate) fn has_token(headers: &HeaderMap, token: &str) -> bool {
    credentials(headers, "Bearer")
        .is_some_and(|given| given.as_bytes().ct_eq(token.as_bytes()).into())
}

/// What follows `scheme`, in any letter case, in the request's `Authorization` header.
pub(crate) fn credentials<'a>(headers: &'a HeaderMap, scheme: &str) -> Option<&'a str> {
    let (named, given) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    named.eq_ignore_ascii_case(scheme).then(|| given.trim_ascii())
}

fn bind(mut address: SocketAddr, retries: u16) -> io::Result<std::net::TcpListener> {
    let last_port = address.port().saturating_add(retries);
    loop {
        match std::net::TcpListener::bind(address) {
            Err(cause)
                if cause.kind() == io::ErrorKind::AddrInUse && address.port() < last_port =>
            {
                address.set_port(address.port() + 1);
            }
            outcome => return outcome,
        }
    }
}

async fn accept<H, F, B>(
    listener: TcpListener,
    config: ServerConfig,
    tls: Option<TlsAcceptor>,
    open: Arc<()>,
    handler: H,
) -> Result<()>
where
    H: Fn(Request<Incoming>) -> F + Clone + Send + 'static,
    F: Future<Output = Response<B>> + Send + 'static,
    B: Body<Data: Send, Error: std::error::Error + Send + Sync> + Send + 'static,
{
    let permits = Arc::new(Semaphore::new(config.max_connections));
    let first_queue = FileQueue::new();
    while let Ok(permit) = permits.clone().acquire_owned().await {
        let accepted = listener.accept().await.and_then(|(stream, _)| {
            stream.set_nodelay(true)?;
            crate::sys::with_send_timeout(stream, config.send_timeout)
        });
        let stream = match accepted {
            Ok(stream) => stream,
            Err(cause) => {
                log::warn!("the {} server cannot accept a connection: {cause}", config.role);
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            }
        };
        let (handler, permits) = (handler.clone(), Arc::clone(&permits));
        let queue = first_queue.sibling();
        // TLS must see the bytes, so it cannot leave them to the kernel.
        let offered = tls.is_none().then(|| queue.clone());
        let service = service_fn(move |mut request: Request<Incoming>| {
            if let Some(queue) = &offered {
                request.extensions_mut().insert(queue.clone());
            }
            let (response, permits) = (handler(request), Arc::clone(&permits));
            async move {
                let mut response = response.await;
                // A busy client must not keep its place for ever while others wait for one.
                if permits.available_permits() == 0 {
                    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
                Ok::<_, Infallible>(response)
            }
        });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(config.header_timeout).half_close(true);
        http.max_header_size(MAX_HEAD);
        let (tls, permit) = (tls.clone(), (permit, Arc::clone(&open)));
        let connection = async move {
            let served = if let Some(tls) = tls {
                let stream =
                    tokio::time::timeout(config.header_timeout, tls.accept(stream)).await??;
                http.serve_connection(TokioIo::new(stream), service).await
            } else {
                http.serve_connection(TokioIo::new(Socket(stream, queue)), service).await
            };
            served.map_err(io::Error::other)
        };
        tokio::spawn(async move {
            if let Err(cause) = connection.await {
                log::debug!("a connection to the {} server ended: {cause}", config.role);
            }
            drop(permit);
        });
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::TcpStream;

    use super::*;

    fn start(port: u16, port_retries: u16) -> Result<Server> {
        let config = ServerConfig {
            role: "test",
            address: parse_address("address", &port.to_string())?,
            port_retries,
            max_connections: 1,
            blocking_threads: 1,
            header_timeout: Duration::from_millis(300),
            send_timeout: Duration::from_secs(30),
        };
        Server::start(config, async |request| Response::new(request.uri().to_string()))
    }

    #[test]
    fn a_silent_client_loses_its_place_to_the_next() {
        let server = start(0, 0).unwrap();
        assert!(server.address().ip().is_loopback());
        let mut silent = TcpStream::connect(server.address()).unwrap();
        let mut next = TcpStream::connect(server.address()).unwrap();
        next.write_all(b"GET /hello HTTP/1.0\r\n\r\n").unwrap();
        assert!(io::read_to_string(next).unwrap().ends_with("\r\n\r\n/hello"));
        silent.set_nonblocking(true).unwrap();
        assert_eq!(silent.read(&mut [0]).unwrap(), 0, "the only place was given up first");
    }

    #[test]
    fn a_taken_port_is_named_or_passed_over() {
        let first = start(0, 0).unwrap();
        let port = first.address().port();
        let error = start(port, 0).err().unwrap().to_string();
        assert!(error.contains(&format!("127.0.0.1:{port}")), "{error}");
        assert!(start(port, 16).unwrap().address().port() > port);
        drop(first);
        assert_eq!(start(port, 0).unwrap().address().port(), port);
    }
}
