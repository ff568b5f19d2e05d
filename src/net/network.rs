//! One manager's dealings with other machines. No thread starts and no socket opens until it has some.

use std::sync::{Arc, Mutex, OnceLock};

use super::buffers::Buffer;
use super::client::{Call, Client};
use super::leases::Renewals;
use super::objects::Objects;
use super::origin::Origin;
use super::protocol::{Action, Piece};
use super::push::Pusher;
use super::security::Secret;
use super::server::BlockServer;
use super::{Commit, is_object_store, is_server};
use crate::error::{Error, ErrorKind, Result};
use crate::http::runtime::{Pending, Runtime};
use crate::lock::lock;
use crate::metrics::Registry;
use crate::options::{self, Options};
use crate::store::{Committed, Disk, ReadFile, Roots, Sweeper};
use crate::tracker::{Access, Handle, ShuffleKey};

/// For name lookups, which block.
const LOOKUP_THREADS: usize = 8;

/// Spark's bounds on what one reader has asked for and not yet consumed.
#[derive(Clone, Copy)]
pub(crate) struct InFlight {
    pub bytes: usize,
    pub requests: usize,
    pub blocks_per_address: usize,
}

pub(crate) struct Network {
    pub in_flight: InFlight,
    /// The bytes that all readers have borrowed to fetch ahead.
    pub borrowed: Arc<std::sync::atomic::AtomicUsize>,
    pub(super) client: Arc<Client>,
    pub(super) pusher: Pusher,
    pub(super) renewals: Renewals,
    pub(super) server: Option<BlockServer>,
    server_url: Option<String>,
    mergers: Mutex<Vec<String>>,
    pub(super) objects: Objects,
    runtime: OnceLock<Runtime>,
}

impl Network {
    pub fn new(
        options: &Options,
        roots: &Arc<Roots>,
        sweeper: &Arc<Sweeper>,
        disk: &Disk,
    ) -> Result<Self> {
        let invalid = |setting: &options::Setting, why| Error::option(setting.key, why);
        let url = options.text(options::SERVER_URL).map(Origin::parse).transpose();
        let url = url.map_err(|why| invalid(options::SERVER_URL, why))?;
        let mergers = parse_mergers(options.text(options::MERGERS).unwrap_or_default());
        let mergers = Mutex::new(mergers.map_err(|why| invalid(options::MERGERS, why))?);
        let (secret, pusher) = (Secret::new(options)?, Pusher::new(options)?);
        let client = Arc::new(Client::new(options, secret.clone())?);
        let objects = Objects::new(options)?;
        let server = BlockServer::start(options, url.clone(), secret, roots, sweeper, disk)?;
        let url = server.as_ref().map(BlockServer::url).or(url.as_ref());
        Ok(Self {
            in_flight: InFlight {
                bytes: options.number(options::BYTES_IN_FLIGHT) as usize,
                requests: options.number(options::REQUESTS_IN_FLIGHT) as usize,
                blocks_per_address: options.number(options::BLOCKS_IN_FLIGHT) as usize,
            },
            client,
            borrowed: Arc::default(),
            pusher,
            renewals: Renewals::default(),
            server_url: url.map(Origin::to_string),
            server,
            mergers,
            objects,
            runtime: OnceLock::new(),
        })
    }

    pub(super) fn runtime(&self) -> Result<&Runtime> {
        if let Some(runtime) = self.runtime.get() {
            return Ok(runtime);
        }
        let started = Runtime::start("fetch", LOOKUP_THREADS)?;
        Ok(self.runtime.get_or_init(|| started))
    }

    /// The URL of the block server that serves this manager's directories.
    pub fn server_url(&self) -> Option<&str> {
        self.server_url.as_deref()
    }

    /// The metrics of the block server inside this manager.
    pub fn server_metrics(&self) -> Option<&Registry> {
        self.server.as_ref().map(BlockServer::metrics)
    }

