//! Status codes and error objects. Codes are numbered by hand, and a number is never reused.

use std::ffi::{CString, c_char};

use super::args::{OutStruct, SizePrefixed, required};
use super::guard::{call, or};
use crate::error::{Error, ErrorKind};
use crate::read::Next;

/// Success.
pub const CUTDECK_OK: i32 = 0;
/// Not an error: there are no more records, and none was missing or damaged.
pub const CUTDECK_DONE: i32 = 1;
/// Not an error: the task needs a grant of memory, or a spill, before it can go on.
pub const CUTDECK_NEED_MEMORY: i32 = 2;
/// Not an error: the decoder needs more bytes, or the end of its block.
pub const CUTDECK_NEED_INPUT: i32 = 3;
/// Not an error: the next record does not fit the caller's buffers.
pub const CUTDECK_NEED_ROOM: i32 = 4;
/// Not an error: the reader is waiting for the network, and will call its waker when it can go on.
pub const CUTDECK_WOULD_BLOCK: i32 = 5;

/// An argument is wrong. The call changed nothing.
pub const CUTDECK_INVALID_ARGUMENT: i32 = -1;
/// An option's key or value is wrong.
pub const CUTDECK_INVALID_OPTION: i32 = -2;
/// The call is out of order, or comes from a forked child.
pub const CUTDECK_INVALID_STATE: i32 = -3;
/// The shuffle is not registered with this manager.
pub const CUTDECK_NOT_FOUND: i32 = -4;
/// A map in the range has no committed output.
pub const CUTDECK_MISSING_MAP_OUTPUT: i32 = -5;
/// A block is missing, cut or damaged. cutdeck_error_block names it.
pub const CUTDECK_FETCH_FAILED: i32 = -6;
/// Bytes do not match their checksum or format.
pub const CUTDECK_CORRUPT: i32 = -7;
/// The request needs a newer version of the library, or a feature that this build lacks.
pub const CUTDECK_UNSUPPORTED: i32 = -8;
/// A disk or network operation failed.
pub const CUTDECK_IO: i32 = -9;
/// The budget, or the system, cannot give the memory that the call needs.
pub const CUTDECK_OUT_OF_MEMORY: i32 = -10;
/// The input is past a stated limit.
pub const CUTDECK_LIMIT_EXCEEDED: i32 = -11;
/// The task was cancelled.
pub const CUTDECK_CANCELLED: i32 = -12;
/// A callback failed. The message holds its code and text.
pub const CUTDECK_CALLBACK_FAILED: i32 = -13;
/// An integer sum overflowed.
pub const CUTDECK_OVERFLOW: i32 = -14;
/// A bug in cutdeck was caught. The object refuses more work, and can still be freed.
pub const CUTDECK_PANIC: i32 = -15;

pub(super) fn status_of(error: &Error) -> i32 {
    match error.kind() {
        ErrorKind::InvalidArgument => CUTDECK_INVALID_ARGUMENT,
        ErrorKind::InvalidOption => CUTDECK_INVALID_OPTION,
        ErrorKind::InvalidState => CUTDECK_INVALID_STATE,
        ErrorKind::NotFound => CUTDECK_NOT_FOUND,
        ErrorKind::MissingMapOutput => CUTDECK_MISSING_MAP_OUTPUT,
        ErrorKind::FetchFailed => CUTDECK_FETCH_FAILED,
        ErrorKind::Corrupt => CUTDECK_CORRUPT,
        ErrorKind::Unsupported => CUTDECK_UNSUPPORTED,
        ErrorKind::Io => CUTDECK_IO,
        ErrorKind::OutOfMemory => CUTDECK_OUT_OF_MEMORY,
        ErrorKind::LimitExceeded => CUTDECK_LIMIT_EXCEEDED,
        ErrorKind::Cancelled => CUTDECK_CANCELLED,
        ErrorKind::CallbackFailed => CUTDECK_CALLBACK_FAILED,
        ErrorKind::Overflow => CUTDECK_OVERFLOW,
        ErrorKind::Panic => CUTDECK_PANIC,
    }
}

pub(super) fn status_of_next<T>(next: &Next<T>) -> i32 {
    match next {
        Next::Records(_) => CUTDECK_OK,
        Next::End => CUTDECK_DONE,
        Next::NeedMemory => CUTDECK_NEED_MEMORY,
        Next::NeedInput => CUTDECK_NEED_INPUT,
        Next::NeedRoom { .. } => CUTDECK_NEED_ROOM,
        Next::WouldBlock => CUTDECK_WOULD_BLOCK,
    }
}

/// A failure's status and message. Any thread may read it.
pub struct cutdeck_error {
    error: Error,
    message: CString,
}

impl cutdeck_error {
    pub(super) fn boxed(error: &Error) -> *mut Self {
        let message = c_text(&error.to_string());
        Box::into_raw(Box::new(Self { error: error.clone(), message }))
    }
}

/// Text for C, with any NUL in it spelt out.
pub(super) fn c_text(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

/// The block that caused a CUTDECK_FETCH_FAILED.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct cutdeck_failed_block {
    pub struct_size: usize,
    /// The directory or URL that should have held it: not NUL-terminated, and valid until the error is freed.
    pub location: *const c_char,
    pub location_len: usize,
    pub map_id: u64,
    pub shuffle_id: u32,
    pub map_index: u32,
    /// The first partition that could not be read.
    pub partition: u32,
    pub reserved: u32,
}

// SAFETY: plain numbers and a raw pointer, with no padding.
unsafe impl SizePrefixed for cutdeck_failed_block {}

/// The status that the failed call returned, or CUTDECK_OK for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_error_status(error: Option<&cutdeck_error>) -> i32 {
    or(CUTDECK_PANIC, || error.map_or(CUTDECK_OK, |error| status_of(&error.error)))
}

/// The cause, as NUL-terminated UTF-8 that is valid until the error is freed. Empty for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_error_message(error: Option<&cutdeck_error>) -> *const c_char {
    or(c"", || error.map_or(c"", |error| &error.message)).as_ptr()
}

/// Fills `block` for a fetch failure. Any other error gives CUTDECK_INVALID_ARGUMENT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_error_block(
    error: Option<&cutdeck_error>,
    block: *mut cutdeck_failed_block,
) -> i32 {
    call(None, || {
        // SAFETY: the header's rule for structs.
        let out = unsafe { OutStruct::new(block, "block") }?;
        let failed =
            required(error.and_then(|error| error.error.failed_block()), "a fetch failure")?;
        out.set(&cutdeck_failed_block {
            struct_size: 0,
            location: failed.location.as_ptr().cast(),
            location_len: failed.location.len(),
            map_id: failed.map_id,
            shuffle_id: failed.shuffle_id,
            map_index: failed.map_index,
            partition: failed.partition,
            reserved: 0,
        });
        Ok(())
    })
}

/// Frees an error.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_error_free(error: Option<Box<cutdeck_error>>) {
    or((), move || drop(error));
}
