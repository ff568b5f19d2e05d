//! Schemas, batches and streams that another Arrow library made, owned here and released when dropped.

use std::collections::HashMap;
use std::ffi::{CStr, c_int};
use std::ops::Range;
use std::sync::Arc;

use super::{ArrowArray, ArrowArrayStream, ArrowSchema, import, lend, lend_schema};
use crate::error::{Error, ErrorKind, Result};
use crate::ffi::args::Out;
use crate::layout::arrow::{Array, Built, Shape};
use crate::model::Dependency;
use crate::write::OutputWriter;

/// The schema of record batches.
pub struct ForeignSchema(ArrowSchema);

/// A record batch.
pub struct ForeignBatch {
    schema: Arc<ForeignSchema>,
    array: ArrowArray,
}

/// A stream of record batches.
pub struct ForeignStream {
    stream: ArrowArrayStream,
    schema: Option<Arc<ForeignSchema>>,
}

// SAFETY: the C data interface lets any thread read a schema, and any one thread release it.
unsafe impl Send for ForeignSchema {}
// SAFETY: as above.
unsafe impl Sync for ForeignSchema {}
// SAFETY: the same holds for an array.
unsafe impl Send for ForeignBatch {}
// SAFETY: as above.
unsafe impl Sync for ForeignBatch {}
// SAFETY: the C stream interface lets any thread use a stream, one at a time.
unsafe impl Send for ForeignStream {}

impl ForeignSchema {
    /// Moves a schema here, and marks the original as released.
    ///
    /// # Safety
    /// `schema` points to a struct that keeps the rules of the C data interface.
    pub unsafe fn take(schema: *mut ArrowSchema) -> Self {
        // SAFETY: the caller's promise. All zeros is a released schema.
        Self(unsafe { schema.replace(std::mem::zeroed()) })
    }

    pub(crate) fn of(shape: &Shape) -> Self {
        Self(lend_schema::export(shape))
    }

    /// A plain shuffle of batches of this schema, whose host gives the partition ids.
    pub fn dependency(&self, partitions: u32) -> Result<Dependency> {
        // SAFETY: the promise made to `take`.
        unsafe { import::dependency(partitions, &self.0) }
    }

    /// The struct, for a consumer to move out.
    pub fn as_mut_ptr(&mut self) -> *mut ArrowSchema {
        &mut self.0
    }
}

impl ForeignBatch {
    /// Moves a batch here, and marks the original as released.
    ///
    /// # Safety
    /// `array` points to a struct that keeps the rules of the C data interface, and has this schema.
    pub unsafe fn take(schema: Arc<ForeignSchema>, array: *mut ArrowArray) -> Self {
        // SAFETY: the caller's promise.
        Self { schema, array: unsafe { array.replace(ArrowArray::default()) } }
    }

    /// `schema` is that of the reader that made `batch`.
    pub(crate) fn of(schema: Arc<ForeignSchema>, batch: Built) -> Self {
        Self { schema, array: lend::export(batch) }
    }

    /// Its schema.
    pub fn schema(&self) -> &Arc<ForeignSchema> {
        &self.schema
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.array.length.max(0) as usize
    }

    /// Writes some of its rows. `ids` has a partition for each of those, if the shuffle needs them.
    pub(crate) fn write(
        &self,
        writer: &mut OutputWriter,
        rows: Range<usize>,
        ids: Option<&[u32]>,
    ) -> Result<()> {
        assert!(rows.end <= self.rows() && ids.is_none_or(|ids| ids.len() == rows.len()));
        let offset = self.array.offset.saturating_add(rows.start as i64);
        // A copy of the struct, which is never released.
        let slice = ArrowArray { length: rows.len() as i64, offset, ..self.array };
        let ids = ids.map_or(std::ptr::null(), <[u32]>::as_ptr);
        // SAFETY: the promise made to `take`, and the assertion above.
        unsafe { import::write(writer, &self.schema.0, &slice, ids, 0, Out::new(None, "")) }?;
        Ok(())
    }

