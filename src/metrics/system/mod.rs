//! The metrics system of one instance. It is new, then running, then stopped for good.

mod plan;
mod poller;

pub use plan::Findings;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex, MutexGuard, Once};
use std::time::Duration;

use crate::error::{Error, Result};
use crate::lock::lock;
use crate::memory::Budget;
use crate::metrics::config::{self, Config, Section};
#[cfg(feature = "net")]
use crate::metrics::sinks::servlets::Endpoint;
use crate::metrics::sinks::{Sink, slf4j};
use crate::metrics::sources::executor::ExecutorSource;
use crate::metrics::sources::{Sources, process, shuffle};
use crate::metrics::task::Totals;
use crate::metrics::{Registry, Snapshot, check_name};
use crate::options::Options;
use crate::thread::{self, Process};
use plan::{Classes, Plan};
use poller::{Poller, WatchedSink};

const LONGEST_PERIOD: Duration = Duration::from_secs(u32::MAX as u64);

/// The sources and sinks of one instance, such as `driver` or `executor`, set up by Spark's
/// metrics configuration. Every method is safe from any thread. Dropping it stops it.
pub struct MetricsSystem {
    config: Config,
    options: BTreeMap<String, String>,
    #[cfg(feature = "net")]
    endpoint: Endpoint,
    sources: Sources,
    /// The `sinks` source.
    health: Registry,
    executor: Arc<ExecutorSource>,
    executor_shown: Once,
    state: Mutex<State>,
    /// Held through `start` and `stop`, so that neither returns while the other is half done.
    transition: Mutex<()>,
    process: Process,
}

enum State {
    New(Classes),
    Running(Running),
    Stopped,
}

#[derive(Default)]
struct Running {
    pollers: Vec<Poller>,
    #[cfg(feature = "net")]
    server: Option<crate::http::Server>,
}

impl Drop for Running {
    fn drop(&mut self) {
        // Every sink is told before any is awaited, so their last reports run side by side.
        let threads: Vec<_> = self.pollers.drain(..).map(Poller::stop).collect();
        drop(threads);
    }
}

impl MetricsSystem {
    /// Reads the configuration of `instance`. Nothing runs until [`start`](Self::start).
    ///
    /// # Errors
    /// If the instance's name is not valid, or the configuration cannot be read.
    pub fn new(instance: &str, options: &Options) -> Result<Self> {
        if !config::is_instance(instance) {
            return Err(Error::argument(format_args!(
                "{instance:?} is not an instance name: use letters, digits, '-' and '_'"
            )));
        }
        #[cfg(not(feature = "net"))]
        options.refuse_without("net", crate::options::SERVLET_SETTINGS)?;
        let sources = Sources::new(instance, options);
        let health = Registry::new();
        sources.add("process", &process::registry());
        sources.add("sinks", &health);
        let system = Self {
            config: Config::resolve(instance, options)?,
            options: options.of_metrics(),
            #[cfg(feature = "net")]
            endpoint: Endpoint::new(options)?,
            sources,
            health,
            executor: ExecutorSource::new(options),
            executor_shown: Once::new(),
            state: Mutex::new(State::New(Classes::default())),
            transition: Mutex::default(),
            process: Process::current(),
        };
        if instance == "executor" {
            system.executor();
        }
        Ok(system)
    }

    /// Where the host reports its tasks. An instance other than `executor` gets the `executor`
    /// source at the first call, as a driver does that runs tasks itself.
    pub fn executor(&self) -> &ExecutorSource {
        self.executor_shown.call_once(|| {
            self.sources.add("executor", &self.executor.registry());
        });
        &self.executor
    }

    /// Feeds the `executor` source from a manager, and adds the `shuffle` source.
    pub(crate) fn follow(&self, totals: &Arc<Totals>, budget: &Arc<Budget>) -> Result<()> {
        self.executor().follow(totals)?;
        self.sources.add("shuffle", &shuffle::registry(totals, budget));
        Ok(())
    }

    /// Whether it was made with this metrics option.
    pub(crate) fn honours(&self, key: &str, value: &str) -> bool {
        self.options.get(key).is_some_and(|own| own == value)
    }

    /// The keys that apply to this instance, without its prefix, and their values.
    pub fn configuration(&self) -> BTreeMap<String, String> {
        self.config.entries()
    }

