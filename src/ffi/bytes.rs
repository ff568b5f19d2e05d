//! Handles, statuses and block lists, which C sees only as bytes.

use std::sync::{Arc, Mutex};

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

/// Remembers the last handle. Range bounds make one as long as its shuffle has partitions, so parsing it
/// for every reader would take time quadratic in their number.
pub(super) fn parse_handle(handle: Option<&cutdeck_bytes>) -> Result<Arc<Handle>> {
    type Parsed = (Arc<[u8]>, Arc<Handle>);
    // Never waited for, since a forked child may inherit it locked.
    static LAST: Mutex<Option<Parsed>> = Mutex::new(None);
    let bytes = view(handle, "handle")?;
    let last = LAST.try_lock().ok().and_then(|last| last.clone());
    if let Some((_, handle)) = last.filter(|(known, _)| **known == *bytes) {
        return Ok(handle);
    }
    let parsed = (Arc::from(bytes), Arc::new(Handle::from_bytes(bytes)?));
    let _replaced = LAST.try_lock().ok().map(|mut last| last.replace(parsed.clone()));
    Ok(parsed.1)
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
