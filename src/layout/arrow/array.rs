//! A borrowed view of a host's array, and selections of its items.
//!
//! A *pick* is one index in a selection. For the lists `[[a, b], null, [c]]`, shredding rows 1 and 2 picks
//! `1..3` of the list array, and then `2..3` of its child.

use std::ops::Range;

use arrow_data::ArrayData;
use arrow_schema::DataType;

use super::node::Extent;

/// How an array lays out its values, as far as that may differ from the shuffle's type.
#[derive(Clone, Copy)]
pub(crate) enum Encoding {
    /// As the shuffle's type says.
    Plain,
    /// It has nothing but a length, and stands for nulls of any type.
    Null,
    /// Strings or lists.
    Extents(Extent),
    Dictionary {
        width: usize,
        signed: bool,
    },
    /// Its run ends have this width.
    Runs(usize),
}

impl Encoding {
    pub fn of(data_type: &DataType) -> Self {
        use DataType::*;
        let width = |number: &DataType| number.primitive_width().unwrap_or(8);
        match data_type {
            Null => Self::Null,
            Utf8 | Binary | List(_) | Map(..) => Self::Extents(Extent::Offsets(4)),
            LargeUtf8 | LargeBinary | LargeList(_) => Self::Extents(Extent::Offsets(8)),
            Utf8View | BinaryView => Self::Extents(Extent::Views),
            ListView(_) => Self::Extents(Extent::Ranges(4)),
            LargeListView(_) => Self::Extents(Extent::Ranges(8)),
            FixedSizeBinary(size) | FixedSizeList(_, size) => usize::try_from(*size)
                .map_or(Self::Plain, |size| Self::Extents(Extent::Fixed(size))),
            Dictionary(indexes, _) => {
                Self::Dictionary { width: width(indexes), signed: indexes.is_signed_integer() }
            }
            RunEndEncoded(ends, _) => Self::Runs(width(ends.data_type())),
            _ => Self::Plain,
        }
    }
}

/// An array in Arrow's layout, at any alignment. Its buffers are as long as its type and length imply,
/// and it has its type's children. What the buffers hold is not trusted.
pub(crate) struct Array<'a> {
    pub encoding: Encoding,
    pub len: usize,
    pub offset: usize,
    /// The validity bitmap, and the index of the first item's bit.
    pub validity: Option<(&'a [u8], usize)>,
    /// The first two buffers after the bitmap. One that the type lacks is empty.
    pub buffers: [&'a [u8]; 2],
    /// The others, which only views have.
    pub more_buffers: Vec<&'a [u8]>,
    /// A dictionary's values count as its child.
    pub children: Vec<Array<'a>>,
}

impl<'a> From<&'a ArrayData> for Array<'a> {
    fn from(data: &'a ArrayData) -> Self {
        let nulls = data.nulls().filter(|nulls| nulls.null_count() > 0);
        let mut buffers = data.buffers().iter().map(|buffer| buffer.as_slice());
        Self {
            encoding: Encoding::of(data.data_type()),
            len: data.len(),
            offset: data.offset(),
            validity: nulls.map(|nulls| (nulls.validity(), nulls.offset())),
            buffers: [(); 2].map(|()| buffers.next().unwrap_or_default()),
            more_buffers: buffers.collect(),
            children: data.child_data().iter().map(Self::from).collect(),
        }
    }
}

impl Array<'_> {
    /// An array of Arrow's null type may stand for any type. It then serves as each of its own children,
    /// from which only [`ABSENT`] items are picked.
    pub(super) fn child(&self, at: usize) -> &Self {
        if matches!(self.encoding, Encoding::Null) { self } else { &self.children[at] }
    }

    /// The layout of its strings or lists. An array of the null type has none, and takes the shuffle's `own`.
    pub(super) fn extent(&self, own: Extent) -> Extent {
        if let Encoding::Extents(extent) = self.encoding { extent } else { own }
    }

    /// An empty array of the null type.
    pub(super) fn nulls() -> Self {
        let (validity, buffers, more_buffers, children) = Default::default();
        Self {
            encoding: Encoding::Null,
            len: 0,
            offset: 0,
            validity,
            buffers,
            more_buffers,
            children,
        }
    }

    /// A hash of the addresses of its buffers. An equal one hints that the host has passed this array before.
    pub(super) fn address(&self, seed: u64) -> u64 {
        let validity = self.validity.map(|(bitmap, _)| bitmap);
        let buffers = validity.iter().chain(&self.buffers).filter(|buffer| !buffer.is_empty());
        let places = buffers.map(|buffer| buffer.as_ptr().addr()).chain([self.offset]);
        let own = places
            .fold(seed, |seed, place| twox_hash::XxHash64::oneshot(seed, &place.to_le_bytes()));
        self.children.iter().fold(own, |seed, child| child.address(seed))
    }

    /// A hash of its bytes, which tells one dictionary from another.
    pub(super) fn fingerprint(&self, seed: u64) -> u64 {
        let place = [self.offset, self.len].map(usize::to_le_bytes);
        let validity = self.validity.map_or(&[][..], |(bitmap, _)| bitmap);
        let buffers = self.buffers.iter().chain(&self.more_buffers).copied();
        let parts = [place.as_flattened(), validity].into_iter().chain(buffers);
        let own = parts.fold(seed, twox_hash::XxHash64::oneshot);
        self.children.iter().fold(own, |seed, child| child.fingerprint(seed))
    }
}

