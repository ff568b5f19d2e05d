//! Leases in an object store: empty objects with the names and the rules of those in a directory.
//!
//! They are apart from the outputs, so that one listing finds them all. Nothing runs at the store, so
//! the drivers that use a prefix sweep it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::TryStreamExt;
use object_store::aws::AmazonS3;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutPayload};

use super::output::{Folder, LEASES};
use super::{Objects, failed};
use crate::error::Result;
use crate::http::runtime::{Pending, Runtime};
use crate::lock::lock;
use crate::net::Commit;
use crate::store::{Lease, LeaseState};
use crate::tracker::{Handle, ShuffleKey};

/// The least time between a manager's sweeps of one prefix, and between its writers' leases of one shuffle.
const PAUSE: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(super) struct Leases {
    begun: Mutex<HashMap<ShuffleKey, Instant>>,
    sweeps: Mutex<HashMap<String, (Instant, Pending<()>)>>,
}

impl Folder {
    async fn put_lease(&self, lease: Lease) -> Result<()> {
        let path = self.leases.clone().join(lease.name());
        self.store.put(&path, PutPayload::new()).await.map(drop).map_err(failed)
    }
}

impl Objects {
    /// Begins the shuffle's lease while `upload` runs, unless an earlier commit has just done so.
    pub(super) fn with_lease<T>(
        &self,
        runtime: &Runtime,
        commit: &Commit<'_>,
        upload: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let key = commit.handle.key;
        let mut begun = lock(&self.leases.begun);
        begun.retain(|_, when| when.elapsed() < PAUSE);
        let lease = commit.lease.filter(|_| !begun.contains_key(&key));
        drop(begun);
        let Some(lease) = lease else { return upload() };
        let folder = self.folder(commit.location, key)?;
        let mut put = runtime.spawn(async move { folder.put_lease(lease).await });
        let uploaded = upload()?;
        put.wait(commit.interrupt)?;
        lock(&self.leases.begun).insert(key, Instant::now());
        Ok(uploaded)
    }

    /// Renews the driver's lease at `url` until the result is dropped, and sweeps there if that is due.
    pub fn hold(&self, runtime: &Runtime, url: &str, handle: &Handle) -> Result<Pending<()>> {
        let (store, prefix) = self.open(url)?;
        let mut sweeps = lock(&self.leases.sweeps);
        if sweeps.get(url).is_none_or(|(started, _)| started.elapsed() > PAUSE) {
            let swept = runtime.spawn(async move {
                let swept = sweep(store, &prefix).await;
                swept.inspect_err(|cause| log::warn!("cannot sweep {prefix}: {cause}"))
            });
            sweeps.insert(url.to_owned(), (Instant::now(), swept));
        }
        let (folder, length) = (self.folder(url, handle.key)?, handle.lease);
        let holder = handle.terms.and_then(|terms| terms.holder);
        Ok(runtime.spawn(async move {
            let Some(holder) = holder else { return Ok(()) };
            loop {
                let due = tokio::time::sleep(length / Lease::RENEWALS);
                if let Err(cause) = folder.put_lease(Lease::Renewed(length, holder)).await {
                    log::warn!("the lease of shuffle {} may run out: {cause}", folder.shuffle_id);
                }
                due.await;
            }
        }))
    }
}

/// Removes the shuffles under `prefix` whose leases have run out.
async fn sweep(store: Arc<AmazonS3>, prefix: &Path) -> Result<()> {
    let (all, mut by_shuffle) = (prefix.clone().join(LEASES), HashMap::<_, Vec<_>>::new());
    let mut objects = store.list(Some(&all));
    while let Some(object) = objects.try_next().await.map_err(failed)? {
        let parts: Vec<_> = object.location.prefix_match(&all).into_iter().flatten().collect();
        if let [key, name] = &parts[..]
            && let Some(key) = ShuffleKey::parse(key.as_ref())
        {
            let age = (chrono::Utc::now() - object.last_modified).to_std().unwrap_or_default();
            by_shuffle.entry(key).or_default().push((Lease::parse(name.as_ref()), age));
        }
    }
    // All are judged first, since the ages would be stale after a long removal.
    by_shuffle.retain(|_, leases| LeaseState::of(leases).is_ok_and(|it| it == LeaseState::RunOut));
    for key in by_shuffle.into_keys() {
        log::info!("sweeping shuffle {key} from the object store, as its lease has run out");
        Folder::new(Arc::clone(&store), prefix, key).remove().await?;
    }
    Ok(())
}
