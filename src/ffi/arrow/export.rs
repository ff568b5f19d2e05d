//! Hands batches and streams to a host.

use std::ffi::{CString, c_char, c_int};

use super::{ArrowArray, ArrowArrayStream, ArrowSchema};
use crate::error::{ErrorKind, Result};
use crate::ffi::args::required;
use crate::ffi::error::{
    CUTDECK_NEED_MEMORY, CUTDECK_OK, CUTDECK_WOULD_BLOCK, c_text, status_of_next,
};
use crate::ffi::guard::{Object, free, run_on};
use crate::ffi::reader::cutdeck_reader;
use crate::read::arrow::check_rows;
use crate::read::{Decoder, Next, Reader};
use crate::records::arrow::Built;

fn deliver(next: Next<Built>, out: &mut ArrowArray) -> i32 {
    let status = status_of_next(&next);
    if let Next::Records(batch) = next {
        *out = super::lend::export(batch);
    }
    status
}

pub(super) fn next_of_reader(
    reader: &mut Reader,
    rows: usize,
    out: &mut ArrowArray,
) -> Result<i32> {
    reader.next_for_export(rows).map(|next| deliver(next, out))
}

pub(super) fn next_of_decoder(
    decoder: &mut Decoder,
    rows: usize,
    out: &mut ArrowArray,
) -> Result<i32> {
    decoder.next_for_export(rows).map(|next| deliver(next, out))
}

struct Stream {
    reader: Box<cutdeck_reader>,
    rows: usize,
    last_error: Option<CString>,
}

pub(super) fn stream(
    shared: &cutdeck_reader,
    reader: &Reader,
    rows: usize,
    out: &mut ArrowArrayStream,
) -> Result<()> {
    reader.arrow_schema()?;
    reader.check_not_spent()?;
    check_rows(rows)?;
    let stream = Box::new(Stream { reader: Box::new(shared.clone()), rows, last_error: None });
    *out = ArrowArrayStream {
        get_schema: Some(get_schema),
        get_next: Some(get_next),
        get_last_error: Some(get_last_error),
        release: Some(release),
        private_data: Box::into_raw(stream).cast(),
    };
    Ok(())
}

/// # Safety
/// `stream` is NULL, or was filled by [`stream`], and nothing else uses it during `'a`.
unsafe fn state<'a>(stream: *mut ArrowArrayStream) -> Option<&'a mut Stream> {
    // SAFETY: the caller's promise.
    unsafe { stream.as_ref()?.private_data.cast::<Stream>().as_mut() }
}

/// Runs a callback of a stream, and returns an `errno`.
///
/// # Safety
/// As for [`state`].
unsafe fn callback(
    stream: *mut ArrowArrayStream,
    work: impl FnOnce(&mut Reader, usize) -> Result<i32>,
) -> c_int {
    // SAFETY: the caller's promise.
    let Some(stream) = (unsafe { state(stream) }) else { return libc::EINVAL };
    let (code, message) = match run_on(stream.reader.shared(), |reader| {
        reader.with(|reader| work(reader, stream.rows))
    }) {
        Ok(CUTDECK_NEED_MEMORY) => {
            (libc::EAGAIN, "the reader needs a grant of memory, or a spill".to_owned())
        }
        Ok(CUTDECK_WOULD_BLOCK) => {
            (libc::EAGAIN, "the reader is waiting for the network".to_owned())
        }
        Ok(_) => return 0,
        Err(error) => {
            let code = match error.kind() {
                ErrorKind::InvalidArgument | ErrorKind::InvalidOption | ErrorKind::InvalidState => {
                    libc::EINVAL
                }
                ErrorKind::OutOfMemory => libc::ENOMEM,
                ErrorKind::Cancelled => libc::ECANCELED,
                _ => libc::EIO,
            };
            (code, error.to_string())
        }
    };
    stream.last_error = Some(c_text(&message));
    code
}

unsafe extern "C" fn get_schema(stream: *mut ArrowArrayStream, out: *mut ArrowSchema) -> c_int {
    // SAFETY: the rules of the C stream interface.
    unsafe {
        callback(stream, |reader, _| {
            let out = required(std::ptr::NonNull::new(out), "out")?;
            out.write(super::lend_schema::export(reader.shape()?));
            Ok(CUTDECK_OK)
        })
    }
}

unsafe extern "C" fn get_next(stream: *mut ArrowArrayStream, out: *mut ArrowArray) -> c_int {
    // SAFETY: the rules of the C stream interface.
    unsafe {
        callback(stream, |reader, rows| {
            let mut out = required(std::ptr::NonNull::new(out), "out")?;
            out.write(ArrowArray::default());
            next_of_reader(reader, rows, out.as_mut())
        })
    }
}

unsafe extern "C" fn get_last_error(stream: *mut ArrowArrayStream) -> *const c_char {
    // SAFETY: the rules of the C stream interface.
    let message = unsafe { state(stream) }.and_then(|stream| stream.last_error.as_ref());
    message.map_or(std::ptr::null(), |message| message.as_ptr())
}

unsafe extern "C" fn release(stream: *mut ArrowArrayStream) {
    // SAFETY: the rules of the C stream interface, by which this is the last use of the state.
    unsafe {
        if let Some(state) = state(stream) {
            free(Some(Box::from_raw(state).reader));
            stream.write(ArrowArrayStream::default());
        }
    }
}
