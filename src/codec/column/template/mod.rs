//! Strings that share a shape, such as JSON lines, log lines, URLs and UUIDs, as their constant
//! parts and their fields.
//!
//! A template is a directed acyclic graph. Each node reads a field from the string, and then leaves
//! by an edge whose literal comes next. Branches stand for optional keys and for kinds of log line.
//! Whatever no edge matches goes, from there to the string's end, in one more column: the rest. So a
//! template fits any bytes, and only the size depends on how well.
//!
//! Both directions work a node at a time, on all the strings that reach it, which makes each field
//! a column. A task learns a template for each column of strings, and sends it once in a segment.

mod decode;
mod digits;
mod encode;
mod field;
mod learn;
mod picture;
mod pieces;
mod walk;

pub(super) use decode::TemplateDecoder;
pub(super) use encode::{HeldTemplates, TemplateEncoder, TemplateHistory};

use super::{span, span_len, span_start};
use crate::codec::bytes::{OutBuf, load_word};
use field::ValueField;
use picture::Picture;
use pieces::Cut;

/// The most templates that a segment holds at once.
const SLOTS: usize = 16;
/// Set beside the slot's number when the template follows.
const DEFINES_SLOT: u8 = 0x80;
/// Set beside it when the strings are cut into pieces.
const IN_PIECES: u8 = 0x40;
const MAX_NODES: usize = 255;
const MAX_EDGES: usize = 250;
/// The most bytes in a literal, or in a known value.
const MAX_LITERAL: usize = 255;
pub(super) const MAX_TEMPLATE_BYTES: usize = 8 << 10;
/// The target of an edge that leaves the template. No edge leads back to the first node.
const EXIT: u8 = 0;

/// Strings are compared and copied this many bytes at a time.
const CHUNK: usize = 32;
/// A decoder builds all the strings of a column side by side in a buffer of this size.
const BUILD_BYTES: usize = 192 << 10;

/// The most bytes of each of `count` strings that a template may cover.
fn most_covered(count: usize) -> usize {
    BUILD_BYTES / count.max(1) - CHUNK
}

/// The first byte of a node. Those of pictures follow these.
mod field_tag {
    pub const NONE: u8 = 0;
    pub const VALUE: u8 = 1;
}

enum Field {
    None,
    Value(ValueField),
    Picture(Picture),
}

#[derive(Clone, Copy)]
struct Edge {
    /// A span of the template's literals.
    literal: u64,
    /// A later node, or [`EXIT`].
    target: u8,
}

struct Node {
    field: Field,
    /// An encoder takes the first that matches.
    edges: Vec<Edge>,
}

struct Template {
    cut: Option<Cut>,
    nodes: Vec<Node>,
    /// The bytes of every literal and known value, and a [`CHUNK`] of padding.
    literals: Vec<u8>,
}

impl Template {
    fn write(&self, out: &mut OutBuf) {
        let counted = |bytes: &[u8], out: &mut OutBuf| {
            out.byte(bytes.len() as u8);
            out.put(bytes);
        };
        for node in &self.nodes {
            match &node.field {
                Field::None => out.byte(field_tag::NONE),
                Field::Value(field) => {
                    out.put(&[field_tag::VALUE, field.known().len() as u8]);
                    field.known().iter().for_each(|&at| counted(slice(&self.literals, at), out));
                }
                Field::Picture(picture) => {
                    out.byte(picture.digits as u8);
                    counted(picture.pattern(), out);
                }
            }
            out.byte(node.edges.len() as u8);
            for edge in &node.edges {
                out.byte(edge.target);
                counted(slice(&self.literals, edge.literal), out);
            }
        }
    }

    /// The heap memory that it holds.
    fn memory(&self) -> usize {
        let node = |node: &Node| {
            let field = if let Field::Value(field) = &node.field { field.memory() } else { 0 };
            field + node.edges.capacity() * size_of::<Edge>()
        };
        self.nodes.capacity() * size_of::<Node>()
            + self.nodes.iter().map(node).sum::<usize>()
            + self.literals.capacity()
    }
}

