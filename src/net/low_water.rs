//! A client's socket that sets `SO_RCVLOWAT` from the length of the reply, so that its thread wakes for large
//! parts of a long reply and not for every packet. Between fast machines, those wake-ups cost both ends more
//! than the bytes do.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use crate::lock::lock;

/// The range of the low-water mark. A lower one saves nothing, and a higher one delays decoding.
const LEAST_PART: i64 = 64 << 10;
const MOST_PART: i64 = 512 << 10;

pub(super) struct LowWaterSocket(Arc<Mutex<State>>);

/// Tells a [`LowWaterSocket`] how many bytes to expect, after hyper has taken the socket.
pub(super) struct LowWaterControl(Weak<Mutex<State>>);

struct State {
    stream: TcpStream,
    /// At least this many bytes are still to come. A reply's head and TLS only make it err low.
    due: i64,
    /// The socket counts as readable from this many bytes on.
    mark: i64,
}

impl State {
    fn expect(&mut self, due: i64) -> io::Result<()> {
        self.due = due;
        let mark = if due < LEAST_PART { 1 } else { due.min(MOST_PART) };
        if std::mem::replace(&mut self.mark, mark) == mark {
            return Ok(());
        }
        crate::sys::set_receive_low_water(&self.stream, mark as i32)
    }
}

impl LowWaterSocket {
    pub fn new(stream: TcpStream) -> (Self, LowWaterControl) {
        let state = Arc::new(Mutex::new(State { stream, due: 0, mark: 1 }));
        let low_water = LowWaterControl(Arc::downgrade(&state));
        (Self(state), low_water)
    }
}

impl LowWaterControl {
    fn change(&self, due: impl FnOnce(i64) -> i64) -> io::Result<()> {
        let Some(state) = self.0.upgrade() else { return Ok(()) };
        let mut state = lock(&state);
        let due = due(state.due);
        state.expect(due)
    }

    /// Forgets the last reply. It must be called before each request.
    pub fn reset(&self) -> io::Result<()> {
        self.change(|_| 0)
    }

    /// Says that the reply has a body of `len` bytes, some of which may have been read.
    pub fn announce(&self, len: usize) -> io::Result<()> {
        self.change(|due| due + len as i64)
    }

    /// Lets every byte through at once, for the rest of the connection's life.
    pub fn remove(&mut self) -> io::Result<()> {
        std::mem::replace(self, Self(Weak::new())).reset()
    }
}

impl AsyncRead for LowWaterSocket {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let (mut state, before) = (lock(&self.0), buffer.filled().len());
        ready!(Pin::new(&mut state.stream).poll_read(context, buffer))?;
        let due = state.due - (buffer.filled().len() - before) as i64;
        Poll::Ready(state.expect(due))
    }
}

impl AsyncWrite for LowWaterSocket {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut lock(&self.0).stream).poll_write_vectored(context, parts)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut lock(&self.0).stream).poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut lock(&self.0).stream).poll_shutdown(context)
    }
}
