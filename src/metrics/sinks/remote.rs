//! What Graphite and StatsD share: the server, the choice of metrics, and their names and values.

use std::io::{self, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, ToSocketAddrs, UdpSocket};
use std::time::{Duration, Instant};

use regex::Regex;

use super::fields::Field::{self, *};
use super::fields::{PERCENTILES, RATES, figures};
use crate::error::{Error, ErrorKind, Result};
use crate::metrics::config::Section;
use crate::metrics::sources::dotted;
use crate::metrics::{Reading, Snapshot, Value};

/// The longest that one report may take, and so the longest that a dead server delays a stop.
const TIMEOUT: Duration = Duration::from_secs(3);
const ORDER: &[&[Field]] = &[&[Count, Max, Mean, Min, StdDev], PERCENTILES, RATES];
const TIMER_ORDER: &[&[Field]] = &[&[Max, Mean, Min, StdDev], PERCENTILES, &[Count], RATES];

pub(super) struct Remote {
    host: String,
    port: u16,
    prefix: String,
    filter: Option<Regex>,
}

impl Remote {
    /// `host` and `port` are the option's values, or the sink's defaults.
    pub(super) fn new(section: &Section, host: &str, port: &str) -> Result<Self> {
        let Ok(port @ 1..) = port.parse::<u16>() else {
            return Err(
                section.error("port", format_args!("{port:?} is not a port from 1 to 65535"))
            );
        };
        let host = host.trim_matches(['[', ']']);
        if host.is_empty()
            || (host.contains([':', '/', ' ', '"']) && host.parse::<Ipv6Addr>().is_err())
        {
            return Err(
                section.error("host", format_args!("{host:?} is not a host name or IP address"))
            );
        }
        let filter = section.get("regex").map(Regex::new).transpose();
        Ok(Self {
            host: host.to_owned(),
            port,
            prefix: section.get("prefix").unwrap_or_default().to_owned(),
            filter: filter.map_err(|cause| section.error("regex", cause))?,
        })
    }

    /// The metrics that the `regex` option lets through, under their names on the wire.
    /// The characters in `reserved` have a meaning there; they and white space become `-`.
    pub(super) fn select<'a>(
        &'a self,
        snapshot: &'a Snapshot,
        reserved: &'a [char],
    ) -> impl Iterator<Item = (String, &'a Reading)> {
        let wanted = |name: &str| self.filter.as_ref().is_none_or(|filter| filter.is_match(name));
        snapshot.readings().iter().filter(move |(name, _)| wanted(name)).map(|(name, reading)| {
            let name =
                dotted(&[&self.prefix, name]).split_whitespace().collect::<Vec<_>>().join("-");
            (name.replace(|c: char| c.is_control() || reserved.contains(&c), "-"), reading)
        })
    }

    /// Sends `text` over a connection of its own.
    pub(super) fn stream(&self, text: &str) -> Result<()> {
        let deadline = Instant::now() + TIMEOUT;
        let time_left = || {
            Some(deadline.saturating_duration_since(Instant::now()))
                .filter(|left| !left.is_zero())
                .ok_or(io::Error::from(io::ErrorKind::TimedOut))
        };
        self.try_addresses(|address| {
            let mut stream = TcpStream::connect_timeout(&address, time_left()?)?;
            let mut rest = text.as_bytes();
            while !rest.is_empty() {
                stream.set_write_timeout(Some(time_left()?))?;
                match stream.write(rest) {
                    Ok(written) => rest = &rest[written..],
                    Err(cause)
                        if matches!(
                            cause.kind(),
                            io::ErrorKind::Interrupted | io::ErrorKind::WouldBlock
                        ) => {}
                    Err(cause) => return Err(cause),
                }
            }
            Ok(())
        })
    }

    /// A datagram socket. It is connected, so that a closed port shows as a failed send.
    pub(super) fn datagrams(&self) -> Result<UdpSocket> {
        self.try_addresses(|address| {
            let socket = match address {
                SocketAddr::V4(_) => UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?,
                SocketAddr::V6(_) => UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0))?,
            };
            socket.set_write_timeout(Some(TIMEOUT))?;
            socket.connect(address).map(|()| socket)
        })
    }

    pub(super) fn send(&self, socket: &UdpSocket, text: &str) -> Result<()> {
        socket.send(text.as_bytes()).map(drop).map_err(|cause| self.failed(cause))
    }

    /// Looks the host up each time, since it may move. IPv4 goes first, as in Java.
    fn try_addresses<T>(&self, mut attempt: impl FnMut(SocketAddr) -> io::Result<T>) -> Result<T> {
        let found = (self.host.as_str(), self.port).to_socket_addrs();
        let mut addresses: Vec<_> = found.map_err(|cause| self.failed(cause))?.collect();
        addresses.sort_by_key(SocketAddr::is_ipv6);
        let nothing = Err(io::ErrorKind::NotFound.into());
        let outcome = addresses
            .into_iter()
            .fold(nothing, |so_far, address| so_far.or_else(|_: io::Error| attempt(address)));
        outcome.map_err(|cause| self.failed(cause))
    }

    fn failed(&self, cause: io::Error) -> Error {
        Error::new(
            ErrorKind::Io,
            format_args!("cannot send to {} port {}: {cause}", self.host, self.port),
        )
    }
}

/// A reading's numbers. A gauge's has no field; text and values that are not finite are left out.
pub(super) fn numbers(reading: &Reading) -> Vec<(Option<Field>, Value)> {
    let order = match reading {
        Reading::Gauge(Value::Text(_)) => return Vec::new(),
        Reading::Gauge(Value::Float(number)) if !number.is_finite() => return Vec::new(),
        Reading::Gauge(Value::Boolean(truth)) => {
            return vec![(None, Value::Integer((*truth).into()))];
        }
        Reading::Gauge(value) => return vec![(None, value.clone())],
        Reading::Timer(..) => TIMER_ORDER,
        _ => ORDER,
    };
    figures(reading, order).map(|(field, value)| (Some(field), value)).collect()
}
