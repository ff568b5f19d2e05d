//! The Arrow PyCapsule interface, in both directions.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::ptr::NonNull;
use std::sync::Arc;

use cutdeck::Result;
use cutdeck::stream::{ForeignBatch, ForeignSchema, ForeignStream};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyIterator};

use crate::call::Caller;

const SCHEMA: &CStr = c"arrow_schema";
const ARRAY: &CStr = c"arrow_array";
const STREAM: &CStr = c"arrow_array_stream";

fn content<T>(capsule: &Bound<'_, PyAny>, name: &CStr) -> PyResult<*mut T> {
    Ok(capsule.cast::<PyCapsule>()?.pointer_checked(Some(name))?.as_ptr().cast())
}

pub fn take_schema(capsule: &Bound<'_, PyAny>) -> PyResult<ForeignSchema> {
    // SAFETY: a capsule of this name holds such a struct, which its consumer may move out.
    Ok(unsafe { ForeignSchema::take(content(capsule, SCHEMA)?) })
}

pub fn take_stream(capsule: &Bound<'_, PyAny>) -> PyResult<ForeignStream> {
    // SAFETY: as in `take_schema`.
    Ok(unsafe { ForeignStream::take(content(capsule, STREAM)?) })
}

pub fn schema_capsule(py: Python<'_>, schema: ForeignSchema) -> PyResult<Bound<'_, PyCapsule>> {
    capsule(py, schema, SCHEMA, |schema| schema.as_mut_ptr().cast())
}

pub fn stream_capsule(py: Python<'_>, stream: ForeignStream) -> PyResult<Bound<'_, PyCapsule>> {
    capsule(py, stream, STREAM, |stream| stream.as_mut_ptr().cast())
}

/// A capsule that points to the struct inside `owner`, and drops `owner` when Python frees it.
fn capsule<'py, T>(
    py: Python<'py>,
    owner: T,
    name: &'static CStr,
    inner: fn(&mut T) -> *mut c_void,
) -> PyResult<Bound<'py, PyCapsule>> {
    unsafe extern "C" fn destroy<T>(capsule: *mut pyo3::ffi::PyObject) {
        // SAFETY: the context is the box that was made below, and this is its last use.
        drop(unsafe { Box::from_raw(pyo3::ffi::PyCapsule_GetContext(capsule).cast::<T>()) });
    }
    let owner = Box::into_raw(Box::new(owner));
    // SAFETY: the box lives until `destroy`. Setting the context of a new capsule cannot fail.
    let capsule = unsafe {
        let pointer = NonNull::new_unchecked(inner(&mut *owner));
        PyCapsule::new_with_pointer_and_destructor(py, pointer, name, Some(destroy::<T>))?
    };
    capsule.set_context(owner.cast())?;
    Ok(capsule)
}

/// The batches of a Python iterator. Each item is a stream capsule, or a pair of schema and array capsules.
pub struct Source {
    capsules: Py<PyIterator>,
    current: Option<Item>,
}

enum Item {
    Stream(ForeignStream),
    Batch(ForeignBatch),
}

impl Source {
    pub fn new(capsules: Bound<'_, PyIterator>) -> Self {
        Self { capsules: capsules.unbind(), current: None }
    }

    /// The schema of the first stream or batch, if there is one.
    pub fn schema(&mut self, caller: &Caller) -> Result<Option<Arc<ForeignSchema>>> {
        match self.item(caller)? {
            Some(Item::Stream(stream)) => stream.schema().map(Some),
            Some(Item::Batch(batch)) => Ok(Some(Arc::clone(batch.schema()))),
            None => Ok(None),
        }
    }

    pub fn next(&mut self, caller: &Caller) -> Result<Option<ForeignBatch>> {
        while let Some(Item::Stream(stream)) = self.item(caller)? {
            match stream.next_batch()? {
                None => self.current = None,
                batch => return Ok(batch),
            }
        }
        Ok(if let Some(Item::Batch(batch)) = self.current.take() { Some(batch) } else { None })
    }

    fn item(&mut self, caller: &Caller) -> Result<Option<&mut Item>> {
        if self.current.is_none() {
            self.current = caller.run(|py| {
                let next = self.capsules.bind(py).clone().next();
                next.map(|capsules| Item::take(&capsules?)).transpose()
            })?;
        }
        Ok(self.current.as_mut())
    }
}

impl Item {
    fn take(capsules: &Bound<'_, PyAny>) -> PyResult<Self> {
        if capsules.is_instance_of::<PyCapsule>() {
            return take_stream(capsules).map(Self::Stream);
        }
        let (schema, array): (Bound<'_, PyAny>, Bound<'_, PyAny>) = capsules.extract()?;
        let schema = Arc::new(take_schema(&schema)?);
        // SAFETY: as in `take_schema`. `__arrow_c_array__` gives an array with its own schema.
        Ok(Self::Batch(unsafe { ForeignBatch::take(schema, content(&array, ARRAY)?) }))
    }
}
