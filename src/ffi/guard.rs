//! The boundary that every export runs inside: no panic leaves it, and objects guard their own use.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};

use super::args::required;
use super::error::{CUTDECK_OK, cutdeck_error, status_of};
use crate::error::{Error, ErrorKind, Result};
use crate::faults::{self, Point};
use crate::lock::lock;
use crate::thread::Process;

/// What a successful call returns: nothing, or a status that is not an error.
pub(super) trait Success {
    fn status(self) -> i32;
}

impl Success for () {
    fn status(self) -> i32 {
        CUTDECK_OK
    }
}

impl Success for i32 {
    fn status(self) -> i32 {
        self
    }
}

fn to_status(error: Option<&mut *mut cutdeck_error>, result: Result<impl Success>) -> i32 {
    if let Some(out) = error {
        *out = result.as_ref().err().map_or(std::ptr::null_mut(), cutdeck_error::boxed);
    }
    result.map_or_else(|error| status_of(&error), Success::status)
}

fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    Error::catch_panic(|| {
        faults::maybe_panic(Point::Export);
        work()
    })
}

/// Runs an export that belongs to no object.
pub(super) fn call<S: Success>(
    error: Option<&mut *mut cutdeck_error>,
    work: impl FnOnce() -> Result<S>,
) -> i32 {
    to_status(error, guarded(work))
}

/// Runs an export that has no way to report failure.
pub(super) fn or<T>(fallback: T, work: impl FnOnce() -> T) -> T {
    guarded(|| Ok(work())).unwrap_or(fallback)
}

/// An object that any number of threads may use at once. A panic poisons it, and it alone.
pub(super) struct Shared<T> {
    value: T,
    process: Process,
    poison: OnceLock<Error>,
}

impl<T> Shared<T> {
    pub fn new(value: T) -> Self {
        Self { value, process: Process::current(), poison: OnceLock::new() }
    }

    /// The value, for a call that belongs to another object.
    pub fn get(&self) -> Result<&T> {
        if self.process.is_known_ancestor() {
            return Err(Error::state("this object belongs to the process that forked this one"));
        }
        self.poison.get().map_or(Ok(&self.value), |panic| Err(panic.clone()))
    }
}

/// An object whose calls take turns.
pub(super) struct Exclusive<T> {
    value: Mutex<T>,
    /// The thread inside a call, or 0.
    holder: AtomicUsize,
}

impl<T> Exclusive<T> {
    pub fn shared(value: T) -> Shared<Self> {
        Shared::new(Self { value: Mutex::new(value), holder: AtomicUsize::new(0) })
    }

    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> Result<R>) -> Result<R> {
        thread_local!(static MARK: u8 = const { 0 });
        let thread = MARK.with(|mark| std::ptr::from_ref(mark).addr());
        if self.holder.load(Ordering::Relaxed) == thread {
            return Err(Error::state("a callback must not call the object that called it"));
        }
        let mut value = lock(&self.value);
        self.holder.store(thread, Ordering::Relaxed);
        let result = Error::catch_panic(|| work(&mut value));
        self.holder.store(0, Ordering::Relaxed);
        result
    }
}

/// An opaque C type.
pub(super) trait Object: Sized {
    type Value;
    const NAME: &'static str;

    fn shared(&self) -> &Shared<Self::Value>;
}

/// Implements [`Object`] for a struct whose first field is its [`Shared`].
macro_rules! object {
    ($type:ty, $name:literal, $value:ty) => {
        impl $crate::ffi::guard::Object for $type {
            type Value = $value;
            const NAME: &'static str = $name;

            fn shared(&self) -> &$crate::ffi::guard::Shared<$value> {
                &self.0
            }
        }
    };
}
pub(super) use object;

/// Runs an export on a shared object.
pub(super) fn call_on<O: Object, S: Success>(
    object: Option<&O>,
    error: Option<&mut *mut cutdeck_error>,
    work: impl FnOnce(&O::Value) -> Result<S>,
) -> i32 {
    to_status(error, required(object, O::NAME).and_then(|object| run_on(object.shared(), work)))
}

/// Runs a call from the host on a shared object, which a panic poisons.
pub(super) fn run_on<T, R>(shared: &Shared<T>, work: impl FnOnce(&T) -> Result<R>) -> Result<R> {
    guarded(|| work(shared.get()?)).inspect_err(|error| {
        if error.kind() == ErrorKind::Panic {
            let _ = shared.poison.set(error.clone());
        }
    })
}

/// Runs an export on an object whose calls take turns.
pub(super) fn call_mut<T, S: Success>(
    object: Option<&impl Object<Value = Exclusive<T>>>,
    error: Option<&mut *mut cutdeck_error>,
    work: impl FnOnce(&mut T) -> Result<S>,
) -> i32 {
    call_on(object, error, |exclusive| exclusive.with(work))
}

/// Frees an object. A forked child only forgets it, since its threads and files are the parent's.
pub(super) fn free(object: Option<Box<impl Object>>) {
    match object {
        Some(object) if object.shared().process.is_ancestor() => std::mem::forget(object),
        object => or((), move || drop(object)),
    }
}
