//! What describes a shuffle, and the three messages that travel between processes.

use cutdeck::stream::{Arrangement, Key, Partitioning};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyType};

use crate::arrow::{take_schema, take_stream};
use crate::call::{call, exception};

/// What `cutdeck._arguments.arrangement` returns: the number of partitions, an index into `PARTITIONINGS`,
/// `(column, descending, nulls_last)` for each key, and whether to sort.
#[derive(FromPyObject)]
pub struct Arranged(u32, usize, Vec<(String, bool, bool)>, bool);

impl From<Arranged> for Arrangement {
    fn from(Arranged(partitions, partitioning, key, sort): Arranged) -> Self {
        use Partitioning::*;
        let named = |(column, descending, nulls_last)| Key { column, descending, nulls_last };
        let partitioning = [Hash, Range, RoundRobin, Given][partitioning];
        Self { partitions, partitioning, key: key.into_iter().map(named).collect(), sort }
    }
}

#[pyclass(frozen, module = "cutdeck._native")]
pub struct Dependency(pub cutdeck::Dependency);

#[pymethods]
impl Dependency {
    #[new]
    fn new(
        py: Python<'_>,
        schema: &Bound<'_, PyAny>,
        arranged: Arranged,
        samples: Option<&Bound<'_, PyAny>>,
        deterministic: bool,
    ) -> PyResult<Self> {
        let (schema, mut samples) = (take_schema(schema)?, samples.map(take_stream).transpose()?);
        let arrangement = Arrangement::from(arranged);
        let mut dependency = call(py, |_| arrangement.dependency(&schema, samples.as_mut()))?;
        dependency.deterministic = deterministic;
        Ok(Self(dependency))
    }
}

/// Defines a Python class for a message, which pickles as the bytes that the other languages use.
macro_rules! message {
    ($(#[$doc:meta])* $name:ident { $($methods:tt)* }) => {
        $(#[$doc])*
        #[pyclass(frozen, eq, module = "cutdeck")]
        #[derive(PartialEq)]
        pub struct $name(pub cutdeck::$name);

        #[pymethods]
        impl $name {
            #[new]
            fn new(py: Python<'_>, data: &[u8]) -> PyResult<Self> {
                cutdeck::$name::from_bytes(data).map(Self).map_err(|error| exception(py, &error))
            }

            fn __bytes__<'py>(&self, py: Python<'py>) -> Bound<'py, PyBytes> {
                PyBytes::new(py, &self.0.to_bytes())
            }

            fn __reduce__<'py>(
                &self,
                py: Python<'py>,
            ) -> (Bound<'py, PyType>, (Bound<'py, PyBytes>,)) {
                (py.get_type::<Self>(), (self.__bytes__(py),))
            }

            $($methods)*
        }
    };
}

message! {
    /// A registered shuffle, which travels with each of its tasks.
    Handle {
        #[getter]
        fn shuffle_id(&self) -> u32 {
            self.0.shuffle_id()
        }

        #[getter]
        fn maps(&self) -> u32 {
            self.0.maps()
        }

        #[getter]
        fn partitions(&self) -> u32 {
            self.0.dependency().partitions
        }
    }
}

message! {
    /// Where the output of one attempt of a map is, which travels to the driver.
    MapStatus {
        #[getter]
        fn map_index(&self) -> u32 {
            self.0.map_index()
        }

        #[getter]
        fn map_id(&self) -> u64 {
            self.0.map_id()
        }

        #[getter]
        fn location(&self) -> &str {
            self.0.location()
        }

        #[getter]
        fn stored_bytes(&self) -> u64 {
            self.0.bytes()
        }
    }
}

message! {
    /// The blocks that one reducer must read, which travel to it from the driver.
    BlockList {}
}
