//! The description of a shuffle, and the rules for which descriptions make sense.

use std::any::Any;
use std::panic::RefUnwindSafe;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::aggregate::{BuiltIn, Fold};
use super::bounds::BoundsInUse;
use super::key::Key;
use super::order::{Order, Rule};
use super::partition::Placer;
use super::{
    Aggregator, Batch, Combiner, Comparator, KeyField, Layout, MAX_RECORD_BYTES, Partitioner, Width,
};
use crate::error::{Error, Result};
use crate::memory::Budget;

/// The most partitions in a shuffle.
pub const MAX_PARTITIONS: u32 = 1 << 26;
/// The most maps in a shuffle.
pub const MAX_MAPS: u32 = 1 << 24;
/// The most fields in a row, or in a key.
pub const MAX_FIELDS: u32 = 1 << 20;

/// The order in which a reader delivers records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum KeyOrdering {
    /// By the key fields.
    Fields,
    /// By the task's [`Comparator`].
    Host,
}

/// The host's functions, which each process supplies for itself.
#[derive(Clone, Default)]
pub struct Callbacks {
    /// For [`KeyOrdering::Host`].
    pub comparator: Option<Arc<dyn Comparator>>,
    /// For [`Aggregator::Host`].
    pub combiner: Option<Arc<dyn Combiner>>,
}

impl std::fmt::Debug for Callbacks {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_struct("Callbacks")
            .field("has_comparator", &self.comparator.is_some())
            .field("has_combiner", &self.combiner.is_some())
            .finish()
    }
}

/// The schema of the Arrow layout. Other layouts have no bytes.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct StoredSchema {
    pub bytes: Vec<u8>,
    /// What the layout makes of the bytes. The first task that needs it fills it in.
    #[serde(skip)]
    pub parsed: OnceLock<Arc<dyn Any + Send + Sync + RefUnwindSafe>>,
}

impl PartialEq for StoredSchema {
    fn eq(&self, other: &Self) -> bool {
        self.bytes == other.bytes
    }
}

impl Eq for StoredSchema {}

impl std::fmt::Debug for StoredSchema {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} bytes", self.bytes.len())
    }
}

/// What a shuffle moves, and how. Start from [`Self::new`], and set its fields or chain the `with_` methods.
///
/// ```
/// use cutdeck::*;
///
/// // Rows of 16 fields, hashed by the fourth, and read back with its largest values first.
/// let dependency = Dependency::new(200, Layout::Rows { fields: 16 })
///     .with_partitioner(Partitioner::Hash)
///     .with_key([KeyField::new(3, KeyType::Int64).descending()])
///     .with_ordering(KeyOrdering::Fields);
/// let handle = Manager::new(&Options::new())?.register_shuffle(0, 8, dependency)?;
/// assert!(handle.dependency().key[0].descending);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Dependency {
    /// The number of reduce partitions.
    pub partitions: u32,
    /// What records look like.
    pub layout: Layout,
    /// How records are placed.
    pub partitioner: Partitioner,
    /// The fields to hash, range and order by. For bytes, none means the whole key as bytes.
    pub key: Vec<KeyField>,
    /// The order of a reader's records, if any.
    pub ordering: Option<KeyOrdering>,
    /// What readers do with equal keys, if anything.
    pub aggregator: Option<Aggregator>,
    /// Whether writers combine too.
    pub map_side_combine: bool,
    /// Spark's flag of the same name, which rules out the serialized writer when false.
    pub relocatable: bool,
    /// Whether the map stage is a barrier stage, whose output is never push-merged.
    pub barrier: bool,
    /// Whether every attempt of a map writes the same records to the same partitions.
    pub deterministic: bool,
    pub(crate) schema: StoredSchema,
}

impl Dependency {
    /// A plain shuffle whose host gives the partition ids.
    pub fn new(partitions: u32, layout: Layout) -> Self {
        Self {
            partitions,
            layout,
            partitioner: Partitioner::Given,
            key: Vec::new(),
            ordering: None,
            aggregator: None,
            map_side_combine: false,
            relocatable: true,
            barrier: false,
            deterministic: false,
            schema: StoredSchema::default(),
        }
    }

    /// Chooses range partitioning, with bounds that split `samples` evenly. Set the key and ordering
    /// first. Exactly one sample fewer than there are partitions makes those samples the bounds.
    /// In the bytes layout, the samples' values are not read.
    ///
    /// # Errors
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the samples do not fit the layout and key, or the
    /// dependency's parts conflict. An error of the comparator is passed on.
    pub fn sample_ranges(&mut self, samples: Batch<'_>, callbacks: &Callbacks) -> Result<()> {
        self.layout.check_records()?;
        self.partitioner = Partitioner::Range(Vec::new());
        self.check()?;
        self.set_bounds(samples, callbacks)
    }

