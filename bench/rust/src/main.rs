//! Times the cutdeck crate on the runner's requests (see ../README.md), on one thread.

mod input;

use std::cmp::Ordering;
use std::sync::Arc;
use std::time::Instant;

use crc_fast::{CrcAlgorithm, checksum};
use cutdeck::{
    ALL_MAPS, Aggregator, Combiner, Comparator, Dependency, Handle, KeyField, KeyOrdering, KeyType,
    Layout, Manager, Next, Number, Options, Partitioner, TaskOptions, Width,
};
use input::{Request, Table};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn last_word(bytes: &[u8]) -> u64 {
    u64::from_le_bytes(*bytes.last_chunk().expect("values have at least eight bytes"))
}

struct Host;

impl Comparator for Host {
    fn compare(&self, left: &[u8], right: &[u8]) -> cutdeck::Result<Ordering> {
        Ok(left.cmp(right))
    }
}

impl Combiner for Host {
    fn create(&self, value: &[u8], out: &mut Vec<u8>) -> cutdeck::Result<()> {
        out.extend(value);
        Ok(())
    }

    fn merge_value(&self, combined: &[u8], value: &[u8], out: &mut Vec<u8>) -> cutdeck::Result<()> {
        out.extend((last_word(combined) + last_word(value)).to_le_bytes());
        Ok(())
    }

    fn merge_combined(&self, left: &[u8], right: &[u8], out: &mut Vec<u8>) -> cutdeck::Result<()> {
        self.merge_value(left, right, out)
    }
}

fn describe(load: &Request, table: &Table) -> Result<(Dependency, TaskOptions)> {
    let (partitions, key) = (load.number("partitions"), load.width("key"));
    let layout = match key {
        Width::Fixed(0) => Layout::Rows { fields: load.number("fields") as u32 },
        _ => Layout::Bytes { key, value: load.width("value") },
    };
    let (mut shuffle, mut task) =
        (Dependency::new(partitions as u32, layout), TaskOptions::default());
    shuffle.relocatable = load.number("relocatable") == 1;
    match (load.0["operation"], load.number("callbacks") == 1) {
        ("sort", false) => shuffle.ordering = Some(KeyOrdering::Fields),
        ("sort", true) => {
            shuffle.ordering = Some(KeyOrdering::Host);
            task.callbacks.comparator = Some(Arc::new(Host));
        }
        ("count", _) => shuffle.aggregator = Some(Aggregator::Count),
        ("sum", false) => shuffle.aggregator = Some(Aggregator::Sum(Number::Int64)),
        ("sum", true) => {
            shuffle.aggregator = Some(Aggregator::Host);
            task.callbacks.combiner = Some(Arc::new(Host));
        }
        _ => {}
    }
    shuffle.map_side_combine = shuffle.aggregator.is_some();
    if key == Width::Fixed(0) && matches!(load.0["partitioner"], "hash" | "range") {
        shuffle.key = vec![KeyField::new(0, KeyType::Int64)];
    }
    match load.0["partitioner"] {
        "hash" => shuffle.partitioner = Partitioner::Hash,
        "round-robin" => shuffle.partitioner = Partitioner::RoundRobin,
        "range" => shuffle.sample_ranges(table.batch(0..partitions - 1), &task.callbacks)?,
        _ => {}
    }
    Ok((shuffle, task))
}

/// What one reduce task saw.
#[derive(Default)]
struct Tally {
    records: u64,
    sum: u64,
    digest: u64,
    descents: u64,
}

struct Job {
    table: Table,
    manager: Manager,
    dependency: Dependency,
    task: TaskOptions,
    maps: usize,
    batch: usize,
    repeat: usize,
}

