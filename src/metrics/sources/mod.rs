//! The sources of a metrics system, and the names that their metrics get.

pub(crate) mod executor;
pub(super) mod process;
pub(super) mod shuffle;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::{Arc, LazyLock, Mutex};

use regex::{Captures, Regex};

use crate::lock::lock;
use crate::metrics::{Registry, Snapshot};
use crate::options::{APP_ID, EXECUTOR_ID, METRICS_NAMESPACE, Options};

/// Registries by source name. Clones share them.
#[derive(Clone)]
pub(super) struct Sources {
    /// `<namespace>.<executor id>`, or nothing.
    prefix: Arc<str>,
    registries: Arc<Mutex<BTreeMap<String, Registry>>>,
}

impl Sources {
    pub(super) fn new(instance: &str, options: &Options) -> Self {
        let namespace = options.text(METRICS_NAMESPACE).or(options.text(APP_ID));
        let executor = match instance {
            "driver" => options.text(EXECUTOR_ID).or(Some("driver")),
            "executor" => options.text(EXECUTOR_ID),
            _ => None,
        };
        let prefix = namespace.zip(executor).map_or_else(String::new, |(namespace, executor)| {
            dotted(&[&substitute(namespace, options), executor])
        });
        Self { prefix: prefix.into(), registries: Arc::default() }
    }

    /// Adds a source, unless its name is taken: that is logged.
    pub(super) fn add(&self, name: &str, registry: &Registry) -> bool {
        let added = match lock(&self.registries).entry(name.to_owned()) {
            Entry::Vacant(entry) => {
                entry.insert(registry.clone());
                true
            }
            Entry::Occupied(_) => false,
        };
        if !added {
            log::warn!("the metrics source {name:?} is already registered; the new one is ignored");
        }
        added
    }

    pub(super) fn remove(&self, name: &str) -> bool {
        let removed = lock(&self.registries).remove(name);
        removed.is_some()
    }

    pub(super) fn snapshot(&self) -> Snapshot {
        let registries = lock(&self.registries).clone();
        let mut readings = BTreeMap::new();
        for (source, registry) in &registries {
            for (metric, reading) in registry.read() {
                // Source `a` with `b.c` and source `a.b` with `c` meet here.
                match readings.entry(dotted(&[&self.prefix, source, &metric])) {
                    Entry::Vacant(entry) => drop(entry.insert(reading)),
                    Entry::Occupied(entry) => {
                        log::warn!(
                            "two sources have the metric {:?}; that of {source:?} is ignored",
                            entry.key()
                        );
                    }
                }
            }
        }
        Snapshot::new(readings.into_iter().collect())
    }
}

/// Joins the parts of a name that are not empty.
pub(super) fn dotted(parts: &[&str]) -> String {
    parts.iter().copied().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(".")
}

/// Expands `${spark.app.name}` and `${env:NAME}`. As in Spark, what is not set stays as written.
fn substitute(text: &str, options: &Options) -> String {
    static REFERENCE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\{(env:)?([^}]+)\}").expect("the pattern is valid"));
    let expand = |found: &Captures| {
        let value = match found.get(1) {
            Some(_) => std::env::var(&found[2]).ok(),
            None => options
                .pairs()
                .find(|&(key, _)| key == &found[2])
                .map(|(_, value)| value.to_owned()),
        };
        value.unwrap_or_else(|| found[0].to_owned())
    };
    REFERENCE.replace_all(text, expand).into_owned()
}
