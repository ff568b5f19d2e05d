//! Makes an `ArrowArrayStream` of anything that produces batches.

use std::ffi::{CString, c_char, c_int};
use std::ptr::NonNull;

use super::foreign::{ForeignSchema, ForeignStream};
use super::{ArrowArray, ArrowArrayStream, ArrowSchema, lend};
use crate::error::{Error, ErrorKind, Result};
use crate::ffi::args::required;
use crate::ffi::error::c_text;
use crate::layout::arrow::Built;
use crate::read::Next;

/// What a stream's callbacks ask for.
pub(crate) trait Producer: Send + 'static {
    fn schema(&self) -> Result<ForeignSchema>;
    fn next(&mut self) -> Result<Next<Built>>;
}

struct State {
    producer: Box<dyn Producer>,
    last_error: Option<CString>,
}

pub(crate) fn export(producer: impl Producer) -> ForeignStream {
    let state = Box::new(State { producer: Box::new(producer), last_error: None });
    let mut stream = ArrowArrayStream {
        get_schema: Some(get_schema),
        get_next: Some(get_next),
        get_last_error: Some(get_last_error),
        release: Some(release),
        private_data: Box::into_raw(state).cast(),
    };
    // SAFETY: the callbacks below keep the rules of the C stream interface.
    unsafe { ForeignStream::take(&mut stream) }
}

/// # Safety
/// `stream` is NULL, or was filled by [`export`], and nothing else uses it during `'a`.
unsafe fn state<'a>(stream: *mut ArrowArrayStream) -> Option<&'a mut State> {
    // SAFETY: the caller's promise.
    unsafe { stream.as_ref()?.private_data.cast::<State>().as_mut() }
}

/// Runs a callback, and returns an `errno`. `work` may give a reason to try again later.
///
/// # Safety
/// As for [`state`].
unsafe fn callback(
    stream: *mut ArrowArrayStream,
    work: impl FnOnce(&mut dyn Producer) -> Result<Option<&'static str>>,
) -> c_int {
    // SAFETY: the caller's promise.
    let Some(state) = (unsafe { state(stream) }) else { return libc::EINVAL };
    let (code, message) = match Error::catch_panic(|| work(&mut *state.producer)) {
        Ok(None) => return 0,
        Ok(Some(reason)) => (libc::EAGAIN, reason.to_owned()),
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
    state.last_error = Some(c_text(&message));
    code
}

unsafe extern "C" fn get_schema(stream: *mut ArrowArrayStream, out: *mut ArrowSchema) -> c_int {
    // SAFETY: the rules of the C stream interface. All zeros is a released schema.
    unsafe {
        callback(stream, |producer| {
            let out = required(NonNull::new(out), "out")?;
            out.write(producer.schema()?.as_mut_ptr().replace(std::mem::zeroed()));
            Ok(None)
        })
    }
}

unsafe extern "C" fn get_next(stream: *mut ArrowArrayStream, out: *mut ArrowArray) -> c_int {
    // SAFETY: the rules of the C stream interface.
    unsafe {
        callback(stream, |producer| {
            let out = required(NonNull::new(out), "out")?;
            out.write(ArrowArray::default());
            Ok(match producer.next()? {
                Next::Records(batch) => {
                    out.write(lend::export(batch));
                    None
                }
                Next::End => None,
                Next::WouldBlock => Some("the reader is waiting for the network"),
                _ => Some("the reader needs a grant of memory, or a spill"),
            })
        })
    }
}

unsafe extern "C" fn get_last_error(stream: *mut ArrowArrayStream) -> *const c_char {
    // SAFETY: the rules of the C stream interface.
    let message = unsafe { state(stream) }.and_then(|state| state.last_error.as_ref());
    message.map_or(std::ptr::null(), |message| message.as_ptr())
}

unsafe extern "C" fn release(stream: *mut ArrowArrayStream) {
    // SAFETY: the rules of the C stream interface, by which this is the last use of the state.
    unsafe {
        if let Some(state) = state(stream) {
            drop(Box::from_raw(state));
            stream.write(ArrowArrayStream::default());
        }
    }
}
