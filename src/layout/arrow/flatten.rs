//! Walks a schema, and gives each field its streams. This fixes the stored order of the streams.

use std::sync::Arc;

use arrow_schema::{DataType, Field, IntervalUnit, Schema, UnionMode};

use super::node::{Extent, Kind, Node, NumberKind};
use super::schema::{MAX_DEPTH, inner_fields, inner_path};
use super::shape::{Level, Role, Shape, Stream};
use super::shared::SharedField;
use crate::error::{Error, Result};
use crate::layout::rows::stream_tag;

/// A fixed-size binary of up to this many bytes costs little more than an id.
const SHORT_BINARY: i32 = 32;

impl Shape {
    /// `ids` says whether fields may get ids. `depth` counts towards the limit on nesting: the shape of a field's
    /// entries starts at the depth of that field.
    pub(super) fn build(schema: Schema, ids: bool, depth: usize) -> Result<Self> {
        let (levels, shared) = (vec![Level::default()], ids.then(Vec::new));
        let mut builder =
            Builder { streams: Vec::new(), levels, shared, columns: 0, new_columns: 0 };
        let columns = DataType::Struct(schema.fields().clone());
        let root = builder.node(String::new(), &columns, Within::default(), depth)?;
        let shared = builder.shared.take().unwrap_or_default();
        let (mut heads, tails): (Vec<_>, _) =
            (0..builder.streams.len()).partition(|at| builder.streams[*at].level == 0);
        if !shared.is_empty() {
            // The sorter looks for the hash in a record's first eight bytes.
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
            let needs_scratch = picked || node.shared.is_some();
            rebuilt.extend(needs_scratch.then(|| levels[streams[node.mask].level].masks[0]));
            let own = node.children.iter().filter(|_| !node.has_children_in_entries());
            nodes.extend(own.map(|child| (child, picked)));
        }
        rebuilt.sort_unstable();
        rebuilt.dedup();
        let (nodes, by_value) = Default::default();
        Ok(Self {
            schema,
            nodes,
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
}

/// What a field inherits from its ancestors.
#[derive(Clone, Copy, Default)]
struct Within {
    level: usize,
    /// The number of its ancestors.
    nesting: usize,
    /// Whether many of its items may come from one value of the host's: an ancestor is run-end encoded,
    /// or is a dictionary without ids.
    repeated: bool,
    /// Whether it is marked as an ordered dictionary.
    ordered: bool,
}

/// Why a field has ids.
#[derive(Clone, Copy)]
enum Sharing {
    Dictionary,
    /// Views, or strings inside runs.
    Strings(Extent),
    ListViews,
    /// See [`Kind::Interned`].
    Interned,
}

impl Sharing {
    /// An entry is stored by value, so a dictionary inside it would lose its order and unused entries.
    /// A field that holds such a dictionary therefore has no ids, and leaves them to its children.
    fn of(data_type: &DataType, within: Within) -> Option<Self> {
        use DataType::*;
        let is_dictionary = |field: &Field| matches!(field.data_type(), Dictionary(..));
        let is_ordered = |field: &Field| field.dict_is_ordered() == Some(true);
        Some(match data_type {
            Dictionary(..) if within.ordered || !contains(data_type, is_ordered) => {
                Self::Dictionary
            }
            Utf8View | BinaryView => Self::Strings(Extent::Views),
            Utf8 | Binary if within.repeated => Self::Strings(Extent::Offsets(4)),
            LargeUtf8 | LargeBinary if within.repeated => Self::Strings(Extent::Offsets(8)),
            FixedSizeBinary(size) if within.repeated && *size > SHORT_BINARY => Self::Interned,
            List(_) | LargeList(_) | FixedSizeList(..) | Map(..) | ListView(_)
            | LargeListView(_)
                if within.repeated && !contains(data_type, is_dictionary) =>
            {
                Self::Interned
            }
            ListView(_) | LargeListView(_) if !contains(data_type, is_dictionary) => {
                Self::ListViews
            }
            _ => return None,
        })
    }
}

/// Whether any field inside a type, at any depth, passes `test`.
fn contains(data_type: &DataType, test: fn(&Field) -> bool) -> bool {
    let mut types = vec![data_type];
    while let Some(data_type) = types.pop() {
        if let DataType::Dictionary(_, values) = data_type {
            types.push(values);
        }
        for field in inner_fields(data_type) {
            if test(field) {
                return true;
            }
            types.push(field.data_type());
        }
    }
    false
}

struct Builder {
    streams: Vec<Stream>,
    levels: Vec<Level>,
    /// The fields with ids so far, or `None` for a shape without ids.
    shared: Option<Vec<SharedField>>,
    columns: usize,
    /// The columns that have begun since the last stream was tagged. The next one's tags announce them.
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

    /// Opens a level under `parent`, whose stream of counts has this role.
    fn level(&mut self, parent: usize, role: Role) -> usize {
        let (counts, level) = (self.stream(role, parent, 4), self.levels.len());
        let row_counts =
            if parent == 0 { counts } else { self.stream(Role::RowCounts(level), 0, 4) };
        self.levels.push(Level { parent, counts, row_counts, masks: Vec::new() });
        level
    }

    /// Claims the level's next null bit, and gives its mask stream and its position there.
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
        let decoded = matches!(node.kind, Kind::Dictionary { .. }) && node.shared.is_none();
        let repeated = within.repeated || runs || decoded;
        let inner = Within { level, repeated, nesting: within.nesting + 1, ordered: false };
        if node.has_children_in_entries() {
            return Ok(node);
        }
        if let DataType::Dictionary(_, values) = data_type {
            node.children.push(self.node(node.path.clone(), values, inner, depth + 1)?);
        }
        for field in inner_fields(data_type).into_iter().skip(runs.into()) {
            let inner = Within { ordered: field.dict_is_ordered() == Some(true), ..inner };
            let path = inner_path(&node.path, field.name());
            let child = self.node(path, field.data_type(), inner, depth + 1)?;
            node.children.push(Node { nullable: field.is_nullable(), ..child });
        }
        if let Some((field, all)) = node.shared.zip(self.shared.as_mut()) {
            all[field].list_view = Some(node.clone());
            self.streams[all[field].ids..]
                .iter_mut()
                .for_each(|stream| stream.shared = node.shared);
        }
        Ok(node)
    }

    /// Makes a field's node and its own streams. The caller adds the children, unless they describe its entries.
    #[inline(never)]
    fn own_streams(
        &mut self,
        path: String,
        data_type: &DataType,
        within: Within,
        depth: usize,
    ) -> Result<Node> {
        let Within { level, ordered, nesting, .. } = within;
        self.new_columns += usize::from(nesting == 1);
        self.columns += usize::from(nesting == 1);
        let (mask, bit) = self.null_bit(level);
        let sharing = self.shared.as_ref().and_then(|_| Sharing::of(data_type, within));
        let ids = self.streams.len();
        let inline = sharing.map(|_| {
            self.stream(Role::Numbers, level, 8);
            self.text(level)
        });
        let kind = match (sharing, inline) {
            (Some(Sharing::Strings(extent)), Some((level, bytes))) => {
                Some(Kind::Text { level, bytes, extent })
            }
            (Some(Sharing::Interned), _) => Some(Kind::Interned),
            _ => self.kind(data_type, ordered && sharing.is_none(), level),
        };
        let kind = kind.ok_or_else(|| {
            Error::argument(format_args!("field \"{path}\" has the impossible type {data_type}"))
        })?;
        let (data_type, children) = (data_type.clone(), Vec::new());
        let mut node =
            Node { path, data_type, nullable: true, kind, children, mask, bit, shared: None };
        let Some((level, bytes)) = inline else { return Ok(node) };
        let entry_type = match &node.data_type {
            _ if matches!(node.kind, Kind::Text { .. }) => None,
            DataType::Dictionary(_, values) => Some((&**values, depth)),
            own => Some((own, depth - 1)),
        };
        let values = entry_type.map(|(entry_type, depth)| {
            let column = Field::new(&node.path, entry_type.clone(), true);
            Shape::build(Schema::new(vec![column]), false, depth).map(Arc::new)
        });
        let values = values.transpose()?;
        let fields = self.shared.as_mut().expect("it gives ids");
        node.shared = Some(fields.len());
        if node.has_children_in_entries() {
            node.children.extend(values.iter().map(|shape| shape.root.children[0].clone()));
        }
        self.streams[ids..].iter_mut().for_each(|stream| stream.shared = node.shared);
        fields.push(SharedField {
            path: node.path.clone(),
            column: self.columns - 1,
            ids,
            level,
            bytes,
            dictionary: matches!(node.kind, Kind::Dictionary { .. }),
            string_dictionary: node.children.first().is_some_and(|values| {
                matches!(values.kind, Kind::Text { extent: Extent::Offsets(_) | Extent::Views, .. })
            }),
            list_view: None,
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
            Utf8 | Binary => self.strings(level, Extent::Offsets(4)),
            LargeUtf8 | LargeBinary => self.strings(level, Extent::Offsets(8)),
            Utf8View | BinaryView => self.strings(level, Extent::Views),
            FixedSizeBinary(size) => self.strings(level, fixed(size)?),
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
                NumberKind::Decimal
            }
            Interval(IntervalUnit::DayTime) => NumberKind::DayTime,
            Interval(IntervalUnit::MonthDayNano) => NumberKind::MonthDayNano,
            _ if data_type.is_floating() => NumberKind::Float,
            _ if data_type.is_unsigned_integer() => NumberKind::Unsigned,
            _ => NumberKind::Signed,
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

    /// Opens a level of text, and gives it with its stream of bytes.
    fn text(&mut self, parent: usize) -> (usize, usize) {
        let level = self.level(parent, Role::Lengths);
        (level, self.stream(Role::Text, level, 1))
    }

    fn strings(&mut self, parent: usize, extent: Extent) -> Kind {
        let (level, bytes) = self.text(parent);
        Kind::Text { level, bytes, extent }
    }

    fn list(&mut self, parent: usize, extent: Extent) -> Kind {
        Kind::List { level: self.level(parent, Role::Numbers), extent }
    }
}
