//! A schema as flat streams.
//!
//! A *level* is a set of streams with equally many items. Level 0 has an item for each row. Each list
//! and each string opens a level, whose items a stream of counts in the level above shares out. So
//! `list<string>` is a stream of list sizes, one of string lengths and one of bytes, on three levels.
//! Every field also owns a bit, set for null, in a mask stream of its level.

use std::sync::{Arc, OnceLock};

use arrow_schema::{DataType, Field, IntervalUnit, Schema, UnionMode};

use super::schema::{Entry, MAX_DEPTH, inner_fields, inner_path};
use super::shared::SharedField;
use crate::error::{Error, Result};
use crate::layout::rows::stream_tag;

/// What a stream holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    Numbers,
    /// The null bits of this many fields.
    Mask(u32),
    /// The counts of a level of text, with which they are encoded.
    Lengths,
    Text,
    /// Each row's items on this level, two or more down. They follow from the counts, so no frame has them.
    RowCounts(usize),
    /// In a shape with ids: a hash of each row's values, for which the ids cannot stand. No frame has it.
    RowHash,
}

impl Role {
    pub fn is_stored(self) -> bool {
        !matches!(self, Self::RowCounts(_) | Self::RowHash)
    }
}

pub(super) struct Stream {
    pub role: Role,
    pub level: usize,
    /// 1, 2, 4 or 8 bytes an item.
    pub width: usize,
    /// On level 0: the widths of the streams before it.
    pub place: usize,
    /// What comes before it in a frame. It is empty for a stream that is not stored on its own.
    pub tags: Vec<u8>,
    /// Whether it has other than an item or a string for each row.
    pub nested: bool,
    /// The field with ids, if it holds those or the entries that have none.
    pub shared: Option<usize>,
}

#[derive(Default)]
pub(super) struct Level {
    pub parent: usize,
    /// The stream with the items of each of the parent's.
    pub counts: usize,
    /// The stream with the items of each row.
    pub row_counts: usize,
    pub masks: Vec<usize>,
}

/// How a number compares and hashes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sort {
    Signed,
    Unsigned,
    Float,
    Decimal,
    DayTime,
    MonthDayNano,
}

/// How an Arrow array says where each string or list lies.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Extent {
    /// Offsets of this width.
    Offsets(usize),
    /// Offsets and sizes of this width.
    Ranges(usize),
    Views,
    Fixed(usize),
}

/// How a field is stored. Each number that is not a width names a stream or a level.
#[derive(Clone)]
pub(crate) enum Kind {
    Null,
    Boolean {
        values: usize,
    },
    Number {
        values: usize,
        width: usize,
        sort: Sort,
    },
    /// A stream for each of the first `stored` words of eight bytes, flipped if the word below is
    /// negative. That leaves zeros wherever a number is small, and those need no stream.
    Wide {
        first: usize,
        stored: usize,
        words: usize,
        sort: Sort,
    },
    Text {
        level: usize,
        bytes: usize,
        extent: Extent,
    },
    List {
        level: usize,
        extent: Extent,
    },
    Struct,
    /// Sparse or not, each child has an item for each of the union's. `choices` holds places in `ids`.
    Union {
        choices: usize,
        ids: Vec<i8>,
        dense: bool,
    },
    /// If it has ids, its child belongs to the shape of its entries. If not, the child has the value of
    /// each item, and for an ordered dictionary `ranks` has 1 plus its index, below 32 bits that tell the
    /// dictionary from others.
    Dictionary {
        width: usize,
        signed: bool,
        ranks: Option<usize>,
    },
    /// The child has the value of each item.
    Runs {
        width: usize,
    },
}

/// One field.
#[derive(Clone)]
pub(crate) struct Node {
    /// Its name, after those of the fields around it.
    pub path: String,
    pub data_type: DataType,
    pub kind: Kind,
    pub(super) nullable: bool,
    pub children: Vec<Node>,
    pub(super) mask: usize,
    pub(super) bit: usize,
    /// Its place among the fields that have ids.
    pub(super) shared: Option<usize>,
}

impl Node {
    /// Whether a reader has to pick out the items of this field.
    fn picks_items(&self) -> bool {
        self.shared.is_some()
            || matches!(
                self.kind,
                Kind::Dictionary { .. } | Kind::Runs { .. } | Kind::Union { dense: true, .. }
            )
    }

    /// The same, for it or any field inside it.
    pub(super) fn needs_rebuilding(&self) -> bool {
        self.picks_items() || self.children.iter().any(Self::needs_rebuilding)
    }

