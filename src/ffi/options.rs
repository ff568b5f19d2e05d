//! Options for a manager or a metrics system.

use std::ffi::c_char;

use super::args::{Out, text};
use super::error::cutdeck_error;
use super::guard::{Exclusive, Shared, call, call_mut, free, object};
use crate::error::Result;
use crate::options::Options;

/// Settings for a manager or a metrics system, as strings. docs/options.md lists them.
pub struct cutdeck_options(Shared<Exclusive<Options>>);
object!(cutdeck_options, "options", Exclusive<Options>);

/// A copy of the settings, or the defaults for NULL.
pub(super) fn copy_options(options: Option<&cutdeck_options>) -> Result<Options> {
    options.map_or_else(
        || Ok(Options::new()),
        |options| options.0.get()?.with(|options| Ok(options.clone())),
    )
}

/// Makes an empty set of options.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_options_new(
    options: Option<&mut *mut cutdeck_options>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    let out = Out::new(options, "options");
    call(error, || out.create(|| Ok(cutdeck_options(Exclusive::shared(Options::new())))))
}

/// Sets one option. An unknown key or a bad value is CUTDECK_INVALID_OPTION, and changes nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_options_set(
    options: Option<&cutdeck_options>,
    key: *const c_char,
    key_len: usize,
    value: *const c_char,
    value_len: usize,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    call_mut(options, error, |options| {
        // SAFETY: the header's rule for text.
        let (key, value) =
            unsafe { (text(key, key_len, "key")?, text(value, value_len, "value")?) };
        options.set(key, value).map(drop)
    })
}

/// Frees options. Managers that were made from them are not affected.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_options_free(options: Option<Box<cutdeck_options>>) {
    free(options);
}
