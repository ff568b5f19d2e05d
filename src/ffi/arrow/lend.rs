//! Gives a batch to a host. Any child may be moved out and outlive the rest.
//!
//! A wide batch has thousands of arrays, so their structs are allocated together. Each array frees its
//! buffers when it is released, and the last one frees the structs.

use std::ptr;
use std::sync::Arc;

use bytes::Bytes;

use super::ArrowArray;
use crate::layout::arrow::{Built, Form};

/// What an array's `private_data` points to.
struct Private {
    /// Taken when the array is released.
    owned: Option<(Arc<Structs>, [Option<Bytes>; 3])>,
    buffers: [*const u8; 4],
    /// The last buffer of views holds the size of their text.
    text_len: i64,
    children: *mut [ArrowArray],
}

/// Three lists with room for an item for each array of a batch. An array's children are neighbours there.
/// The vectors stay empty: their items are written and read only through pointers, and need no drop.
struct Structs {
    privates: Vec<Private>,
    arrays: Vec<ArrowArray>,
    pointers: Vec<*const ArrowArray>,
}

// SAFETY: it only owns memory, which any thread may free.
unsafe impl Send for Structs {}
// SAFETY: nothing is done with a shared reference to it.
unsafe impl Sync for Structs {}

/// Fills [`Structs`].
struct Exporter {
    structs: Arc<Structs>,
    privates: *mut Private,
    arrays: *mut ArrowArray,
    pointers: *mut *const ArrowArray,
    /// How many items of each list are taken.
    used: usize,
}

fn count(array: &Built) -> usize {
    1 + array.children.iter().map(count).sum::<usize>()
}

pub(super) fn export(batch: Built) -> ArrowArray {
    let len = count(&batch);
    let mut structs = Structs {
        privates: Vec::with_capacity(len),
        arrays: Vec::with_capacity(len),
        pointers: Vec::with_capacity(len),
    };
    let mut exporter = Exporter {
        privates: structs.privates.as_mut_ptr(),
        arrays: structs.arrays.as_mut_ptr(),
        pointers: structs.pointers.as_mut_ptr(),
        structs: Arc::new(structs),
        used: 1,
    };
    // SAFETY: item 0 is the batch's, and there is room for all inside it.
    unsafe { exporter.export(batch, 0) }
}

impl Exporter {
    /// # Safety
    /// Item `at` is this array's alone, and the lists have room after `used` for all the arrays inside it.
    unsafe fn export(&mut self, array: Built, at: usize) -> ArrowArray {
        let Built { form, len, null_count, validity, buffers: [first, second], children, .. } =
            array;
        let start =
            |bytes: &Option<Bytes>| bytes.as_ref().map_or(ptr::null(), |bytes| bytes.as_ptr());
        let skipped = usize::from(form == Form::NoBitmap);
        let n_buffers =
            1 - skipped + first.iter().chain(&second).count() + usize::from(form == Form::Views);
        let (inner, inner_at) = (children.len(), self.used);
        let n_children = if form == Form::Dictionary { 0 } else { inner };
        self.used += inner;
        // SAFETY: the caller's promise.
        unsafe {
            for (at, child) in (inner_at..).zip(children) {
                let child = self.export(child, at);
                self.arrays.add(at).write(child);
                self.pointers.add(at).write(self.arrays.add(at));
            }
            let private = self.privates.add(at);
            let text_len = (&raw const (*private).text_len).cast();
            private.write(Private {
                buffers: [start(&validity), start(&first), start(&second), text_len],
                text_len: second.as_ref().map_or(0, |text| text.len() as i64),
                children: ptr::slice_from_raw_parts_mut(self.arrays.add(inner_at), inner),
                owned: Some((Arc::clone(&self.structs), [validity, first, second])),
            });
            ArrowArray {
                length: len as i64,
                null_count: null_count as i64,
                offset: 0,
                n_buffers: n_buffers as i64,
                n_children: n_children as i64,
                buffers: (&raw mut (*private).buffers).cast::<*const u8>().add(skipped),
                children: if n_children == 0 { ptr::null() } else { self.pointers.add(inner_at) },
                dictionary: if form == Form::Dictionary {
                    self.arrays.add(inner_at)
                } else {
                    ptr::null()
                },
                release: Some(release),
                private_data: private.cast(),
            }
        }
    }
}

unsafe extern "C" fn release(array: *mut ArrowArray) {
    // SAFETY: by the rules of the C data interface, `array` came from `export` and is released once. A child
    // that the host has moved out is marked as released. `_owned` keeps the structs alive to the end.
    unsafe {
        (*array).release = None;
        let private = (*array).private_data.cast::<Private>();
        let (_owned, children) = ((*private).owned.take(), (*private).children);
        for child in (0..children.len()).map(|at| children.cast::<ArrowArray>().add(at)) {
            if let Some(release) = (*child).release {
                release(child);
            }
        }
    }
}
