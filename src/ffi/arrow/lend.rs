//! Gives an array to a host, with one allocation for each field. Any child may be moved out and outlive the rest.

use std::ptr;

use super::ArrowArray;
use crate::layout::arrow::{Built, Bytes, Form};

/// What an exported array points into.
struct Private {
    _memory: (Option<Bytes>, [Option<Bytes>; 2]),
    buffers: [*const u8; 4],
    /// The last buffer of views holds the size of their text.
    text_len: i64,
    children: Vec<ArrowArray>,
    child_list: Vec<*const ArrowArray>,
}

pub(super) fn export(array: Built) -> ArrowArray {
    let Built { form, len, null_count, validity, buffers, children, .. } = array;
    let start = |bytes: &Option<Bytes>| bytes.as_ref().map_or(ptr::null(), |bytes| bytes.as_ptr());
    let skipped = usize::from(form == Form::NoBitmap);
    let n_buffers =
        1 - skipped + buffers.iter().flatten().count() + usize::from(form == Form::Views);
    let n_children = if form == Form::Dictionary { 0 } else { children.len() };
    let private_data = Box::into_raw(Box::new(Private {
        buffers: [start(&validity), start(&buffers[0]), start(&buffers[1]), ptr::null()],
        text_len: buffers[1].as_ref().map_or(0, |text| text.len() as i64),
        _memory: (validity, buffers),
        children: children.into_iter().map(export).collect(),
        child_list: Vec::new(),
    }));
    // SAFETY: it was just allocated, and nothing else has it yet.
    let Private { buffers, text_len, children, child_list, .. } = unsafe { &mut *private_data };
    buffers[3] = ptr::from_ref(text_len).cast();
    child_list.extend(children.iter_mut().map(|child| ptr::from_mut(child).cast_const()));
    ArrowArray {
        length: len as i64,
        null_count: null_count as i64,
        offset: 0,
        n_buffers: n_buffers as i64,
        n_children: n_children as i64,
        buffers: buffers[skipped..].as_mut_ptr(),
        children: if n_children == 0 { ptr::null() } else { child_list.as_mut_ptr() },
        dictionary: if form == Form::Dictionary { child_list[0] } else { ptr::null() },
        release: Some(release),
        private_data: private_data.cast(),
    }
}

unsafe extern "C" fn release(array: *mut ArrowArray) {
    // SAFETY: by the rules of the C data interface, `array` came from `export` and is released once.
    // A child that the host has moved out is marked as released.
    unsafe {
        (*array).release = None;
        for child in &mut Box::from_raw((*array).private_data.cast::<Private>()).children {
            if let Some(release) = child.release {
                release(child);
            }
        }
    }
}
