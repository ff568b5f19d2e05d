//! `cutdeck._native`: converts arguments, releases the GIL, calls the crate and raises its errors.
//! The Python modules beside it give these classes their defaults and their documentation.

mod arrow;
mod call;
mod manager;
mod messages;
mod metrics;
mod shuffle;
mod tasks;

use std::ffi::OsString;
use std::process::ExitCode;

use pyo3::prelude::*;

/// Runs the `cutdeck` command, and returns whether it succeeded.
#[pyfunction]
fn command(py: Python<'_>, arguments: Vec<OsString>) -> bool {
    py.detach(|| cutdeck_cli::run(arguments)) == ExitCode::SUCCESS
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    call::initialize(module.py())?;
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(command, module)?)?;
    module.add_function(wrap_pyfunction!(shuffle::shuffle, module)?)?;
    module.add_function(wrap_pyfunction!(shuffle::close_all, module)?)?;
    module.add_class::<manager::Manager>()?;
    module.add_class::<messages::BlockList>()?;
    module.add_class::<messages::Dependency>()?;
    module.add_class::<messages::Handle>()?;
    module.add_class::<messages::MapStatus>()?;
    module.add_class::<metrics::Metrics>()?;
    module.add_class::<metrics::Source>()?;
    module.add_class::<shuffle::Shuffled>()?;
    module.add_class::<tasks::Reader>()?;
    module.add_class::<tasks::Writer>()
}
