//! TCP sockets with no special options.

use std::borrow::Borrow;
use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Sleep, sleep};

/// Does nothing, which only costs wake-ups.
pub(crate) fn set_receive_low_water(_: &TcpStream, _bytes: i32) -> io::Result<()> {
    Ok(())
}

/// Always fails, so the caller reads the file.
pub(crate) fn send_file(_: BorrowedFd, _: &mut Range<u64>, _: BorrowedFd) -> io::Result<usize> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn listener_owners(_: SocketAddr) -> io::Result<Option<Vec<u32>>> {
    Ok(None)
}

pub(crate) fn with_send_timeout(stream: TcpStream, timeout: Duration) -> io::Result<TimedStream> {
    Ok(TimedStream { stream, timeout, deadline: None })
}

pub(crate) struct TimedStream {
    stream: TcpStream,
    timeout: Duration,
    /// Set while a write waits for room.
    deadline: Option<Pin<Box<Sleep>>>,
}

impl AsyncWrite for TimedStream {
    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Self { stream, timeout, deadline } = self.get_mut();
        let written = Pin::new(stream).poll_write_vectored(context, parts);
        if written.is_ready() {
            *deadline = None;
            return written;
        }
        let deadline = deadline.get_or_insert_with(|| Box::pin(sleep(*timeout)));
        deadline.as_mut().poll(context).map(|()| Err(io::ErrorKind::TimedOut.into()))
    }

    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

impl AsyncRead for TimedStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl Borrow<TcpStream> for TimedStream {
    fn borrow(&self) -> &TcpStream {
        &self.stream
    }
}