    /// Lets the configuration pick a sink of the host's by `class`. At the start, `make` runs for
    /// each sink of that class. A class of Spark's can be replaced in this way.
    ///
    /// # Errors
    /// [`InvalidState`](crate::ErrorKind::InvalidState) once the system has started.
    pub fn define_sink(
        &self,
        class: &str,
        make: impl Fn(&Section) -> Result<Box<dyn Sink>> + Send + Sync + 'static,
    ) -> Result<()> {
        self.define(class, |classes| classes.sinks.insert(class.to_owned(), Arc::new(make)))
    }

    /// Lets the configuration pick a source of the host's by `class`. At the start, `make` runs for
    /// each source of that class, which takes the name that it has in the configuration.
    ///
    /// # Errors
    /// [`InvalidState`](crate::ErrorKind::InvalidState) once the system has started.
    pub fn define_source(
        &self,
        class: &str,
        make: impl Fn(&Section) -> Result<Registry> + Send + Sync + 'static,
    ) -> Result<()> {
        self.define(class, |classes| classes.sources.insert(class.to_owned(), Arc::new(make)))
    }

    fn define<T>(&self, class: &str, insert: impl FnOnce(&mut Classes) -> Option<T>) -> Result<()> {
        check_name("class", class)?;
        let replaced = match &mut *self.state()? {
            State::New(classes) => insert(classes),
            _ => return Err(Error::state("define classes before starting the metrics system")),
        };
        // Dropping a host's factory may call back, so it waits until the lock is released.
        drop(replaced);
        Ok(())
    }

    /// Adds a source, at any time. If the name is taken, that is logged and the result is `false`.
    ///
    /// # Errors
    /// If the name is empty or too long.
    pub fn register_source(&self, name: &str, registry: &Registry) -> Result<bool> {
        check_name("source", name)?;
        Ok(self.sources.add(name, registry))
    }

    /// Removes a source from later reports, and says whether it was there.
    pub fn remove_source(&self, name: &str) -> bool {
        self.sources.remove(name)
    }

    /// The mistakes in the configuration, found without opening a file or a socket.
    ///
    /// # Errors
    /// [`InvalidState`](crate::ErrorKind::InvalidState) in a forked child. Mistakes in the configuration are
    /// findings, not errors.
    pub fn check(&self) -> Result<Findings> {
        Ok(self.plan()?.findings)
    }

    /// Starts the configured sources and sinks, and returns the warnings, which are also logged.
    /// After an error nothing runs, and the system can be started again.
    ///
    /// # Errors
    /// If the configuration has a mistake, a sink cannot be opened, or the system was started before.
    pub fn start(&self) -> Result<Vec<String>> {
        let _transition = self.begin_transition()?;
        let plan = self.plan()?;
        let Findings { errors, mut warnings } = plan.findings;
        if let Some(first) = errors.first() {
            let all: Vec<String> = errors.iter().map(Error::to_string).collect();
            return Err(Error::new(first.kind(), all.join("\n")));
        }

        let mut sinks = Vec::new();
        for planned in &plan.sinks {
            let section = &planned.section;
            warnings.extend(slf4j::warning(section));
            let sink = (planned.make)(section)?;
            sinks.push(WatchedSink::open(section.name(), sink, planned.period, &self.health)?);
        }
        let mut running = Running::default();
        #[cfg(feature = "net")]
        {
            running.server = self.endpoint.serve(plan.servlets, &self.sources, &mut warnings)?;
        }
        for (section, make) in &plan.sources {
            if let Err(cause) =
                make(section).and_then(|made| self.register_source(section.name(), &made))
            {
                warnings.push(section.describe("class", format_args!("skipped: {cause}")));
            }
        }
        for sink in sinks {
            running.pollers.push(sink.spawn(self.sources.clone())?);
        }
        self.enter(State::Running(running))?;
        warnings.iter().for_each(|warning| log::warn!("{warning}"));
        Ok(warnings)
    }

