//! Which account listens on a loopback port.
//!
//! Without a secret or TLS, nothing else tells a job's server from a program that took its port after
//! it died. Such a program would be sent the shuffle's token and pushed blocks.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};

use crate::options::SECRET;

/// Fails unless this account, or the superuser, listens at `server`.
pub(super) fn check_owner(server: SocketAddr) -> io::Result<()> {
    let own = rustix::process::geteuid().as_raw();
    let Some(owners) = owners(server)? else { return Ok(()) };
    match owners.iter().find(|owner| ![own, 0].contains(owner)) {
        Some(owner) => Err(io::Error::other(format!(
            "another account (user {owner}) listens at {server}: set {} to use its server",
            SECRET.key
        ))),
        None if owners.is_empty() => Err(io::ErrorKind::ConnectionRefused.into()),
        None => Ok(()),
    }
}

/// The owners of the sockets that take connections to `server`. `None` if the system does not tell.
fn owners(server: SocketAddr) -> io::Result<Option<Vec<u32>>> {
    let mut owners = None::<Vec<u32>>;
    for table in ["/proc/thread-self/net/tcp", "/proc/thread-self/net/tcp6"] {
        let table = match File::open(table) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => continue,
            opened => BufReader::new(opened?),
        };
        let owners = owners.get_or_insert_default();
        for line in table.lines().skip(1) {
            // Listeners come first, and the rest of the table can be long.
            let Some((address, owner)) = parse_listener(&line?) else { break };
            let ip = address.ip().to_canonical();
            let matches = ip.is_unspecified() || ip == server.ip().to_canonical();
            owners.extend((matches && address.port() == server.port()).then_some(owner));
        }
    }
    Ok(owners)
}

/// Reads `0: 0100007F:1CA9 00000000:0000 0A ...`, where 0A means listening and the eighth field is the owner.
/// An address is printed as 32-bit words in the processor's byte order.
fn parse_listener(line: &str) -> Option<(SocketAddr, u32)> {
    let [_, local, _, "0A", _, _, _, owner, ..] = line.split_whitespace().collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let (ip, port) = local.split_once(':')?;
    let words = hex::decode(ip).ok()?;
    let in_order = |word: &[u8; 4]| u32::from_be_bytes(*word).to_ne_bytes();
    let ip: Vec<u8> = words.as_chunks().0.iter().flat_map(in_order).collect();
    let ip = (<[u8; 4]>::try_from(&*ip).map(IpAddr::from))
        .or_else(|_| <[u8; 16]>::try_from(&*ip).map(IpAddr::from));
    Some((SocketAddr::new(ip.ok()?, u16::from_str_radix(port, 16).ok()?), owner.parse().ok()?))
}