impl Job {
    fn load(load: &Request) -> Result<Self> {
        if load.number("threads") != 1 {
            return Err("this harness has one thread".into());
        }
        let mut options = Options::new();
        options.set("spark.local.dir", load.0["directory"])?;
        for (key, value) in load.0.iter().filter(|(key, _)| key.starts_with("spark.")) {
            options.set(key, value)?;
        }
        let table = Table::load(load)?;
        let (dependency, task) = describe(load, &table)?;
        let [maps, batch, repeat] = ["maps", "batch", "repeat"].map(|key| load.number(key));
        Ok(Self { table, manager: Manager::new(&options)?, dependency, task, maps, batch, repeat })
    }

    fn map(&self, handle: &Handle, map: usize) -> Result<u64> {
        let mut writer = self.manager.get_writer(handle, map as u32, map as u64, &self.task)?;
        let [start, end] = [map, map + 1].map(|map| self.table.partitions.len() * map / self.maps);
        let given = self.dependency.partitioner == Partitioner::Given;
        for first in (start..end).step_by(self.batch) {
            let records = first..end.min(first + self.batch);
            let partitions = given.then(|| &self.table.partitions[records.clone()]);
            writer.write(self.table.batch(records), partitions)?;
        }
        let status = writer.commit()?;
        let bytes = status.bytes();
        self.manager.commit_map_status(status)?;
        Ok(bytes)
    }

    fn reduce(&self, handle: &Handle, partition: u32, checking: bool) -> Result<Tally> {
        let partitions = partition..partition + 1;
        let mut reader = self.manager.open_reader(handle, 0..ALL_MAPS, partitions, &self.task)?;
        let (mut seen, mut last_key) = (Tally::default(), Vec::new());
        while let Next::Records(batch) = reader.next_batch()? {
            for (key, value) in batch.iter() {
                seen.records += 1;
                seen.sum = seen.sum.wrapping_add(last_word(value));
                if checking {
                    seen.digest += checksum(CrcAlgorithm::Crc32IsoHdlc, &[key, value].concat());
                    seen.descents += u64::from(*last_key > *key);
                    key.clone_into(&mut last_key);
                }
            }
        }
        Ok(seen)
    }

    fn shuffle(&self, checking: bool) -> Result<String> {
        let (mut seconds, mut writing, mut bytes, mut tallies) = (0.0, 0.0, 0, Vec::new());
        for _ in 0..self.repeat {
            let start = Instant::now();
            let handle =
                self.manager.register_shuffle(0, self.maps as u32, self.dependency.clone())?;
            bytes = (0..self.maps).map(|map| self.map(&handle, map)).sum::<Result<u64>>()?;
            writing += start.elapsed().as_secs_f64() / self.repeat as f64;
            tallies = (0..self.dependency.partitions)
                .map(|partition| self.reduce(&handle, partition, checking))
                .collect::<Result<_>>()?;
            seconds += start.elapsed().as_secs_f64() / self.repeat as f64;
            self.manager.unregister_shuffle(&handle)?;
        }
        let list = |field: fn(&Tally) -> u64| {
            tallies.iter().map(|seen| field(seen).to_string()).collect::<Vec<_>>().join(",")
        };
        Ok(format!(
            "seconds={seconds}\twrite={writing}\tbytes={bytes}\tcounts={}\tdigests={}\tsum={}\tdescents={}",
            list(|seen| seen.records),
            list(|seen| seen.digest),
            tallies.iter().fold(0u64, |sum, seen| sum.wrapping_add(seen.sum)),
            tallies.iter().map(|seen| seen.descents).sum::<u64>(),
        ))
    }
}

fn main() -> Result<()> {
    let mut job: Option<Job> = None;
    for line in std::io::stdin().lines() {
        let line = line?;
        let mut words = line.split('\t');
        match (words.next(), &job) {
            (Some("load"), None) => {
                let load = Request(words.filter_map(|word| word.split_once('=')).collect());
                println!("input={}", job.insert(Job::load(&load)?).table.bytes());
            }
            (Some(verb @ ("check" | "run")), Some(job)) => {
                println!("{}", job.shuffle(verb == "check")?)
            }
            _ => return Err(format!("cannot `{line}` now").into()),
        }
    }
    Ok(())
}
