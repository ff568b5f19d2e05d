//! `cutdeck verify`: every checksum under a directory.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail};
use cutdeck::inspect::MapOutput;
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use walkdir::WalkDir;

use crate::text::one_line;

/// Checks every map output under some directories. It names each damaged file and partition, and
/// then exits with status 1.
#[derive(clap::Args)]
pub struct Args {
    /// Directories to search, or the .data or .index files of single outputs.
    #[arg(required = true)]
    paths: Vec<PathBuf>,
}

struct Verifier {
    progress: ProgressBar,
    problems: u64,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}, {eta} left")?;
    let mut verifier = Verifier { progress: ProgressBar::new(0).with_style(style), problems: 0 };
    let outputs = verifier.find(&args.paths)?;
    if outputs.is_empty() && verifier.problems == 0 {
        bail!("found no map output: its files are named shuffle_*.index and shuffle_*.data");
    }
    let total = outputs.iter().map(|(_, size)| size).sum();
    verifier.progress.set_length(total);
    let (mut damaged, mut done) = (0, 0);
    for (index, size) in &outputs {
        let before = verifier.problems;
        verifier.check(index)?;
        damaged += u64::from(verifier.problems > before);
        done += size;
        verifier.progress.set_position(done);
    }
    verifier.progress.finish_and_clear();
    let (count, total) = (outputs.len(), HumanBytes(total));
    let plural = if count == 1 { "" } else { "s" };
    writeln!(io::stdout(), "checked {count} map output{plural}, {total}: {damaged} damaged")?;
    Ok(if verifier.problems == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Verifier {
    /// Each output's index, and the size of its data. Any of its files shows that there should be one.
    fn find(&mut self, roots: &[PathBuf]) -> Result<Vec<(PathBuf, u64)>> {
        let mut outputs = Vec::new();
        for entry in
            roots.iter().flat_map(|root| WalkDir::new(root).follow_links(true).sort_by_file_name())
        {
            match entry {
                Ok(entry) => {
                    let name = entry.file_name().to_string_lossy();
                    let (stem, end) = name.split_once('.').unwrap_or_default();
                    let is_part = ["index", "data"].contains(&end)
                        || end.strip_prefix("checksum.").is_some_and(|rest| !rest.contains('.'));
                    let index = if stem.starts_with("shuffle_") && is_part {
                        Some(entry.path().with_file_name(format!("{stem}.index")))
                    } else {
                        let named_data = entry.depth() == 0 && name.ends_with(".data");
                        named_data.then(|| entry.path().with_extension("index"))
                    };
                    if let Some(index) = index.filter(|_| entry.file_type().is_file()) {
                        let data = index.with_extension("data").metadata();
                        outputs.push((index, data.map_or(0, |data| data.len())));
                    }
                }
                Err(loop_) if loop_.loop_ancestor().is_some() => {}
                Err(error) => self.print_problem(format!("cannot search: {error}"))?,
            }
        }
        outputs.sort();
        outputs.dedup();
        Ok(outputs)
    }

    fn check(&mut self, index: &Path) -> Result<()> {
        if matches!(index.try_exists(), Ok(false)) {
            let why = "it was deleted, or its commit did not finish";
            return self.print_problem(format!("{}: the index is missing: {why}", index.display()));
        }
        let mut output = match MapOutput::open(index) {
            Ok(output) => output,
            Err(error) => return self.print_problem(error.to_string()),
        };
        for partition in 0..output.partitions() {
            match output.check(partition) {
                Ok(report) => self.progress.inc(report.bytes),
                Err(error) => self.print_problem(format!(
                    "{}: partition {partition}: {error}",
                    output.path().display()
                ))?,
            }
        }
        Ok(())
    }

    /// Prints one line, whatever a file's name holds.
    fn print_problem(&mut self, problem: String) -> Result<()> {
        self.problems += 1;
        let line = one_line(&problem);
        Ok(self.progress.suspend(|| writeln!(io::stdout(), "{line}"))?)
    }
}
