//! What every call into the crate shares: the GIL, signals, errors and log lines.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use cutdeck::{Error, ErrorKind, Options, Result};
use log::{Level, LevelFilter, Log, Metadata, Record};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;

/// Taking the GIL can cost a wait of 5 ms, so long calls look for signals no more often than this.
const SIGNAL_PERIOD: Duration = Duration::from_millis(40);
const MOST_LOG_LINES: usize = 1000;

static MAIN_THREAD: OnceLock<libc::pthread_t> = OnceLock::new();
/// Lines wait here for the next call to return, since a thread that took the GIL to log could deadlock.
static LOG_LINES: Lines = Lines(Mutex::new(Vec::new()));

struct Lines(Mutex<Vec<(Level, String)>>);

impl Log for Lines {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &Record<'_>) {
        let mut lines = lock(&self.0);
        if lines.len() < MOST_LOG_LINES {
            lines.push((record.level(), record.args().to_string()));
        }
    }

    fn flush(&self) {}
}

pub fn initialize(py: Python<'_>) -> PyResult<()> {
    let main = py.import("threading")?.call_method0("main_thread")?.getattr("ident")?.extract()?;
    MAIN_THREAD.get_or_init(|| main);
    Ok(())
}

/// Only the main thread handles signals. Other threads must not take the GIL to look for them: the library
/// that started such a thread may be waiting for it with the GIL held.
#[allow(unsafe_code)]
pub fn on_main_thread() -> bool {
    // SAFETY: it takes no arguments, and cannot fail.
    MAIN_THREAD.get() == Some(&unsafe { libc::pthread_self() })
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Lets a call that has released the GIL run Python code, and keeps any exception from that.
pub struct Caller {
    /// The first such exception, which [`call`] raises in place of the crate's error.
    raised: Mutex<Option<PyErr>>,
    checked: Mutex<Instant>,
}

impl Caller {
    pub fn run<T>(&self, work: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T> {
        Python::attach(work).map_err(|exception| {
            lock(&self.raised).get_or_insert(exception);
            Error::new(ErrorKind::Cancelled, "Python raised an exception")
        })
    }

    /// Whether it is time to look for signals again.
    pub fn is_due(&self) -> bool {
        let mut checked = lock(&self.checked);
        let due = checked.elapsed() >= SIGNAL_PERIOD;
        if due {
            *checked = Instant::now();
        }
        due
    }

    /// Fails if a signal's handler raises, as that of Ctrl-C does.
    pub fn check_signals(&self) -> Result<()> {
        if on_main_thread() && self.is_due() { self.run(|py| py.check_signals()) } else { Ok(()) }
    }
}

/// Runs `work` without the GIL.
pub fn call<T: Send>(
    py: Python<'_>,
    work: impl FnOnce(&Caller) -> Result<T> + Send,
) -> PyResult<T> {
    // The logger is not set at import, since the `cutdeck` command sets its own.
    if log::set_logger(&LOG_LINES).is_ok() {
        log::set_max_level(LevelFilter::Info);
    }
    let caller = Caller { raised: Mutex::default(), checked: Mutex::new(Instant::now()) };
    let outcome = py.detach(|| work(&caller));
    let lines = std::mem::take(&mut *lock(&LOG_LINES.0));
    for (level, line) in lines {
        let logger = py.import("logging")?.call_method1("getLogger", ("cutdeck",))?;
        // Python's levels count down from 40, for an error, in tens.
        logger.call_method1("log", (50 - 10 * level as u32, "%s", line))?;
    }
    let raised = lock(&caller.raised).take();
    raised.map_or_else(|| outcome.map_err(|error| exception(py, &error)), Err)
}

/// Looks for Ctrl-C while another library reads one of our streams. That library turns our error into an
/// exception of its own, so the signal is set again, for Python to raise `KeyboardInterrupt` afterwards.
#[allow(unsafe_code)]
pub fn stream_interrupt() -> Result<()> {
    let check = |py: Python<'_>| {
        py.check_signals().map_err(|exception| {
            let error = Error::new(ErrorKind::Cancelled, &exception);
            if exception.is_instance_of::<PyKeyboardInterrupt>(py) {
                // SAFETY: it may be called at any time.
                unsafe { pyo3::ffi::PyErr_SetInterrupt() };
            }
            error
        })
    };
    if on_main_thread() { Python::attach(check) } else { Ok(()) }
}

/// The exception of `cutdeck.errors` that stands for `error`.
pub fn exception(py: Python<'_>, error: &Error) -> PyErr {
    let block = error.failed_block().map(|block| {
        (&block.location, block.shuffle_id, block.map_index, block.map_id, block.partition)
    });
    let arguments = (format!("{:?}", error.kind()), error.to_string(), block);
    let made = py.import("cutdeck.errors").and_then(|all| all.call_method1("_of_kind", arguments));
    made.map_or_else(|failure| failure, PyErr::from_value)
}

pub fn options(pairs: &[(String, String)]) -> Result<Options> {
    let mut options = Options::new();
    pairs.iter().try_for_each(|(key, value)| options.set(key, value).map(drop))?;
    Ok(options)
}
