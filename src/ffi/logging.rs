//! Logging, which stays silent until the host asks for it.

use std::ffi::{c_char, c_void};
use std::sync::{Arc, LazyLock, PoisonError, RwLock};

use log::{LevelFilter, Log, Metadata, Record};

use super::args::choose;
use super::error::{c_text, cutdeck_error};
use super::guard::call;
use crate::error::{Error, Result};

/// Log level: nothing.
pub const CUTDECK_LOG_OFF: u32 = 0;
/// Log level: failures that no call could report.
pub const CUTDECK_LOG_ERROR: u32 = 1;
/// Log level: trouble that cutdeck worked around.
pub const CUTDECK_LOG_WARN: u32 = 2;
/// Log level: a line for each shuffle.
pub const CUTDECK_LOG_INFO: u32 = 3;
/// Log level: a line for each commit and spill.
pub const CUTDECK_LOG_DEBUG: u32 = 4;

/// Receives one log line. Both texts are NUL-terminated, and valid during the call. It runs on any thread,
/// perhaps on several at once, and must not call cutdeck, throw or longjmp.
pub type cutdeck_log_callback = Option<
    unsafe extern "C" fn(
        user_data: *mut c_void,
        level: u32,
        target: *const c_char,
        message: *const c_char,
    ),
>;

struct HostLog(cutdeck_log_callback, *mut c_void);

// SAFETY: the header says that the callback runs on any thread.
unsafe impl Send for HostLog {}
// SAFETY: and on several at once.
unsafe impl Sync for HostLog {}

impl Log for HostLog {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &Record<'_>) {
        let (target, message) = (c_text(record.target()), c_text(&record.args().to_string()));
        if let Some(callback) = self.0 {
            // SAFETY: the host promised that the callback has this type, and that its data lives on.
            unsafe { callback(self.1, record.level() as u32, target.as_ptr(), message.as_ptr()) };
        }
    }

    fn flush(&self) {}
}

/// The `log` crate takes one logger for good, so this one passes lines to the latest choice.
struct Switch(RwLock<Option<Arc<dyn Log>>>);

static SWITCH: Switch = Switch(RwLock::new(None));

impl Switch {
    fn current(&self) -> Option<Arc<dyn Log>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl Log for Switch {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        self.current().is_some_and(|logger| logger.enabled(metadata))
    }

    fn log(&self, record: &Record<'_>) {
        self.current().inspect(|logger| logger.log(record));
    }

    fn flush(&self) {}
}

fn switch_to(logger: Arc<dyn Log>, level: LevelFilter) -> Result<()> {
    static INSTALLED: LazyLock<bool> = LazyLock::new(|| log::set_logger(&SWITCH).is_ok());
    if !*INSTALLED {
        return Err(Error::state(
            "the Rust program that links cutdeck has a logger, which gets its lines",
        ));
    }
    let old = SWITCH.0.write().unwrap_or_else(PoisonError::into_inner).replace(logger);
    log::set_max_level(level);
    while old.as_ref().is_some_and(|old| Arc::strong_count(old) > 1) {
        std::thread::yield_now();
    }
    Ok(())
}

/// Sends the process's log lines, up to a CUTDECK_LOG_ level, to `callback`; NULL turns logging off.
/// `user_data` is kept. When this returns, the last call of any earlier callback has ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_log_to_callback(
    level: u32,
    callback: cutdeck_log_callback,
    user_data: *mut c_void,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    use LevelFilter::*;
    call(error, || {
        let level = choose(&[Off, Error, Warn, Info, Debug], level, "level")?;
        switch_to(Arc::new(HostLog(callback, user_data)), callback.map_or(Off, |_| level))
    })
}

/// Sends log lines to standard error, filtered by the environment variable CUTDECK_LOG in env_logger's
/// syntax, or up to CUTDECK_LOG_INFO without it. It replaces any callback.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_log_to_stderr(error: Option<&mut *mut cutdeck_error>) -> i32 {
    call(error, || {
        let logger =
            env_logger::Builder::from_env(env_logger::Env::new().filter_or("CUTDECK_LOG", "info"))
                .build();
        let level = logger.filter();
        switch_to(Arc::new(logger), level)
    })
}
