//! `cutdeck serve`: a block server on its own, so that output outlives the process that wrote it.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use cutdeck::{Manager, MetricsSystem, Options};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::text::setting;

/// Serve the map outputs in some directories, and merge pushed blocks.
///
/// Prints the server's URL once it listens, and runs until SIGTERM or SIGINT. Log lines go to
/// standard error, filtered by CUTDECK_LOG. Its metrics instance is shuffleService.
#[derive(clap::Args)]
pub struct Args {
    /// A directory that writers have in spark.local.dir; repeat it for each
    #[arg(long, value_name = "DIR", required = true)]
    dir: Vec<String>,
    /// HOST:PORT, or a port on loopback; any address but loopback needs a secret
    #[arg(long, value_name = "ADDRESS")]
    listen: String,
    /// A file that holds the secret with which requests must be signed
    #[arg(long, value_name = "FILE")]
    secret_file: Option<String>,
    /// Any other option, such as spark.cutdeck.tls.certChain=server.pem
    #[arg(long, value_name = "KEY=VALUE")]
    conf: Vec<String>,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    env_logger::init_from_env(env_logger::Env::new().filter_or("CUTDECK_LOG", "info"));
    let mut options = Options::new();
    // Writers are told this server's URL beforehand, so another port would not do.
    options.set("spark.port.maxRetries", "0")?;
    for pair in &args.conf {
        let (key, value) = setting(pair)?;
        if ["spark.local.dir", "spark.cutdeck.server.address"].contains(&key.trim()) {
            anyhow::bail!("{key} is given by --dir or --listen, not by --conf");
        }
        options.set(key, value)?;
    }
    options.set("spark.local.dir", &args.dir.join(","))?;
    options.set("spark.cutdeck.server.address", &args.listen)?;
    if let Some(file) = &args.secret_file {
        options.set("spark.authenticate.secret.file", file)?;
    }

    // The default number of connections follows this limit.
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit })?;
    let mut signals = Signals::new([SIGTERM, SIGINT])?;
    let metrics = MetricsSystem::new("shuffleService", &options)?;
    let manager = Manager::new(&options)?;
    manager.report_to(&metrics)?;
    metrics.start()?;
    writeln!(io::stdout(), "{}", manager.server_url().context("the server did not start")?)?;
    signals.forever().next();
    drop(manager);
    metrics.stop()?;
    Ok(ExitCode::SUCCESS)
}
