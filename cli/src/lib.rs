//! The `cutdeck` command. Each subcommand has a file, with its arguments and its `run`.

mod clean;
mod inspect;
mod metrics_config;
mod serve;
mod text;
mod verify;

use std::ffi::OsString;
use std::io;
use std::process::ExitCode;

use clap::Parser;

/// Tools for the cutdeck shuffle engine.
#[derive(Parser)]
#[command(name = "cutdeck", version)]
enum Command {
    Inspect(inspect::Args),
    Verify(verify::Args),
    Clean(clean::Args),
    MetricsConfig(metrics_config::Args),
    Serve(serve::Args),
}

/// Runs the command, whose name is the first of `arguments`, and returns its exit status.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let outcome = match Command::parse_from(arguments) {
        Command::Inspect(args) => inspect::run(&args),
        Command::Verify(args) => verify::run(&args),
        Command::Clean(args) => clean::run(&args),
        Command::MetricsConfig(args) => metrics_config::run(&args),
        Command::Serve(args) => serve::run(&args),
    };
    outcome.unwrap_or_else(|error| {
        // A reader that has seen enough, such as `head`, needs no message.
        let cause = error.downcast_ref::<io::Error>();
        if cause.is_none_or(|cause| cause.kind() != io::ErrorKind::BrokenPipe) {
            eprintln!("error: {error:#}");
        }
        ExitCode::FAILURE
    })
}
