//! A task's options, and the host's comparator and combiner behind the Rust traits.

use std::cmp::Ordering;
use std::ffi::c_void;
use std::sync::Arc;

use super::args::{SizePrefixed, flags, read_struct, slice};
use crate::error::{Error, ErrorKind, Result};
use crate::memory::try_reserve;
use crate::model::{Callbacks, Combiner, Comparator};
use crate::task::TaskOptions;

/// Task flag: the task returns CUTDECK_NEED_MEMORY, and waits for a grant, before it buffers more than its minimum.
/// See cutdeck_writer_memory.
pub const CUTDECK_TASK_HOST_MEMORY: u32 = 1;
/// Task flag: a reader delivers records by map index, then by partition, instead of local blocks first. A reader
/// that sorts or groups always reads in that order. Writers accept the flag and are not affected, so that one set
/// of options can serve both. Since 1.1.
pub const CUTDECK_TASK_MAP_ORDER: u32 = 2;

/// Where a callback puts its answer. It arrives zeroed.
#[repr(C)]
#[derive(Default)]
pub struct cutdeck_reply {
    /// A combiner's result or, on failure, an optional message. It may point into an argument, or
    /// into the host's memory: cutdeck copies it before the task's next callback.
    pub data: *const u8,
    pub len: usize,
    /// A comparator's result: negative if left sorts before right, zero if they tie, and otherwise positive.
    pub order: i64,
}

impl cutdeck_reply {
    /// Runs the host's callback `name`, and returns its reply unless it failed.
    #[inline]
    pub(super) fn of(name: &str, callback: impl FnOnce(&mut Self) -> i32) -> Result<Self> {
        let mut reply = Self::default();
        match callback(&mut reply) {
            0 => Ok(reply),
            code => Err(reply.failure(name, code)),
        }
    }

    #[inline]
    fn bytes(&self) -> Result<&[u8]> {
        // SAFETY: the host promised that its reply is readable.
        unsafe { slice(self.data, self.len, "the reply's data") }
    }

    #[cold]
    fn failure(&self, name: &str, code: i32) -> Error {
        let detail = match self.bytes() {
            Ok([]) => String::new(),
            Ok(message) => format!(": {}", String::from_utf8_lossy(message)),
            Err(cause) => format!(": {cause}"),
        };
        let message = format_args!("the host's {name} callback failed with code {code}{detail}");
        Error::new(ErrorKind::CallbackFailed, message)
    }
}

/// A comparator or a step of a combiner. It returns 0, or any other code to fail the task.
/// It runs on the thread that called the task, only during that call, and must not call that task,
/// throw or longjmp. It may be called again with the same arguments, which may be unaligned.
pub type cutdeck_callback = Option<
    unsafe extern "C" fn(
        user_data: *mut c_void,
        left: *const u8,
        left_len: usize,
        right: *const u8,
        right_len: usize,
        reply: *mut cutdeck_reply,
    ) -> i32,
>;

/// Flag of a compare_pairs call: it continues the series that began with the task's last call without this
/// flag. Within a series, every key stays unchanged at its address. So a host that converts keys to objects can
/// cache them by address and length, and must clear that cache when the flag is absent. Since 1.1.
pub const CUTDECK_PAIRS_CONTINUED: u32 = 1;

/// Two keys, or two rows, to compare. They may be unaligned. Since 1.1.
#[repr(C)]
pub struct cutdeck_pair {
    pub left: *const u8,
    pub left_len: usize,
    pub right: *const u8,
    pub right_len: usize,
}

/// Compares `count` pairs, at least one, and sets orders[i] for pairs[i] as a comparator sets its reply's `order`.
/// `reply` is only for a failure's message. The rules of cutdeck_callback hold for it too. Since 1.1.
pub type cutdeck_compare_pairs_callback = Option<
    unsafe extern "C" fn(
        user_data: *mut c_void,
        pairs: *const cutdeck_pair,
        count: usize,
        flags: u32,
        orders: *mut i64,
        reply: *mut cutdeck_reply,
    ) -> i32,
>;

/// How one writer or reader runs. NULL in its place means all defaults.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct cutdeck_task_options {
    pub struct_size: usize,
    /// CUTDECK_TASK_ flags.
    pub flags: u32,
    pub reserved: u32,
    /// Passed to each callback. Kept until the task is freed.
    pub user_data: *mut c_void,
    /// For CUTDECK_ORDERING_HOST: a total order of two keys, or of two rows.
    pub compare: cutdeck_callback,
    /// For CUTDECK_AGGREGATOR_HOST: makes a combined value from `right`, a key's first value. `left` is empty.
    pub create_combiner: cutdeck_callback,
    /// Adds the value `right` to the combined value `left`.
    pub merge_value: cutdeck_callback,
    /// Joins two combined values; `left` is the earlier.
    pub merge_combiners: cutdeck_callback,
    /// In place of `compare`, for a host whose every call is costly, such as one into a JVM: sorts and range
    /// partitioning then ask for dozens of comparisons in each call. Since 1.1.
    pub compare_pairs: cutdeck_compare_pairs_callback,
}

