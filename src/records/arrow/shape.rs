//! A schema as flat streams.
//!
//! A *level* is a set of streams with equally many items. Level 0 has an item for each row. Each list
//! and each string opens a level, whose items a stream of counts in the level above shares out. So
//! `list<string>` is a stream of list sizes, one of string lengths and one of bytes, on three levels.
//! Every field also owns a bit, set for null, in a mask stream of its level.

use arrow_schema::{DataType, IntervalUnit, Schema, UnionMode};

use super::schema::{Entry, MAX_DEPTH, inner_fields, inner_path};
use crate::error::{Error, Result};
use crate::records::payload::stream_tag;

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
    /// The child has the value of each item. For an ordered dictionary, `ranks` has 1 plus its
    /// index, below 32 bits that tell the dictionary from others.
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
pub(crate) struct Node {
    /// Its name, after those of the fields around it.
    pub path: String,
    pub data_type: DataType,
    pub kind: Kind,
    pub(super) nullable: bool,
    pub children: Vec<Node>,
    pub(super) mask: usize,
    pub(super) bit: usize,
}

impl Node {
    /// Whether a reader has to pick out the items of this field, or of one inside it.
    pub fn needs_rebuilding(&self) -> bool {
        matches!(
            self.kind,
            Kind::Dictionary { .. } | Kind::Runs { .. } | Kind::Union { dense: true, .. }
        ) || self.children.iter().any(Self::needs_rebuilding)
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
}

impl Shape {
    pub fn new(schema: Schema) -> Result<Self> {
        let mut builder =
            Builder { streams: Vec::new(), levels: vec![Level::default()], new_columns: 0 };
        let columns = DataType::Struct(schema.fields().clone());
        let root = builder.node(String::new(), &columns, false, 0, 0)?;
        let Builder { mut streams, levels, .. } = builder;
        let (heads, tails): (Vec<_>, _) =
            (0..streams.len()).partition(|at| streams[*at].level == 0);
        let mut head_bytes = 0;
        for &head in &heads {
            streams[head].place = head_bytes;
            head_bytes += streams[head].width;
        }
        Ok(Self { schema, entries: Vec::new(), root, streams, levels, heads, tails, head_bytes })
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

struct Builder {
    streams: Vec<Stream>,
    levels: Vec<Level>,
    /// The columns that have begun since the last stream with tags.
    new_columns: usize,
}

impl Builder {
    fn stream(&mut self, role: Role, level: usize, width: usize) -> usize {
        let nested = if role == Role::Text { self.levels[level].parent > 0 } else { level > 0 };
        let tag = if role == Role::Text { stream_tag::TEXT } else { width as u8 };
        let tag = if nested { tag | stream_tag::NESTED } else { tag };
        let tags = match role {
            Role::Lengths | Role::RowCounts(_) => Vec::new(),
            Role::Mask(_) if level == 0 => vec![tag | stream_tag::NULLS],
            _ if self.new_columns == 0 => vec![tag],
            _ => {
                let mut tags = vec![stream_tag::NEXT_COLUMN; std::mem::take(&mut self.new_columns)];
                *tags.last_mut().expect("a column has begun") |= tag;
                tags
            }
        };
        self.streams.push(Stream { role, level, width, place: 0, tags, nested });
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
        ordered: bool,
        level: usize,
        depth: usize,
    ) -> Result<Node> {
        Error::check_limit("levels of nesting", depth, MAX_DEPTH)?;
        self.new_columns += usize::from(depth == 1);
        let (mask, bit) = self.null_bit(level);
        let kind = self.kind(data_type, ordered, level).ok_or_else(|| {
            Error::argument(format_args!("field \"{path}\" has the impossible type {data_type}"))
        })?;
        let children = if let DataType::Dictionary(_, values) = data_type {
            vec![self.node(path.clone(), values, false, level, depth + 1)?]
        } else {
            let level = if let Kind::List { level, .. } = kind { level } else { level };
            let run_ends = usize::from(matches!(kind, Kind::Runs { .. }));
            let fields = inner_fields(data_type).into_iter().skip(run_ends);
            let nodes = fields.map(|field| {
                let (path, ordered) = (inner_path(&path, field.name()), field.dict_is_ordered());
                let node =
                    self.node(path, field.data_type(), ordered == Some(true), level, depth + 1)?;
                Ok(Node { nullable: field.is_nullable(), ..node })
            });
            nodes.collect::<Result<_>>()?
        };
        Ok(Node { path, data_type: data_type.clone(), nullable: true, kind, children, mask, bit })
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
