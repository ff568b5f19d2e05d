//! `cutdeck inspect`: what one map's output holds.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use cutdeck::inspect::{ColumnReport, MapOutput, PartitionReport};
use cutdeck::{Layout, Width};
use indicatif::{HumanBytes, HumanCount};
use serde_json::json;

use crate::text::one_line;

const BAR_CELLS: u64 = 30;

/// Shows a map output's partitions, skew and frames, and each column's encoding and size.
#[derive(clap::Args)]
pub struct Args {
    /// The output's .data or .index file.
    file: PathBuf,
    /// Print every figure and partition as JSON.
    #[arg(long)]
    json: bool,
    /// How many partitions to list. If there are more, the largest are listed.
    #[arg(long, value_name = "N", default_value_t = 20, conflicts_with = "json")]
    top: usize,
    /// For the bytes layout: the size of every key, 0 for none, or `variable`.
    #[arg(long, value_name = "WIDTH", value_parser = width, requires = "value_width")]
    key_width: Option<Width>,
    /// The same for values.
    #[arg(long, value_name = "WIDTH", value_parser = width, requires = "key_width")]
    value_width: Option<Width>,
}

fn width(text: &str) -> Result<Width> {
    if text.eq_ignore_ascii_case("variable") {
        return Ok(Width::Variable);
    }
    Ok(Width::Fixed(text.parse().context("it is a number of bytes, or `variable`")?))
}