    pub(crate) fn set_bounds(&mut self, samples: Batch<'_>, callbacks: &Callbacks) -> Result<()> {
        let order = self.order(callbacks, false)?;
        let column = order.key.subject(samples.keys, samples.values);
        column.check("sample", self.subject_width(&order.key), samples.count)?;
        let mut subjects: Vec<_> = (0..samples.count).map(|at| column.get(at)).collect();
        for (at, subject) in subjects.iter().enumerate() {
            order
                .key
                .check(subject)
                .map_err(|problem| Error::argument(format_args!("sample {at} {problem}")))?;
        }
        let compare = |left, right| order.compare((left, left), (right, right));
        let mut scratch = subjects.clone();
        super::merge_sort(&mut subjects, &mut scratch, &compare)?;
        let (gaps, partitions) = (subjects.len() + 1, self.partitions as usize);
        let bounds = (1..partitions.min(gaps))
            .map(|bound| subjects[bound * gaps / partitions.min(gaps) - 1].to_vec());
        self.partitioner = Partitioner::Range(bounds.collect());
        Ok(())
    }

    /// A copy for those that place no records, and so need not hold range bounds.
    pub(crate) fn without_bounds(&self) -> Self {
        let partitioner = match &self.partitioner {
            Partitioner::Range(_) => Partitioner::Range(Vec::new()),
            other => other.clone(),
        };
        Self { partitioner, key: self.key.clone(), schema: self.schema.clone(), ..*self }
    }

    /// The layout of the records that readers deliver: combining replaces the values.
    pub fn read_layout(&self) -> Layout {
        match self.aggregator.and_then(Aggregator::combined_width) {
            Some(value) => Layout::Bytes { key: self.layout.key(), value },
            None => self.layout,
        }
    }

    /// The layout of the records in a map's output.
    pub fn stored_layout(&self) -> Layout {
        if self.map_side_combine { self.read_layout() } else { self.layout }
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.check_limits()?;
        let key = self.key()?;
        let arrow = matches!(self.layout, Layout::Arrow { .. });
        let rows = arrow || matches!(self.layout, Layout::Rows { .. });
        let keyless = !rows && self.layout.key() == Width::Fixed(0);
        let ranged = matches!(self.partitioner, Partitioner::Range(_));
        let hashed = self.partitioner == Partitioner::Hash;
        let ordered = ranged || self.ordering.is_some() || self.aggregator.is_some();
        let uses_fields = hashed || ordered && self.ordering != Some(KeyOrdering::Host);
        let combines = self.aggregator.and_then(Aggregator::combined_width).is_some();
        let numeric = matches!(
            self.aggregator,
            Some(Aggregator::Sum(_) | Aggregator::Min(_) | Aggregator::Max(_))
        );
        if arrow && cfg!(not(feature = "arrow")) {
            return Err(Error::not_arrow());
        }
        let rules = [
            (
                arrow == self.schema.bytes.is_empty(),
                "the Arrow layout needs a schema, and no other takes one",
            ),
            (
                arrow && self.ordering == Some(KeyOrdering::Host),
                "Arrow rows are ordered by key columns, not by a comparator",
            ),
            (
                keyless && self.layout.value() == Width::Fixed(0),
                "records have neither keys nor values",
            ),
            (
                keyless && (hashed || ordered),
                "hashing, ranges, orderings and aggregators need keys",
            ),
            (
                rows && uses_fields && self.key.is_empty(),
                "hashing or ordering rows needs key fields",
            ),
            (
                !uses_fields && !self.key.is_empty(),
                "key fields are set, but nothing hashes or orders by them",
            ),
            (rows && combines, "combining needs keys and values: use the bytes layout"),
            (
                numeric && self.layout.value() != Width::Fixed(8),
                "sum, min and max need values of a fixed width of 8",
            ),
            (
                self.map_side_combine && !combines,
                "map-side combine needs an aggregator that combines",
            ),
            (
                self.partitioner == Partitioner::RoundRobin && self.aggregator.is_some(),
                "round-robin would part equal keys, so it cannot serve an aggregator",
            ),
        ];
        if let Some((_, problem)) = rules.iter().find(|(broken, _)| *broken) {
            return Err(Error::argument(problem));
        }
        let Partitioner::Range(bounds) = &self.partitioner else { return Ok(()) };
        let width = self.subject_width(&key);
        let fits = |bound: &Vec<u8>| {
            key.check(bound).is_ok()
                && (width == Width::Variable || width == Width::Fixed(bound.len() as u32))
        };
        if bounds.len() >= self.partitions as usize || !bounds.iter().all(fits) {
            return Err(Error::argument(
                "range bounds must be whole keys, fewer than the partitions",
            ));
        }
        Ok(())
    }