    /// The array of ends inside it, if it is a field of runs. That has no streams.
    #[inline]
    pub fn run_ends(&self) -> Option<Self> {
        let Kind::Runs { width } = self.kind else { return None };
        let kind = Kind::Number { values: 0, width, sort: Sort::Signed };
        Some(Self {
            path: self.path.clone(),
            data_type: inner_fields(&self.data_type)[0].data_type().clone(),
            nullable: false,
            kind,
            children: Vec::new(),
            mask: 0,
            bit: 0,
            shared: None,
        })
    }
}

pub(crate) struct Shape {
    pub schema: Schema,
    /// The schema as the host gave it. That has metadata for which `schema` has no place.
    pub entries: Vec<Entry<'static>>,
    /// The struct of all columns.
    pub root: Node,
    pub(super) streams: Vec<Stream>,
    pub(super) levels: Vec<Level>,
    /// The streams on level 0.
    pub(super) heads: Vec<usize>,
    /// The others, each after the one with its counts.
    pub(super) tails: Vec<usize>,
    /// A row's bytes on level 0.
    pub head_bytes: usize,
    /// The fields that have ids.
    pub(super) shared: Vec<SharedField>,
    /// A mask stream of each level whose items a reader may have to pick out.
    pub(super) rebuilt: Vec<usize>,
    by_value: OnceLock<Arc<Shape>>,
}

impl Shape {
    pub fn new(schema: Schema) -> Result<Self> {
        Self::build(schema, true, 0)
    }

    /// The same schema with no ids, in which every row holds all its values.
    pub fn by_value(&self) -> Result<Arc<Self>> {
        if self.by_value.get().is_none() {
            let _ = self.by_value.set(Arc::new(Self::build(self.schema.clone(), false, 0)?));
        }
        Ok(Arc::clone(self.by_value.get().expect("it has been set")))
    }

    /// `depth` is that of the struct of columns.
    fn build(schema: Schema, ids: bool, depth: usize) -> Result<Self> {
        let (levels, shared) = (vec![Level::default()], ids.then(Vec::new));
        let mut builder =
            Builder { streams: Vec::new(), levels, shared, columns: 0, new_columns: 0 };
        let columns = DataType::Struct(schema.fields().clone());
        let root = builder.node(String::new(), &columns, Within::default(), depth)?;
        let shared = builder.shared.take().unwrap_or_default();
        let (mut heads, tails): (Vec<_>, _) =
            (0..builder.streams.len()).partition(|at| builder.streams[*at].level == 0);
        if !shared.is_empty() {
            // It starts a record, where the sorter finds it.
            heads.insert(0, builder.stream(Role::RowHash, 0, 8));
        }
        let Builder { mut streams, levels, .. } = builder;
        let mut head_bytes = 0;
        for &head in &heads {
            streams[head].place = head_bytes;
            head_bytes += streams[head].width;
        }
        let (mut rebuilt, mut nodes) = (Vec::new(), vec![(&root, false)]);
        while let Some((node, picked)) = nodes.pop() {
            let picked = picked || node.picks_items();
            rebuilt.extend(picked.then(|| levels[streams[node.mask].level].masks[0]));
            let own = node.children.iter().filter(|_| node.shared.is_none());
            nodes.extend(own.map(|child| (child, picked)));
        }
        rebuilt.sort_unstable();
        rebuilt.dedup();
        let (entries, by_value) = Default::default();
        Ok(Self {
            schema,
            entries,
            root,
            streams,
            levels,
            heads,
            tails,
            head_bytes,
            shared,
            rebuilt,
            by_value,
        })
    }

    pub fn has_ids(&self) -> bool {
        !self.shared.is_empty()
    }

    /// Whether a reader needs memory to pick out items.
    pub fn needs_rebuilding(&self) -> bool {
        !self.rebuilt.is_empty()
    }

    /// Whether rows vary in size.
    pub fn has_tails(&self) -> bool {
        !self.tails.is_empty()
    }

    /// The memory that it holds, about.
    pub fn memory(&self) -> usize {
        self.streams.len() * 2 * size_of::<Node>()
    }
}

/// What a field learns from the fields around it.
#[derive(Clone, Copy, Default)]
struct Within {
    level: usize,
    /// The number of those fields.
    nesting: usize,
    /// Whether it is the values of runs.
    runs: bool,
    /// Whether it is marked as an ordered dictionary.
    ordered: bool,
}