struct Inspection {
    file: String,
    checksum: Option<&'static str>,
    partitions: Vec<PartitionReport>,
    columns: Vec<ColumnReport>,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let mut output = MapOutput::open(&args.file)?;
    let layout =
        args.key_width.zip(args.value_width).map(|(key, value)| Layout::Bytes { key, value });
    output.survey_columns(layout);
    let file = output.path().display().to_string();
    let doubt = if layout.is_some() { ", with these widths" } else { "" };
    let partitions = (0..output.partitions())
        .map(|id| {
            output.check(id).with_context(|| format!("cannot read partition {id} of {file}{doubt}"))
        })
        .collect::<Result<_>>()?;
    let inspection = Inspection {
        file,
        checksum: output.checksum_algorithm(),
        partitions,
        columns: output.into_columns(),
    };
    let mut out = io::BufWriter::new(io::stdout().lock());
    if args.json {
        writeln!(out, "{:#}", inspection.json())?;
    } else {
        inspection.print_summary(&mut out)?;
        inspection.print_partitions(&mut out, args.top)?;
        inspection.print_columns(&mut out)?;
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

fn bytes_of(column: &ColumnReport) -> u64 {
    column.encodings.iter().map(|(_, bytes)| bytes).sum()
}

fn ratio(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64
}

fn bar(value: u64, largest: u64) -> String {
    "█".repeat((value * BAR_CELLS).div_ceil(largest.max(1)) as usize)
}

impl Inspection {
    fn total(&self, figure: fn(&PartitionReport) -> u64) -> u64 {
        self.partitions.iter().map(figure).sum()
    }

    fn encrypted(&self) -> bool {
        self.partitions.iter().any(|partition| partition.encrypted)
    }

    /// The median and the largest size, and the largest over the mean.
    fn skew(&self) -> (u64, u64, f64) {
        let mut sizes: Vec<_> = self.partitions.iter().map(|partition| partition.bytes).collect();
        sizes.sort_unstable();
        let largest = sizes[sizes.len() - 1];
        (sizes[sizes.len() / 2], largest, ratio(largest, sizes.iter().sum()) * sizes.len() as f64)
    }

    fn json(&self) -> serde_json::Value {
        let (median, largest, skew) = self.skew();
        let partitions = self.partitions.iter().enumerate().map(|(id, each)| {
            json!({"partition": id, "bytes": each.bytes, "records": each.records, "frames": each.frames})
        });
        let columns = self.columns.iter().map(|column| {
            let encodings = serde_json::Value::from_iter(column.encodings.iter().copied());
            json!({"name": column.name, "bytes": bytes_of(column), "encodings": encodings})
        });
        json!({
            "file": self.file,
            "bytes": self.total(|each| each.bytes),
            "decoded_bytes": self.total(|each| each.decoded_bytes),
            "records": self.total(|each| each.records),
            "frames": self.total(|each| each.frames),
            "checksum": self.checksum,
            "encrypted": self.encrypted(),
            "skew": {"median_bytes": median, "largest_bytes": largest, "largest_over_mean": skew},
            "partitions": partitions.collect::<Vec<_>>(),
            "columns": columns.collect::<Vec<_>>(),
        })
    }

    fn print_summary(&self, out: &mut impl Write) -> io::Result<()> {
        let (bytes, decoded) =
            (self.total(|each| each.bytes), self.total(|each| each.decoded_bytes));
        let (records, frames) = (self.total(|each| each.records), self.total(|each| each.frames));
        let (empty, (median, largest, skew)) =
            (self.total(|each| (each.bytes == 0).into()), self.skew());
        writeln!(out, "File        {}", one_line(&self.file))?;
        writeln!(out, "Records     {} in {} frames", HumanCount(records), HumanCount(frames))?;
        let share = 100.0 * ratio(bytes, decoded);
        writeln!(
            out,
            "Size        {}, {share:.0}% of {} decoded",
            HumanBytes(bytes),
            HumanBytes(decoded)
        )?;
        writeln!(out, "Partitions  {}, of which {empty} empty", self.partitions.len())?;
        let (median, largest) = (HumanBytes(median), HumanBytes(largest));
        writeln!(out, "Skew        largest {largest}, {skew:.2}x the mean; median {median}")?;
        let checksums = self.checksum.map_or(String::new(), |name| format!(" and {name}"));
        writeln!(out, "Checksums   frames{checksums} match")
    }

    fn print_partitions(&self, out: &mut impl Write, top: usize) -> io::Result<()> {
        let mut listed: Vec<_> = self.partitions.iter().enumerate().collect();
        if listed.len() > top {
            listed.sort_by_key(|(_, partition)| std::cmp::Reverse(partition.bytes));
        }
        let largest = self.skew().1;
        writeln!(out, "\n{:>9}  {:>13}  {:>7}  {:>11}", "Partition", "Records", "Frames", "Size")?;
        for (id, PartitionReport { bytes, records, frames, .. }) in listed.iter().take(top) {
            let (records, size) =
                (HumanCount(*records).to_string(), HumanBytes(*bytes).to_string());
            let line = format!(
                "{id:>9}  {records:>13}  {frames:>7}  {size:>11}  {}",
                bar(*bytes, largest)
            );
            writeln!(out, "{}", line.trim_end())?;
        }
        if listed.len() > top {
            writeln!(out, "and {} more, none of them larger", listed.len() - top)?;
        }
        Ok(())
    }

    fn print_columns(&self, out: &mut impl Write) -> io::Result<()> {
        if self.encrypted() {
            return writeln!(out, "\nThe columns are encrypted.");
        }
        let largest = self.columns.iter().map(bytes_of).max().unwrap_or(0);
        let (records, cells) = (self.total(|each| each.records), BAR_CELLS as usize);
        writeln!(
            out,
            "\n{:<17}  {:>11}  {:>12}  {:cells$}  Encoding",
            "Column", "Size", "Bytes/record", ""
        )?;
        for column in &self.columns {
            let bytes = bytes_of(column);
            let share = |(name, part): &(&str, u64)| match column.encodings.len() {
                1 => (*name).to_owned(),
                _ => format!("{name} {:.0}%", 100.0 * ratio(*part, bytes)),
            };
            let encodings: Vec<_> = column.encodings.iter().take(3).map(share).collect();
            let (name, size, each) =
                (&column.name, HumanBytes(bytes).to_string(), ratio(bytes, records));
            writeln!(
                out,
                "{name:<17}  {size:>11}  {each:>12.2}  {:cells$}  {}",
                bar(bytes, largest),
                encodings.join(", ")
            )?;
        }
        Ok(())
    }
}
