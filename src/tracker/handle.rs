//! A registered shuffle, as every task sees it.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::wire::Message;
use super::{Access, Token};
use crate::error::{Error, Result};
use crate::model::{Dependency, MAX_MAPS, Partitioner};
use crate::store::{Holder, ShuffleDir};

/// The most partitions that the serialized writer's pointers can name.
pub(crate) const MAX_SERIALIZED_PARTITIONS: u32 = 1 << 24;

/// Which of Spark's three ways a shuffle's maps write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum WriterKind {
    /// A buffer for each partition.
    Bypass,
    /// Records in pages, with pointers sorted by partition.
    Serialized,
    /// Records combined or sorted by key, with a merge of spills.
    Sort,
}

impl WriterKind {
    /// Spark's rules. Round-robin must sort, as Spark does before such an exchange.
    pub(crate) fn choose(dependency: &Dependency, bypass_threshold: u32) -> Self {
        if dependency.map_side_combine || dependency.partitioner == Partitioner::RoundRobin {
            Self::Sort
        } else if dependency.partitions <= bypass_threshold {
            Self::Bypass
        } else if dependency.relocatable && dependency.partitions <= MAX_SERIALIZED_PARTITIONS {
            Self::Serialized
        } else {
            Self::Sort
        }
    }
}

/// Names one registration, so that two that share a shuffle id never meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct ShuffleKey {
    pub id: u32,
    pub identity: [u8; 16],
}

impl ShuffleKey {
    pub fn dir(self, root: &Path) -> ShuffleDir {
        ShuffleDir::new(root, self.id, u128::from_be_bytes(self.identity))
    }

    /// Reads what `Display` gives.
    pub fn parse(text: &str) -> Option<Self> {
        let (id, identity) = text.split_once('-')?;
        Some(Self { id: id.parse().ok()?, identity: hex::FromHex::from_hex(identity).ok()? })
    }
}

/// As in the name of the shuffle's directory.
impl fmt::Display for ShuffleKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}-{}", self.id, hex::encode(self.identity))
    }
}

/// What registration returns. It travels with each task, as bytes. Whoever has it can read and
/// delete the shuffle.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Handle {
    pub(crate) key: ShuffleKey,
    /// The manager that registered the shuffle.
    pub(crate) driver: [u8; 8],
    pub(crate) maps: u32,
    pub(crate) writer: WriterKind,
    pub(crate) encrypted: bool,
    /// Writers share it, for its range bounds.
    #[serde(serialize_with = "shared_out", deserialize_with = "shared_in")]
    pub(crate) dependency: Arc<Dependency>,
    /// How long its output stays without word from the driver.
    pub(crate) lease: Duration,
    /// The block servers that its maps push to.
    pub(crate) mergers: Vec<String>,
    /// `None` in a handle from 1.0, whose bytes end before this field.
    #[serde(deserialize_with = "unless_ended", skip_serializing_if = "Option::is_none")]
    pub(crate) terms: Option<Terms>,
}

/// Who keeps a shuffle's output alive, and who may ask for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Terms {
    /// The driver's thread that renews the lease, unless the output is kept.
    pub holder: Option<Holder>,
    pub token: Token,
}

fn shared_out<S: Serializer>(dependency: &Arc<Dependency>, out: S) -> Result<S::Ok, S::Error> {
    Dependency::serialize(dependency, out)
}

fn shared_in<'de, D: Deserializer<'de>>(rest: D) -> Result<Arc<Dependency>, D::Error> {
    Dependency::deserialize(rest).map(Arc::new)
}

fn unless_ended<'de, D: Deserializer<'de>>(rest: D) -> Result<Option<Terms>, D::Error> {
    Ok(Option::deserialize(rest).unwrap_or(None))
}

impl Message for Handle {
    const TAG: u8 = b'H';
    const NAME: &'static str = "shuffle handle";
}

impl Handle {
    /// The shuffle's id.
    pub fn shuffle_id(&self) -> u32 {
        self.key.id
    }

    /// The number of maps.
    pub fn maps(&self) -> u32 {
        self.maps
    }

    /// The writer that registration chose.
    pub fn writer_kind(&self) -> WriterKind {
        self.writer
    }

    /// What was registered.
    pub fn dependency(&self) -> &Dependency {
        &self.dependency
    }

    /// The handle as bytes, for another process.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.encode()
    }

    /// Reads what [`Self::to_bytes`] gave.
    ///
    /// # Errors
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) for any other bytes, and
    /// [`Unsupported`](crate::ErrorKind::Unsupported) for those of a newer cutdeck.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let handle = Self::decode(bytes)?;
        handle.check().map(|()| handle)
    }

    /// A copy for those that place no records, and so need not hold range bounds.
    pub(crate) fn without_bounds(&self) -> Self {
        Self {
            dependency: Arc::new(self.dependency.without_bounds()),
            mergers: self.mergers.clone(),
            ..*self
        }
    }

    pub(crate) fn access(&self) -> Access {
        Access { key: self.key, token: self.terms.map(|terms| terms.token) }
    }

    /// The merger of `partition`. There must be mergers. Each takes one range of consecutive partitions.
    pub(crate) fn merger(&self, partition: u32) -> &str {
        let index = partition as usize * self.mergers.len() / self.dependency.partitions as usize;
        &self.mergers[index]
    }

    pub(crate) fn check(&self) -> Result<()> {
        Error::check_limit("maps", self.maps as usize, MAX_MAPS as usize)?;
        self.dependency.check()
    }

    pub(crate) fn check_map_index(&self, map_index: u32) -> Result<()> {
        let Self { key: ShuffleKey { id, .. }, maps, .. } = self;
        if map_index >= *maps {
            return Err(Error::argument(format_args!(
                "map index {map_index} is out of range: shuffle {id} has {maps} maps"
            )));
        }
        Ok(())
    }
}
