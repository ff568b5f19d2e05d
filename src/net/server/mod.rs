//! The block server: serves a manager's committed outputs, merges pushes, and drops what is not leased.

mod blocks;
mod merge;
mod meters;
mod routes;
mod shuffles;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use routes::Routes;
use shuffles::Shuffles;
use tokio::sync::Semaphore;

use super::origin::Origin;
use super::security::{self, Secret};
use crate::error::{Error, Result};
use crate::http::runtime::{Pending, joined};
use crate::http::{self, Server, ServerConfig};
use crate::metrics::Registry;
use crate::options::{self, Options, SECRET, SERVER_ADDRESS, SERVER_URL};
use crate::store::{Disk, Holder, Roots, Sweeper};
use crate::tracker::ShuffleKey;

/// An idle connection gives up its place after this long, or after the network timeout if that is less.
const IDLE_TIME: Duration = Duration::from_secs(30);
const SWEEP_PERIOD: Duration = Duration::from_millis(500);
/// How often the directories are searched for leases that other servers left.
const SEARCH_PERIOD: Duration = Duration::from_secs(60);
const MOST_PUSH_BYTES: usize = 128 << 20;

pub(super) struct BlockServer {
    url: Origin,
    routes: Arc<Routes>,
    _sweeper: Pending<()>,
    _server: Server,
}

impl BlockServer {
    /// Starts the server, if the options ask for one. `url` is how others reach it, if the host knows.
    pub fn start(
        options: &Options,
        url: Option<Origin>,
        secret: Option<Secret>,
        roots: &Arc<Roots>,
        sweeper: &Arc<Sweeper>,
        disk: &Disk,
    ) -> Result<Option<Self>> {
        let tls = security::acceptor(options)?;
        let Some(given) = options.text(SERVER_ADDRESS) else {
            let problem =
                format_args!("it is for a block server, but {} is not set", SERVER_ADDRESS.key);
            let ours =
                [options::TLS_CERT_CHAIN, options::MAX_CONNECTIONS, options::MAX_MERGED_BYTES];
            let set = ours.into_iter().find(|setting| options.is_set(setting));
            return set.map_or(Ok(None), |setting| Err(Error::option(setting.key, problem)));
        };
        let address = http::parse_address(SERVER_ADDRESS.key, given)?;
        if secret.is_none() && !address.ip().to_canonical().is_loopback() {
            let problem = format_args!(
                "{address} is not a loopback address, so the server needs a secret: set {0} or {0}.file",
                SECRET.key
            );
            return Err(Error::option(SERVER_ADDRESS.key, problem));
        }
        let mut url = url.unwrap_or_else(|| Origin {
            tls: tls.is_some(),
            host: host_name(given, address),
            port: None,
        });
        // A proxy in front may add TLS, but nothing takes it away.
        if tls.is_some() && !url.tls {
            return Err(Error::option(
                SERVER_URL.key,
                "the server has a certificate: use https://",
            ));
        }
        let timeout = options.duration(options::NETWORK_TIMEOUT);
        let merged_limit = options.number(options::MAX_MERGED_BYTES) as u64;
        let threads = options.number(options::SERVER_THREADS) as usize;
        let routes = Arc::new(Routes {
            push_bytes: Semaphore::new(MOST_PUSH_BYTES),
            push_turns: Semaphore::new(threads.div_ceil(4)),
            shuffles: Shuffles::recover(roots, disk, merged_limit),
            meters: meters::Meters::new()?,
            buffers: Default::default(),
            secret,
            timeout,
        });
        let config = ServerConfig {
            role: "block",
            address,
            port_retries: options.number(options::PORT_RETRIES) as u16,
            max_connections: options
                .optional(options::MAX_CONNECTIONS)
                .map_or_else(default_connections, |most| most as usize),
            blocking_threads: threads,
            header_timeout: timeout.min(IDLE_TIME),
            send_timeout: timeout,
        };
        let handler = Arc::clone(&routes);
        let server = Server::start_with_tls(config, tls, move |request| {
            Arc::clone(&handler).answer(request)
        })?;
        routes.meters.count_connections(server.connections())?;
        url.port.get_or_insert(server.address().port());
        log::info!("the block server listens on {}, as {url}", server.address());
        let holder = server.runtime().spawn(async { Ok(Holder::current()) }).finish()?;
        routes.shuffles.holder.get_or_init(|| holder);
        let sweeper = server.runtime().spawn(sweep(Arc::clone(&routes), Arc::clone(sweeper)));
        Ok(Some(Self { url, routes, _sweeper: sweeper, _server: server }))
    }

    pub fn url(&self) -> &Origin {
        &self.url
    }

    pub fn metrics(&self) -> &Registry {
        &self.routes.meters.registry
    }

    pub fn has_dropped(&self, key: ShuffleKey) -> bool {
        self.routes.shuffles.has_dropped(key)
    }

    pub fn drop_shuffle(&self, key: ShuffleKey) -> Result<()> {
        self.routes.shuffles.remove(key)
    }
}

/// Leaves half of the process's descriptors for files, and for the host.
fn default_connections() -> usize {
    let descriptors = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    (descriptors.unwrap_or(u64::MAX) / 2).clamp(1, 4096) as usize
}

/// The host as it was given, which is what a certificate names, or else this machine's name.
fn host_name(given: &str, address: SocketAddr) -> String {
    let name = match given.rsplit_once(':') {
        _ if address.ip().is_unspecified() => {
            rustix::system::uname().nodename().to_string_lossy().into_owned()
        }
        Some((host, _)) => host.to_owned(),
        None => address.ip().to_string(),
    };
    name.to_ascii_lowercase()
}

async fn sweep(routes: Arc<Routes>, sweeper: Arc<Sweeper>) -> Result<()> {
    let mut searched = Instant::now();
    loop {
        let start = Instant::now();
        let is_search_due = searched.elapsed() > SEARCH_PERIOD;
        if is_search_due {
            searched = Instant::now();
        }
        let (shared, sweeper) = (Arc::clone(&routes), Arc::clone(&sweeper));
        let _ = tokio::task::spawn_blocking(move || {
            sweeper.sweep_if_due();
            is_search_due.then(|| shared.shuffles.adopt())
        })
        .await;
        tokio::time::sleep(SWEEP_PERIOD).await;
        for key in routes.shuffles.overdue(start.elapsed().saturating_sub(SWEEP_PERIOD)) {
            let routes = Arc::clone(&routes);
            let expire = move || {
                routes.meters.expired.add(routes.shuffles.expire(key)?.into());
                Ok(())
            };
            if let Err(cause) = joined(tokio::task::spawn_blocking(expire).await) {
                log::warn!("cannot drop shuffle {}, whose lease has run out: {cause}", key.id);
            }
        }
    }
}
