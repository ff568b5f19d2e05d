//! The StatsD sink: a datagram for each value.

use std::collections::{HashMap, HashSet};

use super::Sink;
use super::fields::Field;
use super::remote::{Remote, numbers};
use super::text::rounded;
use crate::error::Result;
use crate::metrics::config::Section;
use crate::metrics::sources::dotted;
use crate::metrics::{Reading, Snapshot};

/// The separators of StatsD's lines, and of the tags that some servers add.
const RESERVED: &[char] = &[':', '|', '@', '#', ',', ';'];

struct Statsd {
    remote: Remote,
    /// Each counter's total as far as it was sent. A StatsD server adds up what it gets, so only
    /// the change since then may go out.
    sent: HashMap<String, i64>,
}

pub(super) fn make(section: &Section) -> Result<Box<dyn Sink>> {
    let host = section.get("host").unwrap_or("127.0.0.1");
    let remote = Remote::new(section, host, section.get("port").unwrap_or("8125"))?;
    Ok(Box::new(Statsd { remote, sent: HashMap::new() }))
}

impl Sink for Statsd {
    fn report(&mut self, snapshot: &Snapshot) -> Result<()> {
        let Self { remote, sent } = self;
        let readings: Vec<_> = remote.select(snapshot, RESERVED).collect();
        let names: HashSet<_> = readings.iter().map(|(name, _)| name).collect();
        sent.retain(|name, _| names.contains(name));
        let socket = remote.datagrams()?;
        let send = |text: String| remote.send(&socket, &text);
        // Counters whose names are the same on the wire are one counter to the server.
        let mut totals = HashMap::new();
        readings.into_iter().try_for_each(|(name, reading)| {
            if let Reading::Counter(count) = reading {
                let total: &mut i64 = totals.entry(name.clone()).or_default();
                *total = total.wrapping_add(*count);
                send(format!(
                    "{name}:{}|c",
                    total.wrapping_sub(sent.get(&name).copied().unwrap_or(0))
                ))?;
                sent.insert(name, *total);
                return Ok(());
            }
            numbers(reading).into_iter().try_for_each(|(field, value)| {
                let path = dotted(&[&name, field.map_or("", Field::code)]);
                let value = rounded(&value, 2);
                send(match field {
                    // A signed gauge value is a change to StatsD, so it has to start from zero.
                    None | Some(Field::Count) if value.starts_with('-') => {
                        format!("{path}:0|g\n{path}:{value}|g")
                    }
                    None | Some(Field::Count) => format!("{path}:{value}|g"),
                    Some(_) => format!("{path}:{value}|ms"),
                })
            })
        })
    }
}