#[inline(always)]
fn slice(data: &[u8], span: u64) -> &[u8] {
    &data[span_start(span) as usize..][..span_len(span) as usize]
}

/// A cursor is the span of what is left of a string. This moves it on by `len` bytes.
#[inline(always)]
fn advanced(cursor: u64, len: u64) -> u64 {
    cursor + span(len, 0) - len
}

/// Whether every cursor can move on by `len` bytes.
#[inline(always)]
fn all_reach(cursors: &[u64], len: u64) -> bool {
    cursors.iter().fold(0, |short, &cursor| short | span_len(cursor).wrapping_sub(len)) >> 63 == 0
}

/// The [`CHUNK`] bytes at `at`, as words. Those past the end of `data` read as zero.
#[inline(always)]
fn load_chunk(data: &[u8], at: usize) -> [u64; CHUNK / 8] {
    match data.get(at..at + CHUNK) {
        Some(bytes) => std::array::from_fn(|word| load_word(bytes, 8 * word)),
        None => std::array::from_fn(|word| load_word(data, at + 8 * word)),
    }
}

/// Bytes that strings are tested for, with their first [`CHUNK`] ready to be compared at once.
#[derive(Clone, Copy)]
struct Prefix<'a> {
    head: [u64; CHUNK / 8],
    mask: [u64; CHUNK / 8],
    source: &'a [u8],
    span: u64,
}

impl<'a> Prefix<'a> {
    #[inline(always)]
    fn new(source: &'a [u8], span: u64) -> Self {
        /// The mask for a length starts that many bytes before the middle.
        static RAMP: [[u8; CHUNK]; 2] = [[0xff; CHUNK], [0; CHUNK]];
        let mask = load_chunk(RAMP.as_flattened(), CHUNK - (span_len(span) as usize).min(CHUNK));
        Self { head: load_chunk(source, span_start(span) as usize), mask, source, span }
    }

    /// A quick check that every string starts with these bytes. It says no if they exceed a [`CHUNK`].
    #[inline(always)]
    fn starts_all(&self, data: &[u8], cursors: &[u64]) -> bool {
        match span_len(self.span) {
            0 => true,
            1..=8 => self.heads_match::<1>(data, cursors),
            9..=32 => self.heads_match::<4>(data, cursors),
            _ => false,
        }
    }

    #[inline(always)]
    fn heads_match<const WORDS: usize>(&self, data: &[u8], cursors: &[u64]) -> bool {
        let mut differ = [0; WORDS];
        for &cursor in cursors {
            let at = span_start(cursor) as usize;
            let Some(bytes) = data.get(at..at + 8 * WORDS) else {
                if self.starts(data, cursor) {
                    continue;
                }
                return false;
            };
            for (word, differ) in differ.iter_mut().enumerate() {
                *differ |= load_word(bytes, 8 * word) ^ self.head[word];
            }
        }
        differ.iter().zip(self.mask).all(|(differ, mask)| differ & mask == 0)
            && all_reach(cursors, span_len(self.span))
    }

    /// Whether the string that `cursor` names in `data` starts with these bytes.
    #[inline(always)]
    fn starts(&self, data: &[u8], cursor: u64) -> bool {
        let (at, len) = (span_start(cursor) as usize, span_len(self.span) as usize);
        let words = load_chunk(data, at);
        let differ = (0..CHUNK / 8)
            .fold(0, |differ, word| differ | (words[word] ^ self.head[word]) & self.mask[word]);
        let fits = (differ == 0) & (len <= span_len(cursor) as usize);
        if len <= CHUNK {
            return fits;
        }
        fits && data[at + CHUNK..at + len] == slice(self.source, self.span)[CHUNK..]
    }
}