// SAFETY: plain numbers, a raw pointer and optional function pointers, with no padding.
unsafe impl SizePrefixed for cutdeck_task_options {}

struct Host(cutdeck_task_options);

// SAFETY: the header says that callbacks run on whichever thread calls the task, one at a time.
unsafe impl Send for Host {}
// SAFETY: as above.
unsafe impl Sync for Host {}

impl Host {
    /// Returns the reply's order, and appends its bytes to `out`.
    #[inline(always)]
    fn call(
        &self,
        callback: cutdeck_callback,
        name: &str,
        left: &[u8],
        right: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<i64> {
        let (callback, data) = (callback.expect("checked with the options"), self.0.user_data);
        // SAFETY: the host promised that the callback has this type.
        let reply = cutdeck_reply::of(name, |reply| unsafe {
            callback(data, left.as_ptr(), left.len(), right.as_ptr(), right.len(), reply)
        })?;
        let bytes = reply.bytes().map_err(|_| reply.failure(name, 0))?;
        try_reserve(out, bytes.len())?;
        out.extend_from_slice(bytes);
        Ok(reply.order)
    }
}

impl Comparator for Host {
    fn compare(&self, left: &[u8], right: &[u8]) -> Result<Ordering> {
        Ok(self.call(self.0.compare, "compare", left, right, &mut Vec::new())?.cmp(&0))
    }
}

/// A host that gave `compare_pairs`.
struct BatchingHost(Host);

impl Comparator for BatchingHost {
    fn compare(&self, left: &[u8], right: &[u8]) -> Result<Ordering> {
        let mut order = [Ordering::Equal];
        self.compare_pairs(&[(left, right)], false, &mut order).map(|()| order[0])
    }

    fn prefers_batches(&self) -> bool {
        true
    }

    fn compare_pairs(
        &self,
        pairs: &[(&[u8], &[u8])],
        continued: bool,
        orders: &mut [Ordering],
    ) -> Result<()> {
        let Self(Host(options)) = self;
        let callback = options.compare_pairs.expect("checked with the options");
        let flags = if continued { CUTDECK_PAIRS_CONTINUED } else { 0 };
        let lend = |(left, right): &(&[u8], &[u8])| cutdeck_pair {
            left: left.as_ptr(),
            left_len: left.len(),
            right: right.as_ptr(),
            right_len: right.len(),
        };
        let (pairs, mut answers) = (Vec::from_iter(pairs.iter().map(lend)), vec![0; pairs.len()]);
        // SAFETY: the host promised that the callback has this type, and both arrays have that length.
        cutdeck_reply::of("compare_pairs", |reply| unsafe {
            callback(
                options.user_data,
                pairs.as_ptr(),
                pairs.len(),
                flags,
                answers.as_mut_ptr(),
                reply,
            )
        })?;
        orders.iter_mut().zip(answers).for_each(|(order, answer)| *order = answer.cmp(&0));
        Ok(())
    }
}

impl Combiner for Host {
    fn create(&self, value: &[u8], out: &mut Vec<u8>) -> Result<()> {
        self.call(self.0.create_combiner, "create_combiner", &[], value, out).map(drop)
    }

    fn merge_value(&self, combined: &[u8], value: &[u8], out: &mut Vec<u8>) -> Result<()> {
        self.call(self.0.merge_value, "merge_value", combined, value, out).map(drop)
    }

    fn merge_combined(&self, earlier: &[u8], later: &[u8], out: &mut Vec<u8>) -> Result<()> {
        self.call(self.0.merge_combiners, "merge_combiners", earlier, later, out).map(drop)
    }
}

/// # Safety
/// `options` keeps the header's rule for structs, and its callbacks keep theirs.
pub(super) unsafe fn task_options(options: *const cutdeck_task_options) -> Result<TaskOptions> {
    if options.is_null() {
        return Ok(TaskOptions::default());
    }
    // SAFETY: the caller's promise.
    let given = unsafe { read_struct(options, "the task's options") }?;
    let [host_memory, map_order] = flags(given.flags, "the task's flags")?;
    let [] = flags(given.reserved, "a reserved field")?;
    let steps = [given.create_combiner, given.merge_value, given.merge_combiners]
        .map(|step| step.is_some());
    if steps != [steps[0]; 3] {
        return Err(Error::argument(
            "a combiner needs all of create_combiner, merge_value and merge_combiners",
        ));
    }
    let comparator: Option<Arc<dyn Comparator>> = match (given.compare, given.compare_pairs) {
        (None, None) => None,
        (Some(_), None) => Some(Arc::new(Host(given))),
        (None, Some(_)) => Some(Arc::new(BatchingHost(Host(given)))),
        (Some(_), Some(_)) => {
            return Err(Error::argument("give compare or compare_pairs, not both"));
        }
    };
    let combiner = given.merge_value.map(|_| Arc::new(Host(given)) as Arc<dyn Combiner>);
    Ok(TaskOptions { callbacks: Callbacks { comparator, combiner }, host_memory, map_order })
}
