//! A shuffle described by the names of its columns.

use arrow_schema::Schema;

use super::sample::Sample;
use super::{ForeignSchema, ForeignStream};
use crate::error::{Error, Result};
use crate::model::{Dependency, KeyField, KeyOrdering, Partitioner};

/// A key column.
#[derive(Clone, Debug)]
pub struct Key {
    /// Its name.
    pub column: String,
    /// Whether larger values come first.
    pub descending: bool,
    /// Whether nulls come after every value, in either direction.
    pub nulls_last: bool,
}

/// How rows are placed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Partitioning {
    /// By ids that the host gives.
    Given,
    /// By Spark's hash of the key.
    Hash,
    /// In ranges of the key, of about equal size.
    Range,
    /// In equal shares.
    RoundRobin,
}

/// Where rows go, and in what order.
#[derive(Clone, Debug)]
pub struct Arrangement {
    /// The number of partitions.
    pub partitions: u32,
    /// How rows are placed in them.
    pub partitioning: Partitioning,
    /// The columns to hash, range and sort by.
    pub key: Vec<Key>,
    /// Whether each partition is sorted by the key.
    pub sort: bool,
}

impl Arrangement {
    /// The dependency for batches of `schema`. Range bounds are chosen to divide `samples` evenly; without
    /// samples there are no bounds yet.
    pub fn dependency(
        &self,
        schema: &ForeignSchema,
        samples: Option<&mut ForeignStream>,
    ) -> Result<Dependency> {
        let mut dependency = schema.dependency(self.partitions)?;
        let columns = dependency.arrow_schema()?;
        dependency.key = self.key.iter().map(|key| key.field(columns)).collect::<Result<_>>()?;
        dependency.ordering = self.sort.then_some(KeyOrdering::Fields);
        dependency.partitioner = match self.partitioning {
            Partitioning::Given => Partitioner::Given,
            Partitioning::Hash => Partitioner::Hash,
            Partitioning::Range => Partitioner::Range(Vec::new()),
            Partitioning::RoundRobin => Partitioner::RoundRobin,
        };
        dependency.check()?;
        let Some(samples) = samples else { return Ok(dependency) };
        if self.partitioning != Partitioning::Range {
            return Err(Error::argument("samples were given, but only ranges use them"));
        }
        let mut batches = Vec::new();
        while let Some(batch) = samples.next_batch()? {
            let array = batch.borrow(dependency.shape()?)?;
            dependency.add_key_orders(&array)?;
            batches.push(batch);
        }
        let (sample, mut first_row) = (Sample::new(&dependency), 0);
        for batch in batches {
            sample.add(&batch, 0..batch.rows(), first_row)?;
            first_row += batch.rows() as u64;
        }
        Ok(sample.ranges())
    }
}

impl Key {
    fn field(&self, schema: &Schema) -> Result<KeyField> {
        let &Self { ref column, descending, nulls_last } = self;
        let names = || schema.fields().iter().map(|field| field.name());
        let mut places = (0..).zip(names()).filter(|(_, name)| *name == column);
        let problem = match (places.next(), places.next()) {
            (Some((position, _)), None) => {
                return Ok(KeyField { descending, nulls_last, ..KeyField::column(position) });
            }
            (Some(_), Some(_)) => format!("several columns are named {column:?}"),
            (None, _) => {
                let distance = |name: &&String| {
                    strsim::levenshtein(&name.to_lowercase(), &column.to_lowercase())
                };
                let nearest = names().min_by_key(distance);
                let hint = nearest.map(|name| format!("; the nearest is {name:?}"));
                format!("there is no column {column:?}{}", hint.unwrap_or_default())
            }
        };
        Err(Error::argument(problem))
    }
}