    fn check_limits(&self) -> Result<()> {
        if self.partitions == 0 {
            return Err(Error::argument("a shuffle needs at least one partition"));
        }
        let fixed = |width| if let Width::Fixed(width) = width { width as usize } else { 0 };
        let fields = if let Layout::Rows { fields } = self.layout { fields as usize } else { 0 };
        [
            ("partitions", self.partitions as usize, MAX_PARTITIONS as usize),
            ("fields", fields.max(self.key.len()), MAX_FIELDS as usize),
            (
                "bytes in a record",
                fixed(self.layout.key()) + fixed(self.layout.value()),
                MAX_RECORD_BYTES,
            ),
        ]
        .into_iter()
        .try_for_each(|(what, count, limit)| Error::check_limit(what, count, limit))
    }

    fn subject_width(&self, key: &Key) -> Width {
        key.subject(self.layout.for_sorting().key(), self.layout.value())
    }

    pub(crate) fn key(&self) -> Result<Key> {
        Key::new(self.layout, &self.key)
    }

    /// The order of ranges and of sorted, grouped or combined records.
    pub(crate) fn order(&self, callbacks: &Callbacks, grouping: bool) -> Result<Order> {
        let rule = match (self.ordering, &callbacks.comparator) {
            (Some(KeyOrdering::Host), Some(comparator)) => Rule::Host(Arc::clone(comparator)),
            (Some(KeyOrdering::Host), None) => {
                return Err(Error::argument(
                    "this shuffle is ordered by the host, so the task needs a comparator",
                ));
            }
            _ => Rule::Fields,
        };
        // Keys that tie by their fields are equal, but a host's comparator may tie keys that are not.
        let grouping = grouping && matches!(rule, Rule::Host(_));
        Ok(Order { key: self.key()?, rule, grouping })
    }

    pub(crate) fn fold(&self, callbacks: &Callbacks) -> Result<Option<Fold>> {
        Ok(match (self.aggregator, &callbacks.combiner) {
            (None | Some(Aggregator::Group), _) => None,
            (Some(Aggregator::Host), Some(combiner)) => Some(Fold::Host(Arc::clone(combiner))),
            (Some(Aggregator::Host), None) => {
                return Err(Error::argument(
                    "this shuffle is combined by the host, so the task needs combine callbacks",
                ));
            }
            (Some(built_in), _) => Some(Fold::BuiltIn(BuiltIn(built_in))),
        })
    }

    /// Refuses callbacks that would never be called.
    pub(crate) fn check_callbacks(&self, callbacks: &Callbacks) -> Result<()> {
        if callbacks.comparator.is_some() && self.ordering != Some(KeyOrdering::Host) {
            return Err(Error::argument(
                "a comparator was given, but the shuffle's ordering is not the host's",
            ));
        }
        if callbacks.combiner.is_some() && self.aggregator != Some(Aggregator::Host) {
            return Err(Error::argument(
                "combine callbacks were given, but the shuffle's aggregator is not the host's",
            ));
        }
        Ok(())
    }

    /// `shared` is this dependency, if the placer may keep that in place of a copy of its range bounds.
    pub(crate) fn placer(
        &self,
        callbacks: &Callbacks,
        shared: Option<Arc<Self>>,
        in_use: &BoundsInUse,
        budget: &Arc<Budget>,
    ) -> Result<Placer> {
        let partitions = self.partitions;
        Ok(match &self.partitioner {
            Partitioner::Given => Placer::Given { partitions },
            Partitioner::Hash if partitions == 1 => Placer::Deferred,
            Partitioner::Hash => Placer::Hash { partitions, key: self.key()? },
            Partitioner::RoundRobin => Placer::Deferred,
            Partitioner::Range(bounds) => {
                let order = self.order(callbacks, false)?;
                for (low, high) in bounds.iter().zip(bounds.iter().skip(1)) {
                    if order.compare((low, low), (high, high))?.is_gt() {
                        return Err(Error::argument("the range bounds are out of order"));
                    }
                }
                let owner = || shared.unwrap_or_else(|| Arc::new(self.clone()));
                Placer::Range { bounds: in_use.share(&order, bounds, owner, budget)?, order }
            }
        })
    }
}
