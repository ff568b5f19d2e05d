//! The Graphite sink: plain-text lines, over a TCP connection for each report or as datagrams.

use super::Sink;
use super::fields::Field;
use super::remote::{Remote, numbers};
use super::text::rounded;
use crate::error::Result;
use crate::metrics::Snapshot;
use crate::metrics::config::Section;
use crate::metrics::sources::dotted;

/// In Graphite a semicolon starts a tag.
const RESERVED: &[char] = &[';'];

pub(super) fn make(section: &Section) -> Result<Box<dyn Sink>> {
    let remote = Remote::new(section, section.required("host")?, section.required("port")?)?;
    let udp = section.choice("protocol", &[("tcp", false), ("udp", true)])?;
    Ok(Box::new(move |snapshot: &Snapshot| {
        let lines = lines(&remote, snapshot);
        if !udp {
            return remote.stream(&lines.concat());
        }
        let socket = remote.datagrams()?;
        lines.iter().try_for_each(|line| remote.send(&socket, line))
    }))
}

fn lines(remote: &Remote, snapshot: &Snapshot) -> Vec<String> {
    let time = snapshot.unix_seconds();
    let mut lines = Vec::new();
    for (name, reading) in remote.select(snapshot, RESERVED) {
        for (field, value) in numbers(reading) {
            let path = dotted(&[&name, field.map_or("", Field::code)]);
            lines.push(format!("{path} {} {time}\n", rounded(&value, 2)));
        }
    }
    lines
}
