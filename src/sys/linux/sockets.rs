//! Options of TCP sockets, `sendfile`, and who listens on a port.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

use tokio::net::TcpStream;

/// Asks that the socket count as readable only once it has `bytes` bytes.
#[allow(unsafe_code)]
pub(crate) fn set_receive_low_water(stream: &TcpStream, bytes: i32) -> io::Result<()> {
    let (value, size) = ((&raw const bytes).cast(), size_of_val(&bytes) as libc::socklen_t);
    // SAFETY: the socket is ours, and the call reads `size` bytes at `value`.
    let status = unsafe {
        libc::setsockopt(stream.as_raw_fd(), libc::SOL_SOCKET, libc::SO_RCVLOWAT, value, size)
    };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Sends some bytes off the front of `range` of `file` without copying them, and returns how many.
pub(crate) fn send_file(
    file: BorrowedFd,
    range: &mut Range<u64>,
    to: BorrowedFd,
) -> io::Result<usize> {
    let len = (range.end - range.start) as usize;
    Ok(rustix::fs::sendfile(to, file, Some(&mut range.start), len)?)
}

/// The stream, which now fails once its peer has accepted nothing for `timeout`.
pub(crate) fn with_send_timeout(stream: TcpStream, timeout: Duration) -> io::Result<TcpStream> {
    let milliseconds = timeout.as_millis().min(i32::MAX as u128) as u32;
    rustix::net::sockopt::set_tcp_user_timeout(&stream, milliseconds)?;
    Ok(stream)
}

/// The owners of the sockets that take connections to `server`. `None` if the system does not tell.
pub(crate) fn listener_owners(server: SocketAddr) -> io::Result<Option<Vec<u32>>> {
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
