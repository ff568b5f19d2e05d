//! Turns C arguments into Rust values, and checks what can be checked of their pointers.

use std::ffi::{CStr, c_char};

use crate::error::{Error, ErrorKind, Result};

/// Pass this as the length of a text that ends at its first NUL byte.
pub const CUTDECK_NUL_TERMINATED: usize = u64::MAX as usize;

/// No struct of ours will come near this size, so a larger one was not initialized.
const LARGEST_STRUCT: usize = 4096;

pub(super) fn required<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.ok_or_else(|| Error::argument(format_args!("{name} is NULL")))
}

/// An out-parameter, emptied at once so that a failed call leaves nothing to free.
pub(super) struct Out<'a, T>(Option<&'a mut T>, &'static str);

impl<'a, T: Default> Out<'a, T> {
    pub fn new(mut out: Option<&'a mut T>, name: &'static str) -> Self {
        if let Some(out) = &mut out {
            **out = T::default();
        }
        Self(out, name)
    }

    pub fn required(self) -> Result<&'a mut T> {
        required(self.0, self.1)
    }

    /// Sets it, unless the caller passed NULL.
    pub fn set(self, value: T) {
        if let Some(out) = self.0 {
            *out = value;
        }
    }
}

impl<T> Out<'_, *mut T> {
    /// Hands a new object to the caller.
    pub fn create(self, make: impl FnOnce() -> Result<T>) -> Result<()> {
        let out = self.required()?;
        *out = Box::into_raw(Box::new(make()?));
        Ok(())
    }
}

fn check_array<T>(data: *const T, len: usize, name: &str) -> Result<()> {
    let problem = match () {
        () if data.is_null() => "is NULL",
        () if !data.is_aligned() => "is misaligned",
        () if len > isize::MAX as usize / size_of::<T>() => "has an impossible length",
        () => return Ok(()),
    };
    Err(Error::argument(format_args!("{name} {problem}")))
}

/// # Safety
/// Unless it is NULL, `data` points to `len` items that nothing changes during `'a`.
pub(super) unsafe fn slice<'a, T>(data: *const T, len: usize, name: &str) -> Result<&'a [T]> {
    if len == 0 {
        return Ok(&[]);
    }
    // SAFETY: the caller's promise, and the check.
    check_array(data, len, name).map(|()| unsafe { std::slice::from_raw_parts(data, len) })
}

/// # Safety
/// Unless it is NULL, `data` points to `len` items that nothing else uses during `'a`.
pub(super) unsafe fn slice_mut<'a, T>(data: *mut T, len: usize, name: &str) -> Result<&'a mut [T]> {
    if len == 0 {
        return Ok(&mut []);
    }
    // SAFETY: the caller's promise, and the check.
    check_array(data, len, name).map(|()| unsafe { std::slice::from_raw_parts_mut(data, len) })
}

/// # Safety
/// As for [`slice`]. With [`CUTDECK_NUL_TERMINATED`], `data` reaches a NUL byte.
pub(super) unsafe fn text<'a>(data: *const c_char, len: usize, name: &str) -> Result<&'a str> {
    // SAFETY: the caller's promise; NULL is refused before it is read.
    let bytes = unsafe {
        match len {
            CUTDECK_NUL_TERMINATED => {
                check_array(data, 1, name).map(|()| CStr::from_ptr(data).to_bytes())?
            }
            _ => slice(data.cast::<u8>(), len, name)?,
        }
    };
    std::str::from_utf8(bytes)
        .map_err(|cause| Error::argument(format_args!("{name} is not UTF-8: {cause}")))
}

/// A C struct that starts with its own size, so that it can grow.
///
/// # Safety
/// It is `repr(C)` with no padding, starts with a `usize`, and every bit pattern is a valid value.
pub(super) unsafe trait SizePrefixed: Copy {}

/// # Safety
/// Unless it is NULL, `from` points to as many bytes as its first field says.
unsafe fn struct_bytes<T: SizePrefixed>(from: *const T, name: &str) -> Result<usize> {
    // SAFETY: the caller's promise covers at least the first field.
    let size = unsafe { slice(from.cast::<usize>(), 1, name)? }[0];
    // A host that wrote the sizeof of a pointer would otherwise pass a struct with no fields, such as an empty
    // batch.
    if size <= size_of::<usize>()
        || size > LARGEST_STRUCT
        || !size.is_multiple_of(size_of::<usize>())
    {
        return Err(Error::argument(format_args!(
            "the struct_size of {name} is {size}: set it to the struct's sizeof"
        )));
    }
    Ok(size)
}

/// Copies a struct in. Fields that an older host lacks are zero; fields that it sets and we lack are refused.
///
/// # Safety
/// Unless it is NULL, `from` points to as many bytes as its first field says.
#[inline(always)]
pub(super) unsafe fn read_struct<T: SizePrefixed>(from: *const T, name: &str) -> Result<T> {
    // SAFETY: the caller's promise.
    let bytes = unsafe { slice(from.cast::<u8>(), struct_bytes(from, name)?, name)? };
    if bytes.len() == size_of::<T>() {
        // SAFETY: every bit pattern is a valid `T`. Unlike the copy below, this reads only what is used.
        return Ok(unsafe { from.read_unaligned() });
    }
    let (known, unknown) = bytes.split_at(bytes.len().min(size_of::<T>()));
    if unknown.iter().any(|byte| *byte != 0) {
        return Err(Error::new(
            ErrorKind::Unsupported,
            format_args!("{name} sets fields that need a newer cutdeck"),
        ));
    }
    let mut value = std::mem::MaybeUninit::<T>::zeroed();
    // SAFETY: `known` is no longer than `T`, and every bit pattern is a valid `T`.
    unsafe {
        value.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(known.as_ptr(), known.len());
        Ok(value.assume_init())
    }
}

/// A struct that the caller wants filled, checked before the call does any work.
pub(super) struct OutStruct<'a, T>(&'a mut [u8], std::marker::PhantomData<T>);

impl<T: SizePrefixed> OutStruct<'_, T> {
    /// Zeroes everything but the size.
    ///
    /// # Safety
    /// Unless it is NULL, `to` points to as many bytes as its first field says, which nothing else uses.
    pub unsafe fn new(to: *mut T, name: &str) -> Result<Self> {
        // SAFETY: the caller's promise.
        let bytes = unsafe { slice_mut(to.cast::<u8>(), struct_bytes(to, name)?, name)? };
        let fields = &mut bytes[size_of::<usize>()..];
        fields.fill(0);
        Ok(Self(fields, std::marker::PhantomData))
    }

    pub fn set(self, value: &T) {
        let len = self.0.len().min(size_of::<T>() - size_of::<usize>());
        // SAFETY: `len` bytes follow the first field of both structs.
        unsafe {
            self.0.as_mut_ptr().copy_from_nonoverlapping(
                std::ptr::from_ref(value).cast::<u8>().add(size_of::<usize>()),
                len,
            )
        };
    }
}

/// The item numbered `number`, for an enumeration that counts from 0.
pub(super) fn choose<T: Copy>(choices: &[T], number: u32, name: &str) -> Result<T> {
    choices
        .get(number as usize)
        .copied()
        .ok_or_else(|| Error::argument(format_args!("{name} has the unknown value {number}")))
}

/// Whether each of the first `N` bits is set. Any other bit is refused.
pub(super) fn flags<const N: usize>(bits: u32, name: &str) -> Result<[bool; N]> {
    if bits >> N != 0 {
        return Err(Error::argument(format_args!("{name} has unknown bits: {bits:#x}")));
    }
    Ok(std::array::from_fn(|bit| bits >> bit & 1 == 1))
}
