//! `cutdeck clean`: removes abandoned shuffles.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use cutdeck::clean::{State, StoredShuffle};
use indicatif::HumanBytes;

use crate::text::one_line;

/// Removes the shuffles whose lease has run out, and the old ones that cutdeck 1.0 left.
///
/// It never removes a shuffle whose lease is running, one that its host keeps, or any other file.
#[derive(clap::Args)]
pub struct Args {
    /// The directories of spark.local.dir, all at once [default: the temporary directory]
    #[arg(value_name = "DIR")]
    dirs: Vec<PathBuf>,
    /// Say what would be removed, and remove nothing
    #[arg(long, short = 'n')]
    dry_run: bool,
    /// Remove what 1.0 wrote once it has gone unwritten this long, such as 12h; 0s if no 1.0 job runs
    #[arg(long, value_name = "TIME", default_value = "1d", value_parser = humantime::parse_duration)]
    older_than: Duration,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let dirs = if args.dirs.is_empty() { &[std::env::temp_dir()][..] } else { &args.dirs };
    let verb = if args.dry_run { "would remove" } else { "removed" };
    let (mut out, mut count, mut total, mut failed) = (io::stdout(), 0, 0, false);
    for shuffle in StoredShuffle::find(dirs)? {
        let outcome = shuffle.examine(args.older_than).and_then(|(state, bytes)| {
            if state == State::Abandoned && !args.dry_run {
                shuffle.remove()?;
            }
            Ok((state, bytes))
        });
        let paths = shuffle.paths().map(|path| path.display().to_string());
        let paths = paths.collect::<Vec<_>>().join(" and ");
        let line = match outcome {
            Ok((State::Abandoned, bytes)) => {
                (count, total) = (count + 1, total + bytes);
                format!("{verb} {paths}, {}", HumanBytes(bytes))
            }
            Ok((state, bytes)) => format!("left {paths}, {}: {}", HumanBytes(bytes), why(state)),
            Err(error) => {
                failed = true;
                error.to_string()
            }
        };
        writeln!(out, "{}", one_line(&line))?;
    }
    let plural = if count == 1 { "" } else { "s" };
    writeln!(out, "{verb} {count} shuffle{plural}, {}", HumanBytes(total))?;
    Ok(if failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn why(state: State) -> &'static str {
    match state {
        State::Recent => "it has no lease, and is not past --older-than",
        State::Kept => "its host keeps it",
        _ => "its lease is running",
    }
}