struct Builder {
    streams: Vec<Stream>,
    levels: Vec<Level>,
    /// The fields with ids so far, unless it gives none.
    shared: Option<Vec<SharedField>>,
    columns: usize,
    /// The columns that have begun since the last stream with tags.
    new_columns: usize,
}

impl Builder {
    fn stream(&mut self, role: Role, level: usize, width: usize) -> usize {
        let nested = if role == Role::Text { self.levels[level].parent > 0 } else { level > 0 };
        let tag = if role == Role::Text { stream_tag::TEXT } else { width as u8 };
        let tag = if nested { tag | stream_tag::NESTED } else { tag };
        let tags = match role {
            Role::Lengths | Role::RowCounts(_) | Role::RowHash => Vec::new(),
            Role::Mask(_) if level == 0 => vec![tag | stream_tag::NULLS],
            _ if self.new_columns == 0 => vec![tag],
            _ => {
                let mut tags = vec![stream_tag::NEXT_COLUMN; std::mem::take(&mut self.new_columns)];
                *tags.last_mut().expect("a column has begun") |= tag;
                tags
            }
        };
        self.streams.push(Stream { role, level, width, place: 0, tags, nested, shared: None });
        self.streams.len() - 1
    }

    fn level(&mut self, parent: usize, role: Role) -> usize {
        let (counts, level) = (self.stream(role, parent, 4), self.levels.len());
        let row_counts =
            if parent == 0 { counts } else { self.stream(Role::RowCounts(level), 0, 4) };
        self.levels.push(Level { parent, counts, row_counts, masks: Vec::new() });
        level
    }

    fn null_bit(&mut self, level: usize) -> (usize, usize) {
        let last = self.levels[level].masks.last().map(|&mask| (mask, self.streams[mask].role));
        let (mask, bit) = match last {
            Some((mask, Role::Mask(used @ ..64))) => (mask, used),
            _ => {
                self.levels[level].masks.push(self.streams.len());
                (self.stream(Role::Mask(0), level, 1), 0)
            }
        };
        let stream = &mut self.streams[mask];
        (stream.role, stream.width) =
            (Role::Mask(bit + 1), (bit as usize / 8 + 1).next_power_of_two());
        let tag = stream.tags.last_mut().expect("masks are stored");
        *tag = *tag & 0xf0 | stream.width as u8;
        (mask, bit as usize)
    }

    fn node(
        &mut self,
        path: String,
        data_type: &DataType,
        within: Within,
        depth: usize,
    ) -> Result<Node> {
        Error::check_limit("levels of nesting", depth, MAX_DEPTH)?;
        let mut node = self.own_streams(path, data_type, within, depth)?;
        let level = if let Kind::List { level, .. } = node.kind { level } else { within.level };
        let runs = matches!(node.kind, Kind::Runs { .. });
        let inner = Within { level, runs, nesting: within.nesting + 1, ordered: false };
        if let (DataType::Dictionary(_, values), None) = (data_type, node.shared) {
            node.children.push(self.node(node.path.clone(), values, inner, depth + 1)?);
        }
        for field in inner_fields(data_type).into_iter().skip(runs.into()) {
            let inner = Within { ordered: field.dict_is_ordered() == Some(true), ..inner };
            let path = inner_path(&node.path, field.name());
            let child = self.node(path, field.data_type(), inner, depth + 1)?;
            node.children.push(Node { nullable: field.is_nullable(), ..child });
        }
        Ok(node)
    }

    /// A field, without the children that have streams in this shape.
    #[inline(never)]
    fn own_streams(
        &mut self,
        path: String,
        data_type: &DataType,
        within: Within,
        depth: usize,
    ) -> Result<Node> {
        use DataType::*;
        let Within { level, ordered, runs, nesting } = within;
        self.new_columns += usize::from(nesting == 1);
        self.columns += usize::from(nesting == 1);
        let (mask, bit) = self.null_bit(level);
        let repeats = match data_type {
            Dictionary(..) | Utf8View | BinaryView => true,
            Utf8 | Binary | LargeUtf8 | LargeBinary => runs,
            _ => false,
        };
        let ids = (repeats && self.shared.is_some()).then(|| self.stream(Role::Numbers, level, 8));
        let kind = self.kind(data_type, ordered && ids.is_none(), level).ok_or_else(|| {
            Error::argument(format_args!("field \"{path}\" has the impossible type {data_type}"))
        })?;
        let (data_type, children) = (data_type.clone(), Vec::new());
        let mut node =
            Node { path, data_type, nullable: true, kind, children, mask, bit, shared: None };
        let Some(ids) = ids else { return Ok(node) };
        let mut values = None;
        if let Dictionary(_, data_type) = &node.data_type {
            self.text(level, Extent::Offsets(4));
            let column = Field::new(&node.path, (**data_type).clone(), true);
            let shape =
                values.insert(Arc::new(Shape::build(Schema::new(vec![column]), false, depth)?));
            node.children.push(shape.root.children[0].clone());
        }
        let fields = self.shared.as_mut().expect("it gives ids");
        node.shared = Some(fields.len());
        self.streams[ids..].iter_mut().for_each(|stream| stream.shared = node.shared);
        fields.push(SharedField {
            path: node.path.clone(),
            column: self.columns - 1,
            ids,
            level: self.levels.len() - 1,
            bytes: self.streams.len() - 1,
            values,
            ordered,
            range_order: None,
        });
        Ok(node)
    }

