//! Handles, statuses and block lists, which C sees only as bytes.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard};

use rapidhash::v3::rapidhash_v3;

use super::args::{required, slice};
use super::guard::or;
use crate::error::Result;
use crate::lock::lock;
use crate::tracker::Handle;

/// A shuffle handle, map status, list of blocks or text. The host may copy or store the bytes, or send them to
/// another process, and pass them back in a struct that points to its copy. Only a struct that cutdeck filled is
/// freed with cutdeck_bytes_free.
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

/// # Safety
/// `bytes` follows the header's rule for pointers and lengths.
pub(super) unsafe fn view<'a>(bytes: Option<&'a cutdeck_bytes>, name: &str) -> Result<&'a [u8]> {
    let bytes = required(bytes, name)?;
    // SAFETY: the caller's promise.
    unsafe { slice(bytes.data, bytes.len, name) }
}

/// Parsed handles, each with the [`fingerprint`] of its bytes.
type Handles = Vec<(u64, Arc<Handle>)>;

/// The handles that were parsed last. Range bounds make a handle large, so tasks share one parsed copy. A few
/// are kept, because a join reads several shuffles in turn.
static RECENT: Mutex<Handles> = Mutex::new(Vec::new());
const MOST_RECENT: usize = 4;

/// Only the first process to use the lock waits for it, since a forked child may inherit it locked.
fn recent_handles() -> Option<MutexGuard<'static, Handles>> {
    static FIRST_PROCESS: AtomicU32 = AtomicU32::new(0);
    let process = std::process::id();
    match FIRST_PROCESS.compare_exchange(0, process, SeqCst, SeqCst) {
        Err(first) if first != process => RECENT.try_lock().ok(),
        _ => Some(lock(&RECENT)),
    }
}

/// A hash of a handle's length and of both ends, which hold the shuffle's key and a checksum of the rest. Every task
/// passes the handle in, so hashing all of its range bounds would take time quadratic in the partitions.
fn fingerprint(bytes: &[u8]) -> u64 {
    let (start, rest) = bytes.split_at(bytes.len().min(4096));
    let end = &rest[rest.len().saturating_sub(4096)..];
    rapidhash_v3(start) ^ rapidhash_v3(end).rotate_left(1) ^ bytes.len() as u64
}

/// # Safety
/// As for [`view`].
pub(super) unsafe fn parse_handle(handle: Option<&cutdeck_bytes>) -> Result<Arc<Handle>> {
    // SAFETY: the caller's promise.
    let bytes = unsafe { view(handle, "handle") }?;
    let (hash, parse) = (fingerprint(bytes), || Handle::from_bytes(bytes).map(Arc::new));
    let Some(mut recent) = recent_handles() else { return parse() };
    let handle = match recent.iter().position(|(known, _)| *known == hash) {
        Some(at) => recent.remove(at).1,
        None => parse()?,
    };
    recent.truncate(MOST_RECENT - 1);
    recent.insert(0, (hash, Arc::clone(&handle)));
    Ok(handle)
}

/// Frees the parsed copy of a handle that no more tasks will use.
pub(super) fn forget_handle(handle: &Handle) {
    if let Some(mut recent) = recent_handles() {
        recent.retain(|(_, known)| known.key != handle.key);
    }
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