/// A pick with no item behind it, as under a null. It is stored as zero or empty, whatever the host left there.
pub(super) const ABSENT: usize = usize::MAX;

/// Some items of an array or of a level, by index.
#[derive(Clone)]
pub(super) enum Selection {
    Range(Range<usize>),
    /// The start and length of each range, and the sum of the lengths. One that starts at [`ABSENT`] is all absent.
    Ranges(Vec<(usize, usize)>, usize),
    Each(Vec<usize>),
}

impl Selection {
    pub fn absent(len: usize) -> Self {
        Self::Ranges(vec![(ABSENT, len)], len)
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Range(run) => run.len(),
            Self::Ranges(_, len) => *len,
            Self::Each(each) => each.len(),
        }
    }

    #[inline(always)]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = usize> {
        let (mut run, mut first) = (0, 0);
        (0..self.len()).map(move |at| match self {
            Self::Range(run) => run.start + at,
            Self::Ranges(runs, _) => {
                while at >= first + runs[run].1 {
                    (first, run) = (first + runs[run].1, run + 1);
                }
                runs[run].0.saturating_add(at - first)
            }
            Self::Each(each) => each[at],
        })
    }

    /// The picks at the positions in `range`.
    pub fn slice(&self, range: Range<usize>) -> Self {
        match self {
            Self::Range(run) => Self::Range(run.start + range.start..run.start + range.end),
            Self::Each(each) => Self::Each(each[range].to_vec()),
            Self::Ranges(..) => {
                Self::Each(self.iter().skip(range.start).take(range.len()).collect())
            }
        }
    }

    /// Whether an array of `len` items has them all.
    pub fn within(&self, len: usize) -> bool {
        match self {
            Self::Range(run) => run.end <= len || run.is_empty(),
            Self::Ranges(runs, _) => {
                runs.iter().all(|&(start, count)| start == ABSENT || start + count <= len)
            }
            Self::Each(each) => each.iter().all(|&pick| pick < len || pick == ABSENT),
        }
    }

    /// The same picks, each plus `offset`.
    pub fn moved(&self, offset: usize) -> Self {
        match self {
            _ if self.len() == 0 => Self::Range(0..0),
            Self::Range(run) => Self::Range(offset + run.start..offset + run.end),
            Self::Ranges(runs, len) => {
                let runs = runs.iter().map(|&(start, count)| (start.saturating_add(offset), count));
                Self::Ranges(runs.collect(), *len)
            }
            Self::Each(each) => {
                Self::Each(each.iter().map(|pick| pick.saturating_add(offset)).collect())
            }
        }
    }
}

#[inline(always)]
pub(super) fn bit(bitmap: &[u8], at: usize) -> bool {
    bitmap[at / 8] >> (at % 8) & 1 == 1
}

/// Runs `body` with a width of 1, 2, 4 or 8 bytes as a constant.
macro_rules! with_width {
    ($width:expr, |$name:ident| $body:expr) => {
        match $width {
            1 => {
                const $name: usize = 1;
                $body
            }
            2 => {
                const $name: usize = 2;
                $body
            }
            4 => {
                const $name: usize = 4;
                $body
            }
            _ => {
                const $name: usize = 8;
                $body
            }
        }
    };
}
pub(super) use with_width;

#[inline(always)]
pub(super) fn widen<const W: usize>(item: &[u8; W]) -> u64 {
    let mut word = [0; 8];
    word[..W].copy_from_slice(item);
    u64::from_le_bytes(word)
}

#[inline(always)]
pub(super) fn narrow<const W: usize>(value: u64) -> [u8; W] {
    *value.to_le_bytes().first_chunk().expect("at most eight bytes")
}

/// Item `at` of `items`, which have this width.
#[inline(always)]
pub(super) fn unsigned(items: &[u8], width: usize, at: usize) -> u64 {
    with_width!(width, |W| widen(&items.as_chunks::<W>().0[at]))
}

#[inline(always)]
pub(super) fn sign_extend(value: u64, width: usize) -> i64 {
    (value << (64 - 8 * width)) as i64 >> (64 - 8 * width)
}

#[inline(always)]
pub(super) fn signed(items: &[u8], width: usize, at: usize) -> i64 {
    sign_extend(unsigned(items, width, at), width)
}

/// Fills `items`, which have this width, from `values`.
#[inline(always)]
pub(super) fn fill(items: &mut [u8], width: usize, values: impl Iterator<Item = u64>) {
    with_width!(width, |W| {
        items
            .as_chunks_mut::<W>()
            .0
            .iter_mut()
            .zip(values)
            .for_each(|(item, value)| *item = narrow(value))
    })
}

/// All ones if `word` is negative, or else zero.
#[inline(always)]
pub(super) fn sign(word: u64) -> u64 {
    (word as i64 >> 63) as u64
}
