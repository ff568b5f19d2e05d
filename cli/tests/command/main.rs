//! The `cutdeck` command, run as an operator would.

mod clean;
mod metrics_config;
mod namespaces;
mod outputs;
mod serve;
#[path = "../../../tests/net/support.rs"]
mod support;

const CUTDECK: &str = env!("CARGO_BIN_EXE_cutdeck");
