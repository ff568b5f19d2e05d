//! A host's gauges, sinks and sources behind the Rust interfaces.

use std::ffi::c_void;
use std::sync::Arc;

use super::reading::{cutdeck_report, cutdeck_section, cutdeck_value, with_report, with_section};
use super::registry::cutdeck_registry;
use crate::error::Result;
use crate::ffi::args::{SizePrefixed, read_struct, required};
use crate::ffi::callbacks::cutdeck_reply;
use crate::ffi::guard::Shared;
use crate::metrics::config::Section;
use crate::metrics::sinks::Sink;
use crate::metrics::{Registry, Snapshot, Value};

/// Says that cutdeck is done with `user_data`. It runs once, on any thread, after every other callback
/// with that data has ended.
pub type cutdeck_release_callback = Option<unsafe extern "C" fn(user_data: *mut c_void)>;

/// Fills `value`, which arrives zeroed; a text is copied as soon as the callback returns. It runs on any
/// thread, perhaps on several at once. It must not throw or longjmp, nor start, stop, free or ask for a
/// report of a metrics system, and it may make any other call. The same holds for sinks and sources.
pub type cutdeck_gauge_callback =
    Option<unsafe extern "C" fn(user_data: *mut c_void, value: *mut cutdeck_value)>;

/// Takes a report, which is valid during the call. It returns 0, or any other code with an optional
/// message in `reply`.
pub type cutdeck_report_callback = Option<
    unsafe extern "C" fn(
        user_data: *mut c_void,
        report: *const cutdeck_report,
        reply: *mut cutdeck_reply,
    ) -> i32,
>;

/// Opens one sink, on the thread that starts or adds it. It may set `state`, which arrives as `user_data`.
/// It returns 0, or any other code with an optional message in `reply`.
pub type cutdeck_open_sink_callback = Option<
    unsafe extern "C" fn(
        user_data: *mut c_void,
        section: *const cutdeck_section,
        state: *mut *mut c_void,
        reply: *mut cutdeck_reply,
    ) -> i32,
>;

/// Adds one source's metrics to `registry`, which is borrowed for the call, on the thread that starts the
/// system. It returns 0, or any other code with an optional message in `reply` to have the source skipped.
pub type cutdeck_source_callback = Option<
    unsafe extern "C" fn(
        user_data: *mut c_void,
        section: *const cutdeck_section,
        registry: *const cutdeck_registry,
        reply: *mut cutdeck_reply,
    ) -> i32,
>;

/// A kind of sink that the host implements. Only `report` is required.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct cutdeck_sink_class {
    pub struct_size: usize,
    /// Kept until `release`, which runs even if the call that was given this struct fails.
    pub user_data: *mut c_void,
    pub open: cutdeck_open_sink_callback,
    /// Gets the sink's state. It runs on the sink's own thread: each period, on request, and at the stop.
    pub report: cutdeck_report_callback,
    /// Gets the state of a sink that was opened, after its last report.
    pub close: cutdeck_release_callback,
    pub release: cutdeck_release_callback,
}

// SAFETY: a number, a raw pointer and optional function pointers, with no padding.
unsafe impl SizePrefixed for cutdeck_sink_class {}

/// A host's pointer, which it gets back when this is dropped.
pub(super) struct UserData {
    pub pointer: *mut c_void,
    pub release: cutdeck_release_callback,
}

// SAFETY: the header says that these callbacks run on any thread.
unsafe impl Send for UserData {}
// SAFETY: and on several at once.
unsafe impl Sync for UserData {}

impl Drop for UserData {
    fn drop(&mut self) {
        if let Some(release) = self.release {
            // SAFETY: the host promised that the callback has this type.
            unsafe { release(self.pointer) };
        }
    }
}

pub(super) fn read_gauge(read: cutdeck_gauge_callback, data: &UserData) -> Option<Value> {
    let mut value = cutdeck_value::default();
    // SAFETY: the host promised that the callback has this type, and that its text is readable.
    let parsed = unsafe {
        read?(data.pointer, &mut value);
        value.parse()
    };
    parsed.inspect_err(|error| log::warn!("a host's gauge is left out: {error}")).ok()?
}

pub(super) fn deliver(
    report: cutdeck_report_callback,
    user_data: *mut c_void,
    snapshot: &Snapshot,
) -> Result<()> {
    let callback = required(report, "report")?;
    with_report(snapshot, |report| {
        // SAFETY: the host promised that the callback has this type.
        cutdeck_reply::of("report", |reply| unsafe { callback(user_data, report, reply) }).map(drop)
    })
}

pub(super) fn make_source(
    fill: cutdeck_source_callback,
    data: &UserData,
    section: &Section,
) -> Result<Registry> {
    let (callback, registry) = (required(fill, "fill")?, Registry::new());
    let lent = cutdeck_registry(Shared::new(registry.clone()));
    with_section(section.name(), section.options(), |section| {
        // SAFETY: the host promised that the callback has this type.
        cutdeck_reply::of("source", |reply| unsafe {
            callback(data.pointer, section, &lent, reply)
        })
    })?;
    Ok(registry)
}

pub(super) struct SinkClass {
    data: UserData,
    open: cutdeck_open_sink_callback,
    report: cutdeck_report_callback,
    close: cutdeck_release_callback,
}

impl SinkClass {
    /// # Safety
    /// `class` keeps the header's rule for structs, and its callbacks keep theirs.
    pub unsafe fn new(class: *const cutdeck_sink_class) -> Result<Arc<Self>> {
        // SAFETY: the caller's promise.
        let cutdeck_sink_class { user_data, open, report, close, release, .. } =
            unsafe { read_struct(class, "sink_class") }?;
        let data = UserData { pointer: user_data, release };
        required(report, "the sink class's report")?;
        Ok(Arc::new(Self { data, open, report, close }))
    }

    pub fn open<'a>(
        self: &Arc<Self>,
        name: &str,
        options: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Box<dyn Sink>> {
        let mut state = self.data.pointer;
        if let Some(open) = self.open {
            with_section(name, options, |section| {
                // SAFETY: the host promised that the callback has this type.
                cutdeck_reply::of("open", |reply| unsafe {
                    open(self.data.pointer, section, &mut state, reply)
                })
            })?;
        }
        Ok(Box::new(HostSink {
            state: UserData { pointer: state, release: self.close },
            class: self.clone(),
        }))
    }
}

struct HostSink {
    // Declared first, so that the sink is closed before its class is released.
    state: UserData,
    class: Arc<SinkClass>,
}

impl Sink for HostSink {
    fn report(&mut self, snapshot: &Snapshot) -> Result<()> {
        deliver(self.class.report, self.state.pointer, snapshot)
    }
}