    /// Borrows its buffers, or fails if its schema does not fit `shape`.
    pub(crate) fn borrow(&self, shape: &Shape) -> Result<Array<'_>> {
        // SAFETY: the promise made to `take`.
        unsafe { import::checked(shape, &self.schema.0, &self.array) }
    }

    /// The length of each of its buffers, by address.
    pub(crate) fn buffers(&self, shape: &Shape) -> Result<HashMap<usize, usize>> {
        let (root, mut found) = (self.borrow(shape)?, HashMap::new());
        let mut arrays = vec![&root];
        while let Some(array) = arrays.pop() {
            let buffers = array.buffers.iter().chain(&array.more_buffers);
            found.extend(buffers.map(|buffer| (buffer.as_ptr().addr(), buffer.len())));
            arrays.extend(&array.children);
        }
        Ok(found)
    }
}

impl ForeignStream {
    /// Moves a stream here, and marks the original as released.
    ///
    /// # Safety
    /// `stream` points to a struct that keeps the rules of the C stream interface.
    pub unsafe fn take(stream: *mut ArrowArrayStream) -> Self {
        // SAFETY: the caller's promise.
        Self { stream: unsafe { stream.replace(ArrowArrayStream::default()) }, schema: None }
    }

    /// The struct, for a consumer to move out.
    pub fn as_mut_ptr(&mut self) -> *mut ArrowArrayStream {
        &mut self.stream
    }

    /// The struct, which the caller must release.
    pub(super) fn into_struct(mut self) -> ArrowArrayStream {
        std::mem::take(&mut self.stream)
    }

    /// The schema of its batches.
    pub fn schema(&mut self) -> Result<Arc<ForeignSchema>> {
        if let Some(schema) = &self.schema {
            return Ok(Arc::clone(schema));
        }
        // SAFETY: all zeros is a released schema.
        let mut schema = ForeignSchema(unsafe { std::mem::zeroed() });
        self.call(self.stream.get_schema, &mut schema.0)?;
        Ok(Arc::clone(self.schema.insert(Arc::new(schema))))
    }

    /// The next batch, or `None` at the end.
    pub fn next_batch(&mut self) -> Result<Option<ForeignBatch>> {
        let mut batch = ForeignBatch { schema: self.schema()?, array: ArrowArray::default() };
        self.call(self.stream.get_next, &mut batch.array)?;
        Ok(batch.array.release.is_some().then_some(batch))
    }

    fn call<T>(
        &mut self,
        callback: Option<unsafe extern "C" fn(*mut ArrowArrayStream, *mut T) -> c_int>,
        out: &mut T,
    ) -> Result<()> {
        let callback = callback.filter(|_| self.stream.release.is_some());
        let callback = callback.ok_or_else(|| Error::argument("the stream has been consumed"))?;
        // SAFETY: the promise made to `take`, by which a message is NULL or lasts until the next call.
        let cause = unsafe {
            let code = callback(&mut self.stream, out);
            if code == 0 {
                return Ok(());
            }
            match self.stream.get_last_error.map(|message| message(&mut self.stream)) {
                Some(text) if !text.is_null() => CStr::from_ptr(text).to_string_lossy().into(),
                _ => std::io::Error::from_raw_os_error(code).to_string(),
            }
        };
        Err(Error::new(ErrorKind::CallbackFailed, format_args!("the source failed: {cause}")))
    }
}

macro_rules! released_on_drop {
    ($type:ty, $field:tt) => {
        impl Drop for $type {
            fn drop(&mut self) {
                if let Some(release) = self.$field.release {
                    // SAFETY: the struct is owned here, and has not been released or moved out.
                    unsafe { release(&mut self.$field) }
                }
            }
        }
    };
}
released_on_drop!(ForeignSchema, 0);
released_on_drop!(ForeignBatch, array);
released_on_drop!(ForeignStream, stream);
