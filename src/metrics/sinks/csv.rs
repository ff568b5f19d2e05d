//! The Csv sink: a file for each metric, and a row in it for each report.

use std::collections::{HashMap, HashSet};
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::Sink;
use super::fields::Field::{self, *};
use super::fields::{PERCENTILES, figures, rate_unit};
use super::text::{one_line, plain, rounded};
use crate::error::{Error, Result};
use crate::metrics::config::Section;
use crate::metrics::{Reading, Snapshot, Value};

const ORDER: &[&[Field]] =
    &[&[Count, Max, Mean, Min, StdDev], PERCENTILES, &[MeanRate, M1, M5, M15]];
/// File systems take 255 bytes, and `.csv` needs four.
const MAX_STEM_BYTES: usize = 251;
const DIGEST_BYTES: usize = "-01234567".len();

struct Csv {
    section: Section,
    directory: PathBuf,
    /// The file of each metric in the last report.
    files: HashMap<String, String>,
}

pub(super) fn make(section: &Section) -> Result<Box<dyn Sink>> {
    let directory = match section.get("directory") {
        Some(_) => section.required("directory")?,
        None => "/tmp",
    };
    Ok(Box::new(Csv {
        section: section.clone(),
        directory: directory.into(),
        files: HashMap::new(),
    }))
}

impl Sink for Csv {
    fn start(&mut self) -> Result<()> {
        // Absolute, so that the files stay together if the host changes its directory.
        let made = std::fs::create_dir_all(&self.directory)
            .and_then(|()| std::path::absolute(&self.directory));
        self.directory = made.map_err(|cause| {
            self.section.error("directory", Error::io("create", &self.directory, cause))
        })?;
        Ok(())
    }

    fn report(&mut self, snapshot: &Snapshot) -> Result<()> {
        self.assign_files(snapshot);
        let mut outcome = Ok(());
        for (name, reading) in snapshot.readings() {
            let path = self.directory.join(&self.files[name]);
            let written = append(&path, &columns(reading, snapshot.unix_seconds()));
            outcome = outcome.and(written.map_err(|cause| Error::io("write", &path, cause)));
        }
        outcome
    }
}

impl Csv {
    /// Metrics keep their files for as long as they are reported, and are then forgotten.
    fn assign_files(&mut self, snapshot: &Snapshot) {
        let names = || snapshot.readings().iter().map(|(name, _)| name);
        self.files = names().filter_map(|name| self.files.remove_entry(name)).collect();
        let mut taken: HashSet<String> = self.files.values().cloned().collect();
        for name in names() {
            if !self.files.contains_key(name) {
                self.files.insert(name.clone(), claim_file(name, &mut taken));
            }
        }
    }
}

/// Spark's file name for a metric, with a digest if that is too long or is another metric's.
fn claim_file(name: &str, taken: &mut HashSet<String>) -> String {
    let stem =
        name.strip_prefix('/').unwrap_or(name).replace('/', ".").replace(char::is_control, "-");
    let file = format!("{stem}.csv");
    if stem.len() <= MAX_STEM_BYTES && taken.insert(file.clone()) {
        return file;
    }
    let kept = &stem[..stem.floor_char_boundary(MAX_STEM_BYTES - DIGEST_BYTES)];
    format!("{kept}-{:08x}.csv", twox_hash::XxHash64::oneshot(0, name.as_bytes()) as u32)
}

fn columns(reading: &Reading, time: u64) -> Vec<(&'static str, String)> {
    let mut columns = vec![("t", time.to_string())];
    match reading {
        Reading::Gauge(Value::Text(text)) => columns.push(("value", cell(text))),
        Reading::Gauge(value) => columns.push(("value", plain(value))),
        _ => columns.extend(
            figures(reading, ORDER).map(|(field, value)| (field.code(), rounded(&value, 6))),
        ),
    }
    columns.extend(rate_unit(reading).map(|unit| ("rate_unit", unit.to_owned())));
    if let Reading::Timer(..) = reading {
        columns.push(("duration_unit", "milliseconds".to_owned()));
    }
    columns
}

/// Text as one cell that a spreadsheet does not take for a formula.
fn cell(text: &str) -> String {
    let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    let text = format!("{guard}{}", one_line(text));
    if text.contains([',', '"']) { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
}

fn append(path: &Path, columns: &[(&str, String)]) -> io::Result<()> {
    // The default directory is open to all users, who must not redirect a write with a link or
    // hold it up with a pipe.
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    let mut file = OpenOptions::new().append(true).create(true).custom_flags(flags).open(path)?;
    let (header, row): (Vec<&str>, Vec<&str>) =
        columns.iter().map(|(title, cell)| (*title, cell.as_str())).unzip();
    let header = if file.metadata()?.len() == 0 { header.join(",") + "\n" } else { String::new() };
    file.write_all(format!("{header}{}\n", row.join(",")).as_bytes())
}
