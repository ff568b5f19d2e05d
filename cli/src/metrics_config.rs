//! `cutdeck metrics-config`: what a metrics file means for one instance.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use cutdeck::metrics::{Registry, Snapshot};
use cutdeck::{MetricsSystem, Options};

use crate::text::{one_line, setting};

const FILE_OPTION: &str = "spark.metrics.conf";

/// Print an instance's resolved metrics configuration, and report its mistakes.
///
/// The keys are sorted and have no instance prefix. Mistakes go to standard error. The exit status
/// is 1 if the metrics system would not start. No sink is opened.
#[derive(clap::Args)]
pub struct Args {
    /// A metrics.properties file
    file: String,
    /// The instance: driver, executor, master, worker, applications or the host's own
    #[arg(long, value_name = "NAME")]
    instance: String,
    /// An option to apply over the file, such as 'spark.metrics.conf.*.sink.csv.period=5'
    #[arg(long, value_name = "KEY=VALUE")]
    conf: Vec<String>,
    /// A sink or source class that the host defines
    #[arg(long, value_name = "CLASS")]
    host_class: Vec<String>,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let mut options = Options::new();
    for pair in &args.conf {
        let (key, value) = setting(pair)?;
        ensure!(key.trim() != FILE_OPTION, "{FILE_OPTION} is given by FILE, not by --conf");
        options.set(key, value)?;
    }
    options.set(FILE_OPTION, &args.file)?;
    let system = MetricsSystem::new(&args.instance, &options)?;
    for class in &args.host_class {
        system.define_sink(class, |_| Ok(Box::new(|_: &Snapshot| Ok(()))))?;
        system.define_source(class, |_| Ok(Registry::new()))?;
    }

    let mut out = io::stdout().lock();
    for (key, value) in system.configuration() {
        writeln!(out, "{}={}", one_line(&key), one_line(&value))?;
    }
    let findings = system.check()?;
    findings.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    findings.errors.iter().for_each(|error| eprintln!("error: {error}"));
    Ok(if findings.errors.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
