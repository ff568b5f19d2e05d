//! `cutdeck.shuffle`.

use std::sync::{Arc, Mutex, Weak};

use cutdeck::stream::{self, Input, Progress};
use cutdeck::{Error, ErrorKind};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyIterator};

use crate::arrow::{Source, schema_capsule};
use crate::call::{call, exception, lock, options};
use crate::messages::Arranged;
use crate::tasks::Reader;

/// The shuffles that `close_all` closes at exit. Python need not free its objects then, and other libraries
/// may still hold their streams, so their files would otherwise stay.
static OPEN: Mutex<Vec<Weak<stream::Shuffled>>> = Mutex::new(Vec::new());

#[pyclass(frozen, module = "cutdeck._native")]
pub struct Shuffled(Arc<stream::Shuffled>);

/// `report` is called now and then with the rows that have been sampled and placed.
#[pyfunction]
pub fn shuffle(
    capsules: Bound<'_, PyIterator>,
    rows_in_memory: Option<usize>,
    arranged: Arranged,
    pairs: Vec<(String, String)>,
    threads: Option<usize>,
    report: Py<PyAny>,
) -> PyResult<Shuffled> {
    let (py, mut source, report) = (capsules.py(), Source::new(capsules), &report);
    let shuffled = call(py, move |caller| {
        let options = options(&pairs)?;
        let schema = source.schema(caller)?.ok_or_else(|| {
            Error::new(ErrorKind::InvalidArgument, "the source has no batch, and so no schema: give an empty table or a RecordBatchReader")
        })?;
        let mut report = |Progress { sampled, placed }| {
            if !caller.is_due() {
                return Ok(());
            }
            caller
                .run(|py| py.check_signals().and_then(|()| report.call1(py, (sampled, placed))))?;
            Ok(())
        };
        let input = Input { schema: &schema, source: &mut || source.next(caller), rows_in_memory };
        stream::shuffle(input, &arranged.into(), &options, threads, &mut report)
    })?;
    let mut open = lock(&OPEN);
    open.retain(|shuffled| shuffled.strong_count() > 0);
    open.push(Arc::downgrade(&shuffled));
    Ok(Shuffled(shuffled))
}

#[pyfunction]
pub fn close_all(py: Python<'_>) -> PyResult<()> {
    let open = std::mem::take(&mut *lock(&OPEN));
    let closed = || open.iter().filter_map(Weak::upgrade).map(|shuffled| shuffled.close());
    call(py, |_| closed().fold(Ok(()), Result::and))
}

#[pymethods]
impl Shuffled {
    fn rows(&self) -> u64 {
        self.0.rows()
    }

    fn schema<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        schema_capsule(py, self.0.schema().map_err(|error| exception(py, &error))?)
    }

    fn read(&self, py: Python<'_>, start: u32, end: u32, rows: usize) -> PyResult<Reader> {
        call(py, |_| self.0.read(start..end, rows).map(Reader))
    }

    fn check(&self, py: Python<'_>) -> PyResult<()> {
        self.0.failure().map_or(Ok(()), |error| Err(exception(py, error)))
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        call(py, |_| self.0.close())
    }

    fn figures(&self) -> Vec<u64> {
        self.0.figures().as_slice().to_vec()
    }
}
