//! Handles, statuses and block lists, which C sees only as bytes.

use super::args::{required, slice};
use super::guard::or;
use crate::error::Result;
use crate::tracker::Handle;

/// Bytes that the host may copy, store or send to another process. It passes them back in a struct
/// of its own. Those that a call filled are freed by cutdeck_bytes_free.
#[repr(C)]
#[derive(Default)]
pub struct cutdeck_bytes {
    pub data: *const u8,
    pub len: usize,
}

impl From<Vec<u8>> for cutdeck_bytes {
    fn from(bytes: Vec<u8>) -> Self {
        Self { len: bytes.len(), data: Box::into_raw(bytes.into_boxed_slice()).cast() }
    }
}

pub(super) fn view<'a>(bytes: Option<&'a cutdeck_bytes>, name: &str) -> Result<&'a [u8]> {
    let bytes = required(bytes, name)?;
    // SAFETY: the struct comes from C, where the header's rule for pointers and lengths holds.
    unsafe { slice(bytes.data, bytes.len, name) }
}

pub(super) fn parse_handle(handle: Option<&cutdeck_bytes>) -> Result<Handle> {
    Handle::from_bytes(view(handle, "handle")?)
}

/// Frees bytes that a call filled, and empties the struct, so that freeing it again is harmless.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_bytes_free(bytes: Option<&mut cutdeck_bytes>) {
    let owned = bytes.map(std::mem::take).filter(|bytes| !bytes.data.is_null()).map(|bytes| {
        // SAFETY: the struct is as `From<Vec<u8>>` made it, and has just been emptied.
        unsafe {
            Box::from_raw(std::ptr::slice_from_raw_parts_mut(bytes.data.cast_mut(), bytes.len))
        }
    });
    or((), move || drop(owned));
}
