//! An array that a reader has assembled, before it is exported to C or converted for arrow-rs.

use std::sync::{Arc, OnceLock};

use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_data::ArrayData;
use bytes::Bytes;

use super::array::{Array, Encoding};
use super::node::{Kind, Node};
use crate::error::{Error, Result};

/// An Arrow array with an offset of zero. It is valid by construction, except that its strings may not be UTF-8.
#[derive(Clone, Default)]
pub(crate) struct Built {
    pub form: Form,
    pub len: usize,
    pub null_count: usize,
    pub validity: Option<Bytes>,
    pub buffers: [Option<Bytes>; 2],
    pub children: Vec<Built>,
    /// For a dictionary that batches share: its form in arrow-rs, so that its strings are checked once.
    pub converted: Option<Arc<OnceLock<ArrayData>>>,
}

/// How an array's layout in the C data interface differs from the usual: a validity bitmap, buffers, children.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Form {
    #[default]
    Usual,
    /// Nulls, unions and runs have no validity bitmap.
    NoBitmap,
    /// Its child is its dictionary.
    Dictionary,
    /// An extra buffer gives the size of its text.
    Views,
}

impl Built {
    /// Borrows it in the form that the shredder takes.
    pub(super) fn as_array(&self, node: &Node) -> Array<'_> {
        let node = node.declared();
        let ends = node.run_ends();
        let children = self.children.iter().zip(ends.iter().chain(&node.children));
        Array {
            encoding: Encoding::of(&node.data_type),
            len: self.len,
            offset: 0,
            validity: self.validity.as_deref().map(|bitmap| (bitmap, 0)),
            buffers: self.buffers.each_ref().map(|buffer| buffer.as_deref().unwrap_or_default()),
            more_buffers: Vec::new(),
            children: children.map(|(child, node)| child.as_array(node)).collect(),
        }
    }

    /// Converts it to arrow-rs's form. Fails if a string is not UTF-8.
    pub fn into_data(mut self, node: &Node) -> Result<ArrayData> {
        if let Some(shared) = self.converted.take() {
            let data = shared.get().cloned().map_or_else(|| self.into_data(node), Ok)?;
            return Ok(shared.get_or_init(|| data).clone());
        }
        let (Self { len, validity, buffers, children, .. }, node) = (self, node.declared());
        let ends = node.run_ends();
        let children = children.into_iter().zip(ends.iter().chain(&node.children));
        let nulls = |bitmap: Bytes| NullBuffer::new(BooleanBuffer::new(bitmap.into(), 0, len));
        let array = ArrayData::builder(node.data_type.clone())
            .len(len)
            .nulls(validity.map(nulls))
            .buffers(buffers.into_iter().flatten().map(Into::into).collect())
            .child_data(
                children.map(|(child, node)| child.into_data(node)).collect::<Result<_>>()?,
            );
        if matches!(node.kind, Kind::Text { .. }) {
            let invalid = |cause| {
                Error::argument(format_args!("field \"{}\" is not valid: {cause}", node.path))
            };
            return array.build().map_err(invalid);
        }
        if cfg!(debug_assertions) {
            return Ok(array.build().expect("the assembler makes valid arrays"));
        }
        #[allow(unsafe_code)]
        // SAFETY: the assembler computed every length, offset and index, from streams that `Table::new` checked.
        Ok(unsafe { array.build_unchecked() })
    }
}