    /// Whether the block server inside this manager was lately told to drop the shuffle.
    pub fn has_dropped(&self, key: ShuffleKey) -> bool {
        self.server.as_ref().is_some_and(|server| server.has_dropped(key))
    }

    /// The URL that this manager's map statuses give as their location. `None` if they give a directory.
    pub fn location(&self) -> Option<&str> {
        self.objects.url().or(self.server_url())
    }

    /// A location as statuses and handles spell it.
    pub fn canonical(&self, location: &str) -> String {
        Origin::parse(location.trim()).map_or_else(|_| location.to_owned(), |url| url.to_string())
    }

    pub fn mergers(&self) -> Vec<String> {
        lock(&self.mergers).clone()
    }

    pub fn set_mergers(&self, list: &str) -> Result<()> {
        let invalid = |why| Error::argument(format_args!("a merger's URL is wrong: {why}"));
        *lock(&self.mergers) = parse_mergers(list).map_err(invalid)?;
        Ok(())
    }

    /// The size of the largest segment that this manager pushes.
    pub fn largest_push(&self) -> u64 {
        self.pusher.largest
    }

    /// Whether the shuffle's maps push their segments.
    pub fn pushes(&self, handle: &Handle) -> Result<bool> {
        Ok(!handle.mergers.is_empty())
    }

    /// Commits a map's output to an object store. If its map id was committed before, returns that output.
    pub fn upload(
        &self,
        commit: &Commit<'_>,
        data: &ReadFile,
        mine: &Committed,
    ) -> Result<Option<Committed>> {
        self.objects.commit(self.runtime()?, commit, data, mine)
    }

    /// Starts to fetch `pieces`, of merged blocks or of maps' own. The result is a reply for
    /// [`Piece::answer`], and the nanoseconds that it took.
    pub fn fetch(
        &self,
        location: &str,
        access: Access,
        merged: bool,
        pieces: &[Piece],
    ) -> Result<Pending<(Buffer, u64)>> {
        if is_object_store(location) {
            return self.timed(self.objects.fetch(location, access.key, pieces)?);
        }
        if !is_server(location) {
            let message = format_args!("the location {location} needs a newer cutdeck");
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let client = Arc::clone(&self.client);
        // The original blocks are a better second try than the same merger.
        let (action, retries) =
            if merged { (Action::FetchMerged, 0) } else { (Action::FetchBlocks, client.retries) };
        let (body, reply_len) = (Piece::encode(pieces).into(), Piece::reply_len(pieces));
        let call = Call::new(location, access, action).map(|call| Call { body, reply_len, ..call });
        self.timed(async move { client.call(call?, retries).await })
    }

    fn timed(
        &self,
        request: impl Future<Output = Result<Buffer>> + Send + 'static,
    ) -> Result<Pending<(Buffer, u64)>> {
        let start = std::time::Instant::now();
        Ok(self
            .runtime()?
            .spawn(async move { Ok((request.await?, start.elapsed().as_nanos() as u64)) }))
    }

    /// Removes a shuffle from block servers, from this manager's object store, and from those among `locations`.
    pub fn unregister(&self, access: Access, locations: &[String]) -> Result<()> {
        let released = self.release(access, locations);
        let all = locations.iter().map(String::as_str).chain(self.objects.url());
        let stores: indexmap::IndexSet<_> = all.filter(|url| is_object_store(url)).collect();
        let remove = |url| self.objects.remove(self.runtime()?, url, access.key);
        stores.into_iter().map(remove).fold(released, Result::and)
    }
}

fn parse_mergers(list: &str) -> Result<Vec<String>, &'static str> {
    let urls = list.split(',').map(str::trim).filter(|url| !url.is_empty());
    let distinct = urls.map(|url| Origin::parse(url).map(|origin| origin.to_string()));
    Ok(distinct.collect::<Result<indexmap::IndexSet<_>, _>>()?.into_iter().collect())
}