    fn kind(&mut self, data_type: &DataType, ordered: bool, level: usize) -> Option<Kind> {
        use DataType::*;
        let fixed = |size: &i32| usize::try_from(*size).ok().map(Extent::Fixed);
        Some(match data_type {
            Null => Kind::Null,
            Boolean => Kind::Boolean { values: self.stream(Role::Numbers, level, 1) },
            Utf8 | Binary => self.text(level, Extent::Offsets(4)),
            LargeUtf8 | LargeBinary => self.text(level, Extent::Offsets(8)),
            Utf8View | BinaryView => self.text(level, Extent::Views),
            FixedSizeBinary(size) => self.text(level, fixed(size)?),
            List(_) => self.list(level, Extent::Offsets(4)),
            Map(entry, _) => match entry.data_type() {
                Struct(pair) if pair.len() == 2 => self.list(level, Extent::Offsets(4)),
                _ => return None,
            },
            LargeList(_) => self.list(level, Extent::Offsets(8)),
            ListView(_) => self.list(level, Extent::Ranges(4)),
            LargeListView(_) => self.list(level, Extent::Ranges(8)),
            FixedSizeList(_, size) => self.list(level, fixed(size)?),
            Struct(_) => Kind::Struct,
            Union(fields, mode) if !fields.is_empty() => Kind::Union {
                choices: self.stream(Role::Numbers, level, 1),
                ids: fields.iter().map(|(id, _)| id).collect(),
                dense: *mode == UnionMode::Dense,
            },
            Dictionary(keys, _) if keys.is_dictionary_key_type() => Kind::Dictionary {
                width: keys.primitive_width()?,
                signed: keys.is_signed_integer(),
                ranks: ordered.then(|| self.stream(Role::Numbers, level, 8)),
            },
            RunEndEncoded(ends, _) if ends.data_type().is_run_ends_type() => {
                Kind::Runs { width: ends.data_type().primitive_width()? }
            }
            number => self.number(number, level)?,
        })
    }

    fn number(&mut self, data_type: &DataType, level: usize) -> Option<Kind> {
        use DataType::*;
        let (width, mut stored) = (data_type.primitive_width()?, 4);
        let sort = match data_type {
            Decimal32(digits, _)
            | Decimal64(digits, _)
            | Decimal128(digits, _)
            | Decimal256(digits, _) => {
                stored = if *digits <= 18 { 1 } else { stored };
                Sort::Decimal
            }
            Interval(IntervalUnit::DayTime) => Sort::DayTime,
            Interval(IntervalUnit::MonthDayNano) => Sort::MonthDayNano,
            _ if data_type.is_floating() => Sort::Float,
            _ if data_type.is_unsigned_integer() => Sort::Unsigned,
            _ => Sort::Signed,
        };
        let first = self.stream(Role::Numbers, level, width.min(8));
        if width <= 8 {
            return Some(Kind::Number { values: first, width, sort });
        }
        let (words, stored) = (width / 8, stored.min(width / 8));
        for _ in 1..stored {
            self.stream(Role::Numbers, level, 8);
        }
        Some(Kind::Wide { first, stored, words, sort })
    }

    fn text(&mut self, parent: usize, extent: Extent) -> Kind {
        let level = self.level(parent, Role::Lengths);
        Kind::Text { level, bytes: self.stream(Role::Text, level, 1), extent }
    }

    fn list(&mut self, parent: usize, extent: Extent) -> Kind {
        Kind::List { level: self.level(parent, Role::Numbers), extent }
    }
}
