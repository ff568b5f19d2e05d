//! The metrics system through the Rust API. `../metrics_peers` compares its formats with Spark's.

mod life_cycle;
#[cfg(feature = "net")]
mod servlets;
mod shuffles;
mod sinks;

use cutdeck::metrics::{Registry, Value};
use cutdeck::{MetricsSystem, Options};

const SPARK: &str = "org.apache.spark.metrics.sink";

fn options(pairs: &[(&str, &str)]) -> Options {
    let mut options = Options::new();
    for (key, value) in pairs {
        let inline = if key.starts_with("spark.") { "" } else { "spark.metrics.conf." };
        options.set(&format!("{inline}{key}"), value).unwrap();
    }
    options
}

/// An executor's system whose only source is the registry, as `app`.
fn system(pairs: &[(&str, &str)]) -> (MetricsSystem, Registry) {
    let system = MetricsSystem::new("executor", &options(pairs)).unwrap();
    let registry = Registry::new();
    assert!(["executor", "process", "sinks"].iter().all(|name| system.remove_source(name)));
    assert!(system.register_source("app", &registry).unwrap());
    (system, registry)
}

fn constant(registry: &Registry, name: &str, value: Value) {
    registry.gauge(name, move || Some(value.clone())).unwrap();
}

fn names(system: &MetricsSystem) -> Vec<String> {
    system.snapshot().readings().iter().map(|(name, _)| name.clone()).collect()
}
