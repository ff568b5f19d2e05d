//! The column codec. It knows two kinds of column, and nothing of layouts or types.
//!
//! - A **lane** is a slice of `u64`. Narrower values are zero-extended, wider ones are one lane for
//!   each eight bytes, and a bitmap is a lane of its 64-bit words. Nulls cost least as zeros.
//! - **Strings** are runs of bytes, each named by a [`span`] of one buffer.
//!
//! A column has at most [`MAX_ITEMS`] items and its strings at most [`MAX_BYTES`] bytes; callers
//! cut longer ones into groups. Its encoding does not hold its item count. Any values round-trip.
//!
//! The caller keeps a *history* for each of its columns, so that an encoding chosen for one group
//! serves the next. Histories affect only size and speed: a decoder has no use for them. Between
//! frames a decoder keeps only the symbol table and the templates, and the encoder tracks what it has
//! been sent in a [`SegmentState`].
//!
//! # Effort
//!
//! Encodings are compared in *trials*: each is written past the end of the output, measured, and
//! dropped. Its *effort* is then added to its size. That is an estimate of its time, as the bytes that it
//! must save to be worth it. The lowest sum wins.

mod alphabet;
mod bitpack;
mod copy;
mod dictionary;
mod lane;
mod long_text;
mod matrix;
mod noise;
mod segment;
mod strings;
mod symbols;
mod text;

pub(crate) use copy::{SLACK, back_to_back, copy_strings};
pub(crate) use lane::LaneHistory;
pub(crate) use long_text::LongTextHistory;
pub(crate) use matrix::Matrix;
pub(crate) use segment::SegmentState;
pub(crate) use strings::StringsHistory;

use super::bytes::{OutBuf, Source, grown_size};
use super::general::{Decompressor, MAX_BLOCK_BYTES};
use super::simd::vectorized;
use crate::error::Result;
use strings::template;

/// The most items in a column.
pub(crate) const MAX_ITEMS: usize = 1024;
/// The most bytes in the strings that are encoded together, or decoded into one arena.
pub(crate) const MAX_BYTES: usize = MAX_BLOCK_BYTES;
/// The most memory that the buffer of one lane holds.
pub(crate) const LANE_MEMORY: usize = 8 * grown_size(MAX_ITEMS + 5);

/// Names `len` bytes at `start` of a buffer.
#[inline(always)]
pub(crate) fn span(start: u64, len: u64) -> u64 {
    start << 32 | len
}

#[inline(always)]
pub(crate) fn span_start(span: u64) -> u64 {
    span >> 32
}

#[inline(always)]
pub(crate) fn span_len(span: u64) -> u64 {
    span & 0xffff_ffff
}

/// Fills `spans` with `first` and with more spans of its length, each `stride` after the last.
pub(crate) fn even_spans(spans: &mut [u64], first: u64, stride: u64) {
    vectorized!({
        let mut next = first;
        spans.iter_mut().for_each(|each| (*each, next) = (next, next + span(stride, 0)));
    });
}

/// The name of the encoding that a lane, or a column of strings, starts with.
pub(crate) fn encoding_name(first_byte: u8, strings: bool) -> &'static str {
    if strings { strings::form_name(first_byte) } else { lane::name(first_byte) }
}

/// Encodes the columns of one task. Creating one allocates nothing.
#[derive(Default)]
pub(crate) struct ColumnEncoder {
    lanes: lane::LaneEncoder,
    strings: strings::Scratch,
    text: text::TextEncoder,
    templates: template::TemplateEncoder,
}

impl ColumnEncoder {
    /// The most memory that it holds, besides histories and the caller's output.
    pub const MEMORY: usize = lane::LaneEncoder::MEMORY
        + strings::Scratch::MEMORY
        + text::TextEncoder::MEMORY
        + template::TemplateEncoder::MEMORY;
    /// The most room in the output that one column asks for.
    pub const ROOM: usize =
        MAX_BYTES + MAX_BYTES / 8 + 6 * LANE_MEMORY + template::MAX_TEMPLATE_BYTES;

    /// `then_zstd` says that the caller will put the output through zstd. Text is then left as it is
    /// if zstd would beat the symbol table. The trials for that hold a zstd context of level 1.
    pub fn new(then_zstd: bool) -> Self {
        Self { text: text::TextEncoder::new(then_zstd), ..Self::default() }
    }

    /// Appends a lane.
    #[inline]
    pub fn lane(&mut self, values: &[u64], history: &mut LaneHistory, out: &mut OutBuf) {
        self.lanes.encode(values, history, out);
    }

    /// The bytes of symbol tables and templates written so far. They serve later frames too, so a
    /// comparison of sizes leaves them out.
    pub fn table_bytes(&self) -> usize {
        self.text.table_bytes
    }
}

/// Decodes the columns of one segment after another. Creating one allocates nothing.
#[derive(Default)]
pub(crate) struct ColumnDecoder {
    /// Also serves the caller, so that a reader holds one zstd context.
    pub general: Decompressor,
    side: Vec<u64>,
    values: Vec<u64>,
    matrix: Matrix,
    symbols: symbols::Expander,
    /// Made for the first column that needs it.
    templates: Option<Box<template::TemplateDecoder>>,
    /// Buffers for the distinct strings of columns of repeats, which may nest two deep.
    spare_lanes: Vec<Vec<u64>>,
}

impl ColumnDecoder {
    /// The most memory that it holds, the caller's arena aside.
    pub const MEMORY: usize = Decompressor::MEMORY
        + 4 * LANE_MEMORY
        + strings::MATRIX_MEMORY
        + symbols::Expander::MEMORY
        + template::TemplateDecoder::MEMORY;
    /// The most memory that an arena holds.
    pub const ARENA_MEMORY: usize = grown_size(strings::ARENA_BYTES + SLACK);

    /// Fills `values` from a lane.
    #[inline]
    pub fn lane(&mut self, source: &mut Source, values: &mut [u64]) -> Result<()> {
        lane::decode(source, values, &mut self.side)
    }

    /// Forgets the symbol table and the templates.
    pub fn end_segment(&mut self) {
        self.symbols.forget();
        self.templates.iter_mut().for_each(|templates| templates.forget());
    }
}
