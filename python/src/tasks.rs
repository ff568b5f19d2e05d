//! Writers and readers.

use std::sync::{Arc, Mutex};

use cutdeck::stream::{Batches, Destination, interruptibly};
use cutdeck::{Canceller, OutputWriter, Result, TaskControl};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyIterator};

use crate::arrow::{Source, schema_capsule, stream_capsule};
use crate::call::{Caller, call, exception, lock, on_main_thread, stream_interrupt};
use crate::messages::MapStatus;

#[pyclass(frozen, module = "cutdeck._native")]
pub struct Writer {
    /// Locked only with the GIL released, since the thread that holds this lock may be waiting for the GIL.
    kind: Mutex<Kind>,
    canceller: Canceller,
}

enum Kind {
    Map(cutdeck::Writer),
    File(OutputWriter),
}

impl Writer {
    pub fn of_map(writer: cutdeck::Writer) -> Self {
        Self { canceller: writer.canceller(), kind: Mutex::new(Kind::Map(writer)) }
    }

    pub fn of_file(writer: OutputWriter) -> Self {
        Self { canceller: writer.canceller(), kind: Mutex::new(Kind::File(writer)) }
    }

    /// Runs `work` so that Ctrl-C cancels it: joining spills or uploading can take minutes.
    fn long<T: Send>(&self, caller: &Caller, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        if !on_main_thread() {
            return work();
        }
        interruptibly(&self.canceller, &mut || caller.check_signals(), work)
    }
}

#[pymethods]
impl Writer {
    /// `ids` holds 32-bit numbers in the machine's byte order.
    fn write(&self, capsules: Bound<'_, PyIterator>, ids: Option<&[u8]>) -> PyResult<()> {
        let (py, mut source) = (capsules.py(), Source::new(capsules));
        call(py, move |caller| {
            let numbers = |ids: &[u8]| -> Vec<_> {
                ids.as_chunks().0.iter().copied().map(u32::from_ne_bytes).collect()
            };
            let mut kind = lock(&self.kind);
            let destination = match &mut *kind {
                Kind::Map(writer) => Destination::Map(writer),
                Kind::File(writer) => Destination::File(writer),
            };
            let (ids, interrupt) = (ids.map(numbers), &mut || caller.check_signals());
            destination.write_all(&mut || source.next(caller), ids.as_deref(), interrupt)
        })
    }

    fn commit(&self, py: Python<'_>) -> PyResult<MapStatus> {
        let status = call(py, |caller| match &mut *lock(&self.kind) {
            Kind::Map(writer) => self.long(caller, || writer.commit()).map(Some),
            Kind::File(_) => Ok(None),
        })?;
        status
            .map(MapStatus)
            .ok_or_else(|| PyTypeError::new_err("a file writer has `finish`, not `commit`"))
    }

    fn finish(&self, py: Python<'_>) -> PyResult<Vec<u64>> {
        let summary = call(py, |caller| match &mut *lock(&self.kind) {
            Kind::File(writer) => self.long(caller, || writer.finish()).map(Some),
            Kind::Map(_) => Ok(None),
        })?;
        summary
            .map(|file| file.lengths)
            .ok_or_else(|| PyTypeError::new_err("a map writer has `commit`, not `finish`"))
    }

    fn abort(&self, py: Python<'_>) {
        self.canceller.cancel();
        py.detach(|| match &mut *lock(&self.kind) {
            Kind::Map(writer) => writer.abort(),
            Kind::File(writer) => writer.abort(),
        });
    }

    fn figures(&self, py: Python<'_>) -> Vec<u64> {
        let figures = py.detach(|| match &*lock(&self.kind) {
            Kind::Map(writer) => writer.figures(),
            Kind::File(writer) => writer.figures(),
        });
        figures.as_slice().to_vec()
    }
}

#[pyclass(frozen, module = "cutdeck._native")]
pub struct Reader(pub Arc<Batches>);

#[pymethods]
impl Reader {
    fn schema<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        schema_capsule(py, self.0.schema())
    }

    fn stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        stream_capsule(py, self.0.export(stream_interrupt))
    }

    fn check(&self, py: Python<'_>) -> PyResult<()> {
        self.0.failure().map_or(Ok(()), |error| Err(exception(py, error)))
    }

    fn close(&self, py: Python<'_>) {
        py.detach(|| self.0.close());
    }

    fn figures(&self) -> Vec<u64> {
        self.0.figures().as_slice().to_vec()
    }
}