    /// Adds a sink that the configuration does not name to a running system.
    ///
    /// # Errors
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) for a period under a second, and
    /// [`InvalidState`](crate::ErrorKind::InvalidState) unless the system runs.
    pub fn add_sink(&self, name: &str, period: Duration, sink: Box<dyn Sink>) -> Result<()> {
        check_name("sink", name)?;
        if !(Duration::from_secs(1)..=LONGEST_PERIOD).contains(&period) {
            return Err(Error::argument(format_args!(
                "a sink's period is from 1 second to 136 years, not {period:?}"
            )));
        }
        let _transition = self.begin_transition()?;
        self.while_running(|_| ())?;
        let poller =
            WatchedSink::open(name, sink, period, &self.health)?.spawn(self.sources.clone())?;
        self.while_running(|running| running.pollers.push(poller))
    }

    /// Has every sink report now, waits for all of them, and returns the first failure.
    ///
    /// # Errors
    /// A sink's error, or [`InvalidState`](crate::ErrorKind::InvalidState) unless the system runs.
    pub fn report(&self) -> Result<()> {
        refuse_inside_callback()?;
        let (outcome, outcomes) = channel();
        self.while_running(move |running| {
            running.pollers.iter().for_each(|poller| poller.ask(outcome.clone()));
        })?;
        outcomes.iter().collect::<Vec<_>>().into_iter().collect()
    }

    /// Reads every metric now, in any state.
    pub fn snapshot(&self) -> Snapshot {
        self.sources.snapshot()
    }

    /// Where the servlets listen, if they do.
    pub fn address(&self) -> Option<SocketAddr> {
        #[cfg(feature = "net")]
        return self.while_running(|running| Some(running.server.as_ref()?.address())).ok()?;
        #[cfg(not(feature = "net"))]
        None
    }

    /// Makes a last report to every sink, closes them and joins the threads. A second call does nothing.
    ///
    /// # Errors
    /// [`InvalidState`](crate::ErrorKind::InvalidState) if a sink, source or gauge calls it, or a forked child.
    pub fn stop(&self) -> Result<()> {
        let _transition = self.begin_transition()?;
        self.enter(State::Stopped)
    }

    fn plan(&self) -> Result<Plan> {
        let classes = match &*self.state()? {
            State::New(classes) => classes.clone(),
            _ => return Err(Error::state("the metrics system was already started or stopped")),
        };
        Ok(Plan::new(&self.config, &classes))
    }

    fn while_running<T>(&self, work: impl FnOnce(&mut Running) -> T) -> Result<T> {
        match &mut *self.state()? {
            State::Running(running) => Ok(work(running)),
            _ => Err(Error::state("the metrics system is not running")),
        }
    }

    fn enter(&self, next: State) -> Result<()> {
        let previous = std::mem::replace(&mut *self.state()?, next);
        drop(previous);
        Ok(())
    }

    fn begin_transition(&self) -> Result<Transition<'_>> {
        refuse_inside_callback()?;
        self.refuse_after_fork()?;
        IN_TRANSITION.set(true);
        Ok(Transition { _turn: lock(&self.transition) })
    }

    fn state(&self) -> Result<MutexGuard<'_, State>> {
        self.refuse_after_fork()?;
        Ok(lock(&self.state))
    }

    fn refuse_after_fork(&self) -> Result<()> {
        if !self.process.is_ancestor() {
            return Ok(());
        }
        Err(Error::state("this metrics system belongs to the process that was forked"))
    }
}

impl Drop for MetricsSystem {
    fn drop(&mut self) {
        // A forked child shares the parent's sockets, and waking them would disturb the parent.
        if self.refuse_after_fork().is_err() {
            std::mem::forget(std::mem::replace(&mut self.state, Mutex::new(State::Stopped)));
        }
    }
}

thread_local! {
    static IN_TRANSITION: Cell<bool> = const { Cell::new(false) };
}

/// This thread's turn to start or stop a system, during which it runs the host's factories.
struct Transition<'a> {
    _turn: MutexGuard<'a, ()>,
}

impl Drop for Transition<'_> {
    fn drop(&mut self) {
        IN_TRANSITION.set(false);
    }
}

/// Fails inside a sink, source or gauge, where the call would wait for the callback that made it.
fn refuse_inside_callback() -> Result<()> {
    if thread::is_ours() || IN_TRANSITION.get() {
        return Err(Error::state(
            "a sink, source or gauge cannot start, stop, add a sink or ask for a report",
        ));
    }
    Ok(())
}
