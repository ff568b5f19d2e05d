//! The manager.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use cutdeck::stream::{Batches, Extent};
use cutdeck::{ALL_MAPS, CommitOutcome, Error, ErrorKind, Loss, OutputFiles, Result, TaskOptions};
use pyo3::prelude::*;

use crate::call::{call, lock, options};
use crate::messages::{BlockList, Dependency, Handle, MapStatus};
use crate::metrics::Metrics;
use crate::tasks::{Reader, Writer};

#[pyclass(frozen, module = "cutdeck._native")]
pub struct Manager(Mutex<Option<Arc<cutdeck::Manager>>>);

impl Manager {
    fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&cutdeck::Manager) -> Result<T> + Send,
    ) -> PyResult<T> {
        call(py, |_| {
            let manager = lock(&self.0).clone();
            let closed = || Error::new(ErrorKind::InvalidState, "the manager has been closed");
            work(&*manager.ok_or_else(closed)?)
        })
    }
}

#[pymethods]
impl Manager {
    #[new]
    fn new(
        py: Python<'_>,
        pairs: Vec<(String, String)>,
        metrics: Option<&Metrics>,
    ) -> PyResult<Self> {
        call(py, |_| {
            let manager = cutdeck::Manager::new(&options(&pairs)?)?;
            metrics.map_or(Ok(()), |metrics| manager.report_to(&metrics.0))?;
            Ok(Self(Mutex::new(Some(Arc::new(manager)))))
        })
    }

    fn close(&self, py: Python<'_>) {
        py.detach(|| drop(lock(&self.0).take()));
    }

    fn register(&self, py: Python<'_>, id: u32, maps: u32, of: &Dependency) -> PyResult<Handle> {
        self.with(py, |manager| manager.register_shuffle(id, maps, of.0.clone()).map(Handle))
    }

    fn unregister(&self, py: Python<'_>, handle: &Handle) -> PyResult<()> {
        self.with(py, |manager| manager.unregister_shuffle(&handle.0))
    }

    fn writer(&self, py: Python<'_>, handle: &Handle, index: u32, id: u64) -> PyResult<Writer> {
        let task = TaskOptions::default();
        self.with(py, |manager| manager.get_writer(&handle.0, index, id, &task).map(Writer::of_map))
    }

    fn file_writer(
        &self,
        py: Python<'_>,
        dependency: &Dependency,
        data: PathBuf,
        spill: PathBuf,
    ) -> PyResult<Writer> {
        let (files, task) = (OutputFiles::new(data, spill), TaskOptions::default());
        self.with(py, |manager| manager.open_output_writer(&dependency.0, files, &task))
            .map(Writer::of_file)
    }

    fn commit(&self, py: Python<'_>, status: &MapStatus) -> PyResult<&'static str> {
        Ok(match self.with(py, |manager| manager.commit_map_status(status.0.clone()))? {
            CommitOutcome::Won => "won",
            CommitOutcome::Superseded => "superseded",
            CommitOutcome::WonRerunReaders => "won-rerun-readers",
        })
    }

    fn missing_maps(&self, py: Python<'_>, handle: &Handle) -> PyResult<Vec<u32>> {
        self.with(py, |manager| manager.missing_maps(&handle.0))
    }

    fn report_lost_map(&self, py: Python<'_>, handle: &Handle, map_id: u64) -> PyResult<u32> {
        self.with(py, |manager| manager.report_lost(&handle.0, Loss::Attempt(map_id)))
    }

    fn report_lost_location(&self, py: Python<'_>, handle: &Handle, place: &str) -> PyResult<u32> {
        self.with(py, |manager| manager.report_lost(&handle.0, Loss::Location(place)))
    }

    fn partition_bytes(&self, py: Python<'_>, handle: &Handle) -> PyResult<Vec<u64>> {
        let partitions = 0..handle.0.dependency().partitions;
        self.with(py, |manager| manager.partition_bytes(&handle.0, 0..ALL_MAPS, partitions))
    }

    fn finalize_merge(&self, py: Python<'_>, handle: &Handle) -> PyResult<u32> {
        self.with(py, |manager| manager.finalize_merge(&handle.0))
    }

    fn plan_read(
        &self,
        py: Python<'_>,
        handle: &Handle,
        maps: (u32, u32),
        partitions: (u32, u32),
    ) -> PyResult<BlockList> {
        let (maps, partitions) = (maps.0..maps.1, partitions.0..partitions.1);
        self.with(py, |manager| manager.plan_read(&handle.0, maps, partitions).map(BlockList))
    }

    fn reader(
        &self,
        py: Python<'_>,
        handle: &Handle,
        blocks: &BlockList,
        rows: usize,
    ) -> PyResult<Reader> {
        self.with(py, |manager| {
            let mut task = TaskOptions::default();
            task.map_order = true;
            let reader = manager.open_block_reader(&handle.0, blocks.0.clone(), &task)?;
            Batches::of_reader(handle.0.dependency(), reader, rows).map(Reader)
        })
    }

    fn file_reader(
        &self,
        py: Python<'_>,
        dependency: &Dependency,
        partition: u32,
        extents: Vec<(PathBuf, u64, u64)>,
        rows: usize,
    ) -> PyResult<Reader> {
        let extent = |(path, start, end)| Extent { path, bytes: start..end };
        let extents = extents.into_iter().map(extent).collect();
        self.with(py, |manager| Batches::of_files(manager, &dependency.0, partition, extents, rows))
            .map(Reader)
    }

    fn figures(&self, py: Python<'_>) -> PyResult<Vec<u64>> {
        self.with(py, |manager| Ok(manager.figures().as_slice().to_vec()))
    }

    fn server_url(&self, py: Python<'_>) -> PyResult<Option<String>> {
        self.with(py, |manager| Ok(manager.server_url().map(str::to_owned)))
    }
}
