//! The tree of a schema's fields, each with the streams that store it.

use arrow_schema::DataType;

use super::schema::inner_fields;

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
    /// A number of several 64-bit words, with a stream for each of the lowest `stored`. Each word is
    /// inverted if the one below is negative, so that sign extension becomes zeros.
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
    /// Stored as a sparse union, even if it is dense. The stream `choices` has each item's index in `ids`.
    Union {
        choices: usize,
        ids: Vec<i8>,
        dense: bool,
    },
    /// With ids, its child belongs to the shape of its entries. Without, the child has the value of
    /// each item. An ordered one without ids also has the stream `ranks`: a hash of the dictionary in
    /// the high 32 bits, and 1 plus the item's index in the low.
    Dictionary {
        width: usize,
        signed: bool,
        ranks: Option<usize>,
    },
    /// A list or a fixed-size binary that many items may share, because it lies in runs. It is stored as a
    /// dictionary with ids is. Its one child is the field as the schema declares it.
    Interned,
    /// The child has the value of each item.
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
    /// Its index among the fields that have ids.
    pub(super) shared: Option<usize>,
}

impl Node {
    /// Whether a reader builds its children from some of their items, and not from whole streams.
    pub(super) fn picks_items(&self) -> bool {
        use Kind::*;
        matches!(self.kind, Dictionary { .. } | Interned | Runs { .. } | Union { dense: true, .. })
    }

    /// Whether its children belong to the shape of its entries, and not to its own.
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
