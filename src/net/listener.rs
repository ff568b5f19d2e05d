//! Which account listens on a loopback port.
//!
//! Without a secret or TLS, nothing else tells a job's server from a program that took its port after
//! it died. Such a program would be sent the shuffle's token and pushed blocks.

use std::io;
use std::net::SocketAddr;

use crate::options::SECRET;

/// Fails unless this account, or the superuser, listens at `server`.
pub(super) fn check_owner(server: SocketAddr) -> io::Result<()> {
    let own = rustix::process::geteuid().as_raw();
    let Some(owners) = crate::sys::listener_owners(server)? else { return Ok(()) };
    match owners.iter().find(|owner| ![own, 0].contains(owner)) {
        Some(owner) => Err(io::Error::other(format!(
            "another account (user {owner}) listens at {server}: set {} to use its server",
            SECRET.key
        ))),
        None if owners.is_empty() => Err(io::ErrorKind::ConnectionRefused.into()),
        None => Ok(()),
    }
}
