//! The driver's side of a shuffle's life on block servers: it renews a lease, then asks for the drop.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::client::Call;
use super::protocol::Action;
use super::runtime::Pending;
use super::{Network, is_server};
use crate::error::Result;
use crate::lock::lock;
use crate::tracker::{Handle, ShuffleKey};

/// A lease outlasts three renewals in a row that fail.
const RENEWALS_PER_LEASE: u32 = 5;

/// For each shuffle, what renews its lease at each server.
pub(super) type Renewals = Mutex<HashMap<ShuffleKey, HashMap<String, Pending<()>>>>;

impl Network {
    /// Keeps the shuffle alive at `location`, if that is a block server, until [`Self::release`].
    pub fn hold(&self, handle: &Handle, location: &str) -> Result<()> {
        if !is_server(location) {
            return Ok(());
        }
        let mut renewals = lock(&self.renewals);
        let held = renewals.entry(handle.key).or_default();
        if held.contains_key(location) {
            return Ok(());
        }
        let (client, key, lease) = (Arc::clone(&self.client), handle.key, handle.lease);
        let server = location.to_owned();
        let renewal = self.runtime()?.spawn(async move {
            let mut failing = false;
            loop {
                let due = tokio::time::sleep(lease / RENEWALS_PER_LEASE);
                let call = Call::new(&server, key, Action::Renew(lease))?;
                let outcome = Arc::clone(&client).call_briefly(call).await;
                if let (Err(cause), false) = (&outcome, failing) {
                    log::warn!("cannot renew the lease of shuffle {} at {server}: {cause}", key.id);
                }
                failing = outcome.is_err();
                due.await;
            }
        });
        held.insert(location.to_owned(), renewal);
        Ok(())
    }

    /// Asks every server that was held, and this manager's own, to drop the shuffle. One that cannot
    /// be reached does so when the lease runs out.
    pub(super) fn release(&self, key: ShuffleKey) -> Result<()> {
        let held = lock(&self.renewals).remove(&key).unwrap_or_default();
        let ask = |server: String| {
            let call = Call::new(&server, key, Action::Drop)?;
            Ok((server, self.runtime()?.spawn(Arc::clone(&self.client).call_briefly(call))))
        };
        for (server, reply) in held.into_keys().map(ask).collect::<Result<Vec<_>>>()? {
            if let Err(cause) = reply.finish() {
                log::warn!("cannot drop shuffle {} at {server}: {cause}", key.id);
            }
        }
        self.server.as_ref().map_or(Ok(()), |server| server.drop_shuffle(key))
    }
}
