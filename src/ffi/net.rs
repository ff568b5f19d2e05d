//! Across machines: the block server's URL, push-merge, and readers that do not wait.

use std::ffi::{c_char, c_void};
use std::sync::{Arc, Mutex};
use std::task::Wake;

use super::args::{Out, required, text};
use super::bytes::{cutdeck_bytes, parse_handle};
use super::error::cutdeck_error;
use super::guard::{call_mut, call_on};
use super::manager::cutdeck_manager;
use super::reader::cutdeck_reader;
use crate::lock::lock;

/// Fills `url` with the URL of the block server that serves this manager's output, which has the real
/// port if the server is inside the manager. It is not NUL-terminated, and is empty if there is no server.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_manager_server_url(
    manager: Option<&cutdeck_manager>,
    url: Option<&mut cutdeck_bytes>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    let out = Out::new(url, "url");
    call_on(manager, error, |manager| {
        *out.required()? = Vec::from(manager.server_url().unwrap_or_default()).into();
        Ok(())
    })
}

/// On the driver: names the block servers that the maps of later registrations push to, as URLs
/// separated by commas, in place of spark.cutdeck.push.mergers. Empty text turns push-merge off.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_set_mergers(
    manager: Option<&cutdeck_manager>,
    urls: *const c_char,
    urls_len: usize,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    // SAFETY: the header's rule for text.
    call_on(manager, error, |manager| manager.set_mergers(unsafe { text(urls, urls_len, "urls") }?))
}

/// On the driver, once the maps have ended: closes a shuffle's merged blocks to further pushes, so that readers
/// planned from now on use them. It blocks for spark.shuffle.push.results.timeout at most, skips mergers that fail,
/// and is safe to repeat. `merged`, which may be NULL, gets the number of partitions that have a merged block.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_finalize_merge(
    manager: Option<&cutdeck_manager>,
    handle: Option<&cutdeck_bytes>,
    merged: Option<&mut u32>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    let out = Out::new(merged, "merged");
    call_on(manager, error, |manager| {
        // SAFETY: the header's rule for pointers and lengths.
        manager.finalize_merge(&*unsafe { parse_handle(handle) }?).map(|count| out.set(count))
    })
}

/// Tells the host to call a reader again. It runs on any thread, perhaps before the call that returns
/// CUTDECK_WOULD_BLOCK has ended, and perhaps when the reader still cannot go on. It must return quickly, and must
/// not call cutdeck, throw or longjmp.
pub type cutdeck_waker = Option<unsafe extern "C" fn(user_data: *mut c_void)>;

/// A reader's callback and its `user_data`. The lock is held during a call, so that taking the callback
/// away also waits for that call's end.
#[derive(Default)]
struct HostWaker(Mutex<(cutdeck_waker, usize)>);

/// Takes the callback away when the reader goes, though requests in flight still hold its waker.
#[derive(Default)]
pub(super) struct WakerSlot(Arc<HostWaker>);

impl Drop for WakerSlot {
    fn drop(&mut self) {
        lock(&self.0.0).0 = None;
    }
}

impl Wake for HostWaker {
    fn wake(self: Arc<Self>) {
        let waker = lock(&self.0);
        if let (Some(callback), user_data) = *waker {
            // SAFETY: the host promised that the callback has this type, and may run on any thread.
            unsafe { callback(std::ptr::with_exposed_provenance_mut(user_data)) };
        }
    }
}

/// Makes a reader return where it would wait for the network: cutdeck_reader_next, _fill and _next_arrow give
/// CUTDECK_WOULD_BLOCK, and an Arrow stream EAGAIN. `waker` is then called when the reader has records or a failure
/// to deliver. Cancelling does not call it.
///
/// `user_data` is kept until the reader is freed or given another waker. Both of those wait for a running waker to
/// return, so do them without holding a lock that the waker takes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_reader_set_waker(
    reader: Option<&cutdeck_reader>,
    waker: cutdeck_waker,
    user_data: *mut c_void,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    call_mut(reader, error, |inner| {
        let host = &required(reader, "reader")?.2.0;
        *lock(&host.0) = (Some(required(waker, "waker")?), user_data.expose_provenance());
        inner.set_waker(Arc::clone(host).into());
        Ok(())
    })
}
