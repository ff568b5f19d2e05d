//! The metrics system: its life cycle, sources and sinks.

pub mod callbacks;
pub mod executor;
pub mod reading;
pub mod registry;

use std::ffi::{c_char, c_void};
use std::time::Duration;

use self::callbacks::{
    SinkClass, UserData, cutdeck_release_callback, cutdeck_report_callback, cutdeck_sink_class,
    cutdeck_source_callback, deliver, make_source,
};
use self::registry::cutdeck_registry;
use crate::error::Error;
use crate::ffi::args::{Out, required, text};
use crate::ffi::bytes::cutdeck_bytes;
use crate::ffi::error::cutdeck_error;
use crate::ffi::guard::{Shared, call, call_on, free, object};
use crate::ffi::manager::cutdeck_manager;
use crate::ffi::options::{copy_options, cutdeck_options};
use crate::metrics::system::MetricsSystem;

/// A metrics system: the sources and sinks of one instance, such as the driver or an executor. Any number of
/// threads may call it at once.
pub struct cutdeck_metrics(Shared<MetricsSystem>);
object!(cutdeck_metrics, "metrics", MetricsSystem);

/// Makes the metrics system of an instance, such as "driver" or "executor", and reads its configuration.
/// `options` may be NULL, or those of a manager. Nothing runs until cutdeck_metrics_start.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_metrics_new(
    instance: *const c_char,
    instance_len: usize,
    options: Option<&cutdeck_options>,
    metrics: Option<&mut *mut cutdeck_metrics>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    let out = Out::new(metrics, "metrics");
    call(error, || {
        // SAFETY: the header's rule for text.
        let instance = unsafe { text(instance, instance_len, "instance") }?;
        out.create(|| {
            Ok(cutdeck_metrics(Shared::new(MetricsSystem::new(instance, &copy_options(options)?)?)))
        })
    })
}

/// Reports the figures of `manager` as the sources `executor`, `shuffle` and, if it has a block server,
/// `blockServer`. A metrics system can follow only one manager. The two may be freed in either order.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_metrics_follow(
    metrics: Option<&cutdeck_metrics>,
    manager: Option<&cutdeck_manager>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    call_on(metrics, error, |metrics| required(manager, "manager")?.0.get()?.report_to(metrics))
}

/// Before the start: lets the configuration pick a sink of the host's, as `*.sink.NAME.class=CLASS_NAME`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_metrics_define_sink(
    metrics: Option<&cutdeck_metrics>,
    class_name: *const c_char,
    class_name_len: usize,
    sink_class: *const cutdeck_sink_class,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    // SAFETY: the header's rule for structs.
    let class = unsafe { SinkClass::new(sink_class) };
    call_on(metrics, error, |metrics| {
        // SAFETY: the header's rule for text.
        let (name, class) = (unsafe { text(class_name, class_name_len, "class_name") }?, class?);
        metrics.define_sink(name, move |section| {
            let opened = class.open(section.name(), section.options());
            opened.map_err(|cause| Error::new(cause.kind(), section.error("class", &cause)))
        })
    })
}

/// Before the start: lets the configuration pick a source of the host's, as `*.source.NAME.class=CLASS_NAME`.
/// `user_data` is kept until `release`, which may be NULL, and which runs even if this call fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_metrics_define_source(
    metrics: Option<&cutdeck_metrics>,
    class_name: *const c_char,
    class_name_len: usize,
    fill: cutdeck_source_callback,
    user_data: *mut c_void,
    release: cutdeck_release_callback,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    let data = UserData { pointer: user_data, release };
    call_on(metrics, error, |metrics| {
        // SAFETY: the header's rule for text.
        let name = unsafe { text(class_name, class_name_len, "class_name") }?;
        required(fill, "fill")?;
        metrics.define_source(name, move |section| make_source(fill, &data, section))
    })
}

/// Adds a source, at any time. If the name is taken, that is logged and the call does nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_metrics_register_source(
    metrics: Option<&cutdeck_metrics>,
    name: *const c_char,
    name_len: usize,
    registry: Option<&cutdeck_registry>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    call_on(metrics, error, |metrics| {
        // SAFETY: the header's rule for text.
        let name = unsafe { text(name, name_len, "name") }?;
        metrics.register_source(name, required(registry, "registry")?.0.get()?).map(drop)
    })
}

/// Removes a source from later reports. If there is none of that name, nothing happens.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_metrics_remove_source(
    metrics: Option<&cutdeck_metrics>,
    name: *const c_char,
    name_len: usize,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    call_on(metrics, error, |metrics| {
        // SAFETY: the header's rule for text.
        metrics.remove_source(unsafe { text(name, name_len, "name") }?);
        Ok(())
    })
}

/// Starts the configured sources and sinks. What it skips is logged, and fills `warnings`, which may be NULL,
/// with a line each. After a failure nothing runs, and the system can be started again.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_metrics_start(
    metrics: Option<&cutdeck_metrics>,
    warnings: Option<&mut cutdeck_bytes>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    let out = Out::new(warnings, "warnings");
    call_on(metrics, error, |metrics| {
        let lines: String = metrics.start()?.into_iter().map(|warning| warning + "\n").collect();
        if let Ok(out) = out.required() {
            *out = lines.into_bytes().into();
        }
        Ok(())
    })
}

/// After the start: adds a sink that the configuration does not name. The period is at least 1000 ms.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_metrics_add_sink(
    metrics: Option<&cutdeck_metrics>,
    name: *const c_char,
    name_len: usize,
    period_millis: u64,
    sink_class: *const cutdeck_sink_class,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    // SAFETY: the header's rule for structs.
    let class = unsafe { SinkClass::new(sink_class) };
    call_on(metrics, error, |metrics| {
        // SAFETY: the header's rule for text.
        let name = unsafe { text(name, name_len, "name") }?;
        metrics.add_sink(name, Duration::from_millis(period_millis), class?.open(name, [])?)
    })
}

/// Gives the port that the servlets listen on, or 0 if they do not.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_metrics_port(
    metrics: Option<&cutdeck_metrics>,
    port: Option<&mut u16>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    let out = Out::new(port, "port");
    call_on(metrics, error, |metrics| {
        out.required().map(|out| *out = metrics.address().map_or(0, |address| address.port()))
    })
}

/// Has every sink report now. It blocks until all have, and fails if one did.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_metrics_report(
    metrics: Option<&cutdeck_metrics>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    call_on(metrics, error, MetricsSystem::report)
}

/// Reads every metric, whether or not the system runs, and calls `report` once, on this thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_metrics_read(
    metrics: Option<&cutdeck_metrics>,
    report: cutdeck_report_callback,
    user_data: *mut c_void,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    call_on(metrics, error, |metrics| deliver(report, user_data, &metrics.snapshot()))
}

/// Makes a last report to every sink, closes them and joins their threads. Safe to repeat.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_metrics_stop(
    metrics: Option<&cutdeck_metrics>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    call_on(metrics, error, MetricsSystem::stop)
}

/// Stops a metrics system if it runs, and frees it.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_metrics_free(metrics: Option<Box<cutdeck_metrics>>) {
    free(metrics);
}
