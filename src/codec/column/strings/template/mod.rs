//! Strings that share a shape, such as JSON lines, log lines, URLs and UUIDs, as their constant
//! parts and their fields.
//!
//! A template is a directed acyclic graph. Each node reads a *field* from the string, and then leaves
//! by the edge whose *literal* comes next. Branches stand for optional keys and for kinds of log line.
//! Once no edge matches, all that remains of the string is its *rest*. So a template fits any bytes,
//! and only the size depends on how well.
//!
//! Both directions work a node at a time, on all the strings that reach it, which makes each field
//! a column. A node's *choices* are one more: the index of the edge that each string took.
//!
//! ```text
//! node  field   edges                     "GET 7 ok"  "PUT 12 ok"  "GET 9 lost"  "?"
//! 0     none    "GET " to 1, "PUT " to 1  choice 0    choice 1     choice 0      choice 2 (no edge)
//! 1     number  " ok" to the exit         7, choice 0 12, choice 0 9, choice 1
//! rest                                    ""          ""           " lost"       "?"
//! ```
//!
//! A task learns a template for each column of strings, and sends it once in a segment.

mod append;
mod decode;
mod digits;
mod edges;
mod encode;
mod field;
mod history;
mod learn;
mod parse;
mod picture;
mod pieces;
mod prefix;
mod walk;

pub(in crate::codec::column) use decode::TemplateDecoder;
pub(in crate::codec::column) use history::{HeldTemplates, TemplateEncoder, TemplateHistory};

use crate::codec::bytes::OutBuf;
use crate::codec::column::{span, span_len, span_start};
use field::ValueField;
use picture::Picture;
use pieces::Cut;

/// The most templates that a segment holds at once. Each column that has one keeps its own slot.
const SLOTS: usize = 16;
/// A flag in the byte that names the slot: the template itself follows.
const DEFINES_SLOT: u8 = 0x80;
/// Another flag there: the strings are cut into pieces.
const IN_PIECES: u8 = 0x40;
const MAX_NODES: usize = 255;
const MAX_EDGES: usize = 250;
/// The most bytes in a literal, or in a known value.
const MAX_LITERAL: usize = 255;
pub(in crate::codec::column) const MAX_TEMPLATE_BYTES: usize = 8 << 10;
/// The target of an edge that leaves the template. The number is free, as no edge leads to node 0.
const EXIT: u8 = 0;

/// Strings are compared and copied this many bytes at a time.
const CHUNK: usize = 32;
/// A decoder builds all the strings of a column side by side in a buffer of this size.
const BUILD_BYTES: usize = 192 << 10;

/// How long a start of each of `count` strings a template may cover, so that all fit a decoder's
/// buffer. Anything beyond goes in the rest.
fn most_covered(count: usize) -> usize {
    BUILD_BYTES / count.max(1) - CHUNK
}

/// The first byte of a node. For a picture it is its [`Digits`](picture::Digits).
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
