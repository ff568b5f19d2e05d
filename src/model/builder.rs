//! Methods that set the fields of a dependency or a key field in one expression.

use super::{Aggregator, Dependency, KeyField, KeyOrdering, Partitioner};

/// Each sets the field of its name. Whether they go together is checked when the dependency is used.
impl Dependency {
    /// Sets how records are placed. For ranges, see [`Self::sample_ranges`].
    #[must_use]
    pub fn with_partitioner(self, partitioner: Partitioner) -> Self {
        Self { partitioner, ..self }
    }

    /// Sets the fields to hash, range and order by.
    #[must_use]
    pub fn with_key(self, fields: impl IntoIterator<Item = KeyField>) -> Self {
        Self { key: fields.into_iter().collect(), ..self }
    }

    /// Has readers sort their records.
    #[must_use]
    pub fn with_ordering(self, ordering: KeyOrdering) -> Self {
        Self { ordering: Some(ordering), ..self }
    }

    /// Has readers group or combine records with equal keys.
    #[must_use]
    pub fn with_aggregator(self, aggregator: Aggregator) -> Self {
        Self { aggregator: Some(aggregator), ..self }
    }

    /// Sets whether writers combine too.
    #[must_use]
    pub fn with_map_side_combine(self, map_side_combine: bool) -> Self {
        Self { map_side_combine, ..self }
    }

    /// Sets whether the serialized writer may be chosen.
    #[must_use]
    pub fn with_relocatable(self, relocatable: bool) -> Self {
        Self { relocatable, ..self }
    }

    /// Sets whether the map stage is a barrier stage.
    #[must_use]
    pub fn with_barrier(self, barrier: bool) -> Self {
        Self { barrier, ..self }
    }

    /// Sets whether every attempt of a map writes the same records to the same partitions.
    #[must_use]
    pub fn with_deterministic(self, deterministic: bool) -> Self {
        Self { deterministic, ..self }
    }
}

impl KeyField {
    /// The same field, with larger values first.
    #[must_use]
    pub fn descending(self) -> Self {
        Self { descending: true, ..self }
    }

    /// The same field, with nulls after every value.
    #[must_use]
    pub fn nulls_last(self) -> Self {
        Self { nulls_last: true, ..self }
    }
}
