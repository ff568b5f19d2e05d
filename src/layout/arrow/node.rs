//! The tree of a schema's fields, each with the streams that store it.

use arrow_schema::DataType;

use super::schema::inner_fields;

/// How a number compares and hashes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum NumberKind {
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

/// How a field is stored. `values`, `first`, `bytes`, `choices` and `ranks` are indexes into the shape's streams,
/// and `level` is the index of the level that the field opens.
#[derive(Clone)]
pub(crate) enum Kind {
    Null,
    Boolean {
        values: usize,
    },
    Number {
        values: usize,
        width: usize,
        sort: NumberKind,
    },
    /// A number of two or four 64-bit `words`. The lowest `stored` of them have a stream each, from `first` on.
    /// A word is stored inverted if the one below is negative, so the upper words of -1 are stored as zeros.
    Wide {
        first: usize,
        stored: usize,
        words: usize,
        sort: NumberKind,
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
    /// Stored as a sparse union, even if it is dense. The stream `choices` has each item's index in `ids`.
    Union {
        choices: usize,
        ids: Vec<i8>,
        dense: bool,
    },
    /// Usually it has ids, and its child describes the entries, which have a shape of their own.
    ///
    /// Without ids, as cutdeck 1.0 stored it, the child's streams repeat the value for every item. If it is
    /// ordered, the stream `ranks` then has a hash of the dictionary in its high 32 bits, and the item's
    /// index plus 1 in the low.
    Dictionary {
        width: usize,
        signed: bool,
        ranks: Option<usize>,
    },
    /// A list or fixed-size binary inside a run-end encoded field. One value may cover millions of items, so it
    /// gets ids, like a dictionary. Its one child is the field as the schema declares it.
    Interned,
    /// Run-end encoding. Runs are expanded: the child's streams have a value for every item.
    Runs {
        width: usize,
    },
}

/// One field.
#[derive(Clone)]
pub(crate) struct Node {
    /// Its name after those of its ancestors, joined by dots.
    pub path: String,
    pub data_type: DataType,
    pub kind: Kind,
    pub(super) nullable: bool,
    pub children: Vec<Node>,
    /// The mask stream that has its null bit, and which bit that is.
    pub(super) mask: usize,
    pub(super) bit: usize,
    /// If it has ids: its index in `Shape::shared`.
    pub(super) shared: Option<usize>,
}

impl Node {
    /// Whether its child arrays hold only some of the items in their streams, such as one for each run.
    pub(super) fn picks_items(&self) -> bool {
        use Kind::*;
        matches!(self.kind, Dictionary { .. } | Interned | Runs { .. } | Union { dense: true, .. })
    }

    /// Whether its children's streams are those of its entries' shape, and not of the shape that it is in.
    pub(super) fn has_children_in_entries(&self) -> bool {
        self.shared.is_some() && !matches!(self.kind, Kind::List { .. })
    }

    /// The node whose kind gives the layout of a host's array of this field.
    #[inline]
    pub fn declared(&self) -> &Self {
        if matches!(self.kind, Kind::Interned) { &self.children[0] } else { self }
    }

    /// Whether it, or any field inside it, picks items.
    pub(super) fn needs_rebuilding(&self) -> bool {
        self.picks_items() || self.children.iter().any(Self::needs_rebuilding)
    }

    /// For a run-end encoded field: a node for its array of run ends, which has no streams.
    #[inline]
    pub fn run_ends(&self) -> Option<Self> {
        let Kind::Runs { width } = self.kind else { return None };
        let kind = Kind::Number { values: 0, width, sort: NumberKind::Signed };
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
