//! Lets a response carry part of a file that the kernel sends without copying it.
//!
//! hyper only writes memory. So the body holds a *stand-in* of the same length, and the socket sends
//! the file wherever it is asked to write those bytes. The server's thread is deaf to SIGPIPE, which
//! `sendfile` cannot be told to withhold.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, IoSlice};
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd};
use std::pin::Pin;
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{Context, Poll, ready};

use hyper::body::Bytes;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::protocol::MAX_BODY;
use crate::lock::lock;
use crate::store::ReadFile;

/// The most descriptors that a server's slow clients can keep open in this way.
const MOST_FILES: usize = 64;

/// The files that wait to be sent on one connection, in order. Its requests carry it as an extension.
#[derive(Clone)]
pub(super) struct Outbox {
    /// Never touched, so it takes no memory. All connections share it, and the places.
    stand_in: Arc<OnceLock<Bytes>>,
    places: Arc<Semaphore>,
    files: Arc<Mutex<VecDeque<Waiting>>>,
}

type Waiting = (Arc<ReadFile>, Range<u64>, OwnedSemaphorePermit);

impl Outbox {
    pub fn new() -> Self {
        let (stand_in, files) = Default::default();
        Self { stand_in, files, places: Arc::new(Semaphore::new(MOST_FILES)) }
    }

    /// One for another connection of the same server.
    pub fn sibling(&self) -> Self {
        Self { files: Arc::default(), ..self.clone() }
    }

    /// Takes `range` of `file`, and returns the stand-in that the response must then hold. It gives
    /// back a file that has to be read instead, which also finds out what is wrong with it.
    pub fn post(&self, file: Arc<ReadFile>, range: Range<u64>) -> Result<Bytes, Arc<ReadFile>> {
        match Arc::clone(&self.places).try_acquire_owned() {
            Ok(place) if !range.is_empty() && check_readable(&file, range.clone()).is_ok() => {
                let len = (range.end - range.start) as usize;
                lock(&self.files).push_back((file, range, place));
                Ok(self.stand_in.get_or_init(|| vec![0; MAX_BODY].into()).slice(..len))
            }
            _ => Err(file),
        }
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
fn check_readable(file: &ReadFile, mut range: Range<u64>) -> io::Result<()> {
    let nowhere = File::options().write(true).open("/dev/null")?;
    while !range.is_empty() {
        send(file, &mut range, &nowhere)?;
    }
    Ok(())
}

/// Sends some bytes off the front of `range`, and returns how many.
fn send(file: &ReadFile, range: &mut Range<u64>, to: &impl AsFd) -> io::Result<usize> {
    let (from, to) = (file.as_fd().as_raw_fd(), to.as_fd().as_raw_fd());
    let (mut offset, len) = (range.start as libc::off_t, (range.end - range.start) as usize);
    // SAFETY: both descriptors are borrowed for the call, which writes only to `offset`.
    match unsafe { libc::sendfile(to, from, &mut offset, len) } {
        ..0 => Err(io::Error::last_os_error()),
        0 => Err(io::Error::other(format!("{} is cut short", file.path().display()))),
        sent => {
            range.start += sent as u64;
            Ok(sent as usize)
        }
    }
}

/// A connection that sends its outbox's files in place of their stand-ins.
pub(super) struct Socket(pub TcpStream, pub Outbox);

impl AsyncWrite for Socket {
    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Self(stream, outbox) = self.get_mut();
        let plain = parts.iter().take_while(|part| !outbox.is_stand_in(part)).count();
        if plain == parts.len() || parts[..plain].iter().any(|part| !part.is_empty()) {
            return Pin::new(stream).poll_write_vectored(context, &parts[..plain]);
        }
        loop {
            ready!(stream.poll_write_ready(context))?;
            match stream.try_io(Interest::WRITABLE, || outbox.send_next(stream)) {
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

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, buffer)
    }
}
