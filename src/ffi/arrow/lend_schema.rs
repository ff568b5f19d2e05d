//! Exports a schema to a host. arrow-schema's own export would lose metadata that is not UTF-8.

use std::ffi::CString;
use std::ptr;

use super::ArrowSchema;
use crate::ffi::error::c_text;
use crate::layout::arrow::{SchemaNode, Shape};

/// What an exported schema points into.
struct Private {
    format: CString,
    name: CString,
    metadata: Vec<u8>,
    /// The children, and then any dictionary.
    inner: Vec<ArrowSchema>,
    inner_list: Vec<*const ArrowSchema>,
}

/// The schema as it was registered.
pub(super) fn export(shape: &Shape) -> ArrowSchema {
    nest(&mut shape.nodes.iter())
}

fn nest(nodes: &mut std::slice::Iter<SchemaNode>) -> ArrowSchema {
    let node = nodes.next().expect("the schema was parsed");
    let inner = (0..node.inner()).map(|_| nest(nodes)).collect();
    let private_data = Box::into_raw(Box::new(Private {
        format: c_text(&node.format),
        name: c_text(&node.name),
        metadata: metadata(&node.metadata),
        inner,
        inner_list: Vec::new(),
    }));
    // SAFETY: it was just allocated, and nothing else has it yet.
    let Private { format, name, metadata, inner, inner_list } = unsafe { &mut *private_data };
    inner_list.extend(inner.iter_mut().map(|schema| ptr::from_mut(schema).cast_const()));
    ArrowSchema {
        format: format.as_ptr(),
        name: name.as_ptr(),
        metadata: if node.metadata.is_empty() { ptr::null() } else { metadata.as_ptr().cast() },
        flags: node.flags,
        n_children: node.children.into(),
        dictionary: if node.dictionary { inner_list[node.inner() - 1] } else { ptr::null() },
        children: if node.children == 0 { ptr::null() } else { inner_list.as_mut_ptr() },
        release: Some(release),
        private_data: private_data.cast(),
    }
}

/// The number of pairs, then each key and value after its length.
fn metadata(pairs: &[[Vec<u8>; 2]]) -> Vec<u8> {
    let mut bytes = (pairs.len() as i32).to_ne_bytes().to_vec();
    for part in pairs.as_flattened() {
        bytes.extend((part.len() as i32).to_ne_bytes());
        bytes.extend(part);
    }
    bytes
}

unsafe extern "C" fn release(schema: *mut ArrowSchema) {
    // SAFETY: by the rules of the C data interface, `schema` came from `nest` and is released once.
    // A child that the host has moved out is marked as released.
    unsafe {
        (*schema).release = None;
        for inner in &mut Box::from_raw((*schema).private_data.cast::<Private>()).inner {
            if let Some(release) = inner.release {
                release(inner);
            }
        }
    }
}
