//! Lets a response carry part of a file that the kernel sends without copying it.
//!
//! hyper only writes memory. So the body holds a *stand-in* of the same length, and the socket sends
//! the file wherever it is asked to write those bytes. The server's thread blocks SIGPIPE, which
//! `sendfile` cannot be told to withhold.

use std::borrow::Borrow;
use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, IoSlice};
use std::ops::Range;
use std::os::fd::AsFd;
use std::pin::Pin;
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{Context, Poll, ready};

use hyper::body::Bytes;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::lock::lock;
use crate::sys;

/// The most descriptors that a server's slow clients can keep open in this way.
const MOST_FILES: usize = 64;
/// The length of the stand-in, and so of the longest range that can be queued.
const MOST_BYTES: usize = 4 << 20;

type SharedFile = Arc<dyn AsFd + Send + Sync>;
type Waiting = (SharedFile, Range<u64>, OwnedSemaphorePermit);

/// The files that wait to be sent on one connection, in order. Its requests carry it as an extension.
#[derive(Clone)]
pub(crate) struct FileQueue {
    /// Never touched, so it takes no memory. All connections share it, and the permits.
    stand_in: Arc<OnceLock<Bytes>>,
    permits: Arc<Semaphore>,
    files: Arc<Mutex<VecDeque<Waiting>>>,
}

impl FileQueue {
    pub(super) fn new() -> Self {
        let (stand_in, files) = Default::default();
        Self { stand_in, files, permits: Arc::new(Semaphore::new(MOST_FILES)) }
    }

    /// An empty queue for another connection of the same server.
    pub(super) fn sibling(&self) -> Self {
        Self { files: Arc::default(), ..self.clone() }
    }

    /// Queues `range` of `file`, and returns the stand-in that the response must then hold. After `None`, the
    /// caller reads the file itself, which also finds out what is wrong with it.
    pub fn push(&self, file: SharedFile, range: Range<u64>) -> Option<Bytes> {
        let len = Some((range.end - range.start) as usize)
            .filter(|len| (1..=MOST_BYTES).contains(len))?;
        let permit = Arc::clone(&self.permits).try_acquire_owned().ok()?;
        check_readable(&file, range.clone()).ok()?;
        lock(&self.files).push_back((file, range, permit));
        Some(self.stand_in.get_or_init(|| vec![0; MOST_BYTES].into()).slice(..len))
    }

    fn is_stand_in(&self, bytes: &[u8]) -> bool {
        self.stand_in.get().is_some_and(|all| all.as_ptr_range().contains(&bytes.as_ptr()))
    }

    fn send_next(&self, socket: &TcpStream) -> io::Result<usize> {
        let mut files = lock(&self.files);
        let (file, range, _) = files.front_mut().expect("each stand-in has a file");
        let sent = send(file, range, socket)?;
        files.pop_front_if(|(_, range, _)| range.is_empty());
        Ok(sent)
    }
}

/// Brings the bytes into the page cache, so that the thread with the sockets does not wait for the disk.
fn check_readable(file: &SharedFile, mut range: Range<u64>) -> io::Result<()> {
    let nowhere = File::options().write(true).open("/dev/null")?;
    while !range.is_empty() {
        send(file, &mut range, &nowhere)?;
    }
    Ok(())
}

/// Sends some bytes off the front of `range`, and returns how many.
fn send(file: &SharedFile, range: &mut Range<u64>, to: &impl AsFd) -> io::Result<usize> {
    match sys::send_file(file.as_fd(), range, to.as_fd())? {
        0 => Err(io::Error::other("a file was cut short while it was being sent")),
        sent => Ok(sent),
    }
}

/// A connection that sends its queue's files in place of their stand-ins.
pub(super) struct Socket<S>(pub S, pub FileQueue);

impl<S: AsyncWrite + Borrow<TcpStream> + Unpin> AsyncWrite for Socket<S> {
    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Self(stream, queue) = self.get_mut();
        let plain = parts.iter().take_while(|part| !queue.is_stand_in(part)).count();
        if plain == parts.len() || parts[..plain].iter().any(|part| !part.is_empty()) {
            return Pin::new(stream).poll_write_vectored(context, &parts[..plain]);
        }
        let stream: &TcpStream = (*stream).borrow();
        loop {
            ready!(stream.poll_write_ready(context))?;
            match stream.try_io(Interest::WRITABLE, || queue.send_next(stream)) {
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {}
                outcome => return Poll::Ready(outcome),
            }
        }
    }

    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    /// This is what keeps hyper from copying a body, and so losing a stand-in.
    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(context)
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Socket<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, buffer)
    }
}
