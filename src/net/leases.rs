//! The driver's side of a shuffle's life on block servers and in object stores: it renews a lease, then asks for the drop.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use super::client::Call;
use super::protocol::Action;
use super::{Network, is_object_store, is_server};
use crate::error::{Error, ErrorKind, Result};
use crate::http::runtime::Pending;
use crate::lock::lock;
use crate::store::Lease;
use crate::tracker::{Access, Handle, ShuffleKey};

/// How long a driver waits to learn whether a server takes its secret. A slower refusal fails a later call.
const FIRST_ANSWER_TIME: Duration = Duration::from_secs(1);

/// For each shuffle, what renews its lease at each server.
pub(super) type Renewals = Mutex<HashMap<ShuffleKey, HashMap<String, (Arc<Answer>, Pending<()>)>>>;

/// The outcome of the latest renewal at one server.
pub(super) struct Answer {
    /// An error only if the server refused the driver's secret.
    latest: Mutex<Option<Result<()>>>,
    arrived: Condvar,
    awaited_until: Instant,
}

impl Answer {
    fn awaited_for(time: Duration) -> Arc<Self> {
        let (latest, arrived) = Default::default();
        Arc::new(Self { latest, arrived, awaited_until: Instant::now() + time })
    }

    fn wait(&self) -> Result<()> {
        let time = self.awaited_until.saturating_duration_since(Instant::now());
        let waited = self.arrived.wait_timeout_while(lock(&self.latest), time, |it| it.is_none());
        waited.ok().and_then(|(latest, _)| latest.clone()).unwrap_or(Ok(()))
    }
}

/// Keeps an error only if the secret or the certificate was refused, since no retry can mend that.
fn unless_refused<T>(server: &str, outcome: &Result<T>) -> Result<()> {
    match outcome {
        Err(cause) if cause.kind() == ErrorKind::InvalidOption => Err(Error::new(
            cause.kind(),
            format_args!("the driver cannot use the block server {server}: {cause}"),
        )),
        _ => Ok(()),
    }
}

impl Network {
    /// Keeps the shuffle alive at `location`, if that is a block server or an object store, until [`Self::release`].
    pub fn hold(&self, handle: &Handle, location: &str) -> Result<()> {
        if !is_server(location) && !is_object_store(location) {
            return Ok(());
        }
        let mut renewals = lock(&self.renewals);
        let held = renewals.entry(handle.key).or_default();
        if held.contains_key(location) {
            return Ok(());
        }
        if is_object_store(location) {
            let renewal = self.objects.hold(self.runtime()?, location, handle)?;
            held.insert(location.to_owned(), (Answer::awaited_for(Duration::ZERO), renewal));
            return Ok(());
        }
        let (client, access, lease) = (Arc::clone(&self.client), handle.access(), handle.lease);
        let answer = Answer::awaited_for(FIRST_ANSWER_TIME);
        let (server, shared, id) = (location.to_owned(), Arc::clone(&answer), handle.key.id);
        let renewal = self.runtime()?.spawn(async move {
            let (mut failing, mut was_taken) = (false, false);
            loop {
                let due = tokio::time::sleep(lease / Lease::RENEWALS);
                let call = Call::new(&server, access, Action::Renew(lease))?;
                let outcome = Arc::clone(&client).call_briefly(call).await;
                if let (Err(cause), false) = (&outcome, failing) {
                    log::warn!("cannot renew the lease of shuffle {id} at {server}: {cause}");
                }
                (failing, was_taken) = (outcome.is_err(), was_taken || outcome.is_ok());
                // If the secret was accepted before, a refusal means that another server has taken the port.
                // That is left for readers to find, as a fetch failure.
                let answer = if was_taken { Ok(()) } else { unless_refused(&server, &outcome) };
                *lock(&shared.latest) = Some(answer);
                shared.arrived.notify_all();
                due.await;
            }
        });
        held.insert(location.to_owned(), (answer, renewal));
        Ok(())
    }

    /// Fails if one of `locations` is a server with a lease from this driver, and it refuses the driver's
    /// secret.
    pub fn check_secret(&self, key: ShuffleKey, locations: &[String]) -> Result<()> {
        let renewals = lock(&self.renewals);
        let held = locations.iter().filter_map(|location| renewals.get(&key)?.get(location));
        let answers: Vec<_> = held.map(|(answer, _)| Arc::clone(answer)).collect();
        drop(renewals);
        answers.iter().try_for_each(|answer| answer.wait())
    }

    /// Asks every server that was held or is among `locations`, and this manager's own, to drop the
    /// shuffle. One that cannot be reached does so when the lease runs out.
    pub(super) fn release(&self, access: Access, locations: &[String]) -> Result<()> {
        let held = lock(&self.renewals).remove(&access.key).unwrap_or_default();
        let all = held.into_keys().chain(locations.iter().cloned());
        let servers: HashSet<_> = all.filter(|location| is_server(location)).collect();
        let ask = |server: String| {
            let call = Call::new(&server, access, Action::Drop)?;
            Ok((server, self.runtime()?.spawn(Arc::clone(&self.client).call_briefly(call))))
        };
        let mut taken = Ok(());
        for (server, reply) in servers.into_iter().map(ask).collect::<Result<Vec<_>>>()? {
            let outcome = reply.finish();
            taken = taken.and(unless_refused(&server, &outcome));
            if let Err(cause) = outcome {
                log::warn!("cannot drop shuffle {} at {server}: {cause}", access.key.id);
            }
        }
        self.server.as_ref().map_or(Ok(()), |server| server.drop_shuffle(access.key)).and(taken)
    }
}
