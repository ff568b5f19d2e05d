//! Appends literals and fields to the strings that a decoder is building.
//!
//! Each string has a place of its own in the buffer `built`, and grows there from left to right. Its
//! cursor is the span of the room that it has left. A [`CHUNK`] of padding follows each place, so
//! copies may run past their end.

use std::hint::select_unpredictable;

use super::digits::{short_number_text, write_number};
use super::field::OTHER;
use super::{CHUNK, Edge, advanced, all_reach};
use crate::codec::bytes::{require, store_word};
use crate::codec::column::{span_len, span_start};
use crate::codec::simd::vectorized;
use crate::error::Result;

pub(super) const OVERRUN: &str = "a template overruns its strings";

/// The values of one field that are text.
#[derive(Clone, Copy)]
pub(super) struct Texts<'a> {
    pub template: &'a [u8],
    /// Spans of the template, by class.
    pub known: &'a [u64],
    pub arena: &'a [u8],
    /// Spans of the arena, in order.
    pub others: &'a [u64],
}

impl Texts<'_> {
    /// Appends the next value, and says whether its string had room.
    #[inline(always)]
    fn append(&mut self, class: u64, cursor: &mut u64, built: &mut [u8]) -> bool {
        let other = (self.arena, self.others.first().copied().unwrap_or(0));
        let known = (self.template, self.known[class as usize]);
        let (from, value) = select_unpredictable(class == OTHER, other, known);
        self.others = &self.others[usize::from(class == OTHER)..];
        append(from, value, cursor, built)
    }

    /// Appends a value to each string, for a field with no numbers. Says whether all had room.
    pub fn append_all(mut self, classes: &[u64], cursors: &mut [u64], built: &mut [u8]) -> bool {
        vectorized!({
            if self.others.is_empty() || self.others.len() == classes.len() {
                let from = if self.others.is_empty() { self.template } else { self.arena };
                for (item, (cursor, &class)) in cursors.iter_mut().zip(classes).enumerate() {
                    let value = *self.others.get(item).unwrap_or(&self.known[class as usize]);
                    if !append(from, value, cursor, built) {
                        return false;
                    }
                }
                return true;
            }
            for (cursor, &class) in cursors.iter_mut().zip(classes) {
                if !self.append(class, cursor, built) {
                    return false;
                }
            }
            true
        })
    }

    /// The same for a field with `count` numbers, which lie at the start of `numbers`. `words` is scratch.
    pub fn append_among_numbers(
        mut self,
        classes: &[u64],
        (numbers, mut count): (&mut [u64], usize),
        words: &mut [u64],
        cursors: &mut [u64],
        built: &mut [u8],
    ) -> bool {
        let first_class = self.known.len() as u64;
        vectorized!({
            // Move each number to the index of its string.
            if count < classes.len() {
                for (item, &class) in classes.iter().enumerate().rev() {
                    count -= usize::from(class >= first_class);
                    numbers[item] = numbers[count];
                }
            }
            for ((word, &number), &class) in words.iter_mut().zip(&*numbers).zip(classes) {
                // The word is zero for a long number. So it is for text, whose class wraps round to
                // a huge number of places. Both take the slow way below.
                *word = short_number_text(number as i64, class.wrapping_sub(first_class));
            }
            for (item, (cursor, &word)) in cursors.iter_mut().zip(&*words).enumerate() {
                let at = span_start(*cursor) as usize;
                let fits = if word != 0 {
                    store_word(built, at, word);
                    advance(cursor, word >> 56)
                } else if let Some(places) = classes[item].checked_sub(first_class) {
                    let room = &mut built[at..at + CHUNK];
                    advance(
                        cursor,
                        write_number(numbers[item] as i64, places as usize, room) as u64,
                    )
                } else {
                    self.append(classes[item], cursor, built)
                };
                if !fits {
                    return false;
                }
            }
            true
        })
    }
}

/// Moves `cursor` on, and says whether its string had room for that.
#[inline(always)]
fn advance(cursor: &mut u64, len: u64) -> bool {
    let fits = len <= span_len(*cursor);
    if fits {
        *cursor = advanced(*cursor, len);
    }
    fits
}

/// Copies `len` bytes in whole chunks. Both sides need a [`CHUNK`] of room after them.
#[inline(always)]
pub(super) fn copy_chunks(from: &[u8], start: usize, len: usize, to: &mut [u8], at: usize) {
    to[at..at + CHUNK].copy_from_slice(&from[start..start + CHUNK]);
    let mut done = CHUNK;
    while done < len {
        to[at + done..][..CHUNK].copy_from_slice(&from[start + done..][..CHUNK]);
        done += CHUNK;
    }
}

/// Appends the bytes that `value` names in `from` to a string, and says whether it had room.
#[inline(always)]
fn append(from: &[u8], value: u64, cursor: &mut u64, built: &mut [u8]) -> bool {
    let at = span_start(*cursor) as usize;
    let fits = advance(cursor, span_len(value));
    if fits {
        copy_chunks(from, span_start(value) as usize, span_len(value) as usize, built, at);
    }
    fits
}

/// Appends to each string the literal of the edge that it chose.
pub(super) fn append_literals(
    template: &[u8],
    edges: &[Edge],
    choices: &[u64],
    cursors: &mut [u64],
    built: &mut [u8],
) -> Result<()> {
    let fits = vectorized!({
        let first = choices[0];
        let alike = choices.iter().fold(0, |differ, choice| differ | choice ^ first) == 0;
        let literal = edges[first as usize].literal;
        if alike && span_len(literal) as usize <= CHUNK {
            let len = span_len(literal);
            if len == 0 || !all_reach(cursors, len) {
                return len == 0;
            }
            let chunk: [u8; CHUNK] =
                *template[span_start(literal) as usize..].first_chunk().expect("padding");
            for &cursor in &*cursors {
                built[span_start(cursor) as usize..][..CHUNK].copy_from_slice(&chunk);
            }
            cursors.iter_mut().for_each(|cursor| *cursor = advanced(*cursor, len));
            return true;
        }
        for (cursor, &choice) in cursors.iter_mut().zip(choices) {
            if !append(template, edges[choice as usize].literal, cursor, built) {
                return false;
            }
        }
        true
    });
    require(fits, OVERRUN)
}

/// Sets `len` bytes aside for a picture, in each string whose choice is not `misfit`. Lists where
/// they start in `places`, and gives how many strings that is.
pub(super) fn reserve(
    len: usize,
    cursors: &mut [u64],
    choices: &[u64],
    misfit: u64,
    places: &mut [u64],
) -> Result<usize> {
    if greatest(choices) < misfit {
        places.copy_from_slice(cursors);
        let count = cursors.len();
        return vectorized!({
            require(all_reach(cursors, len as u64), OVERRUN)?;
            cursors.iter_mut().for_each(|cursor| *cursor = advanced(*cursor, len as u64));
            Ok(count)
        });
    }
    let mut count = 0;
    for (cursor, _) in cursors.iter_mut().zip(choices).filter(|each| *each.1 != misfit) {
        places[count] = *cursor;
        require(advance(cursor, len as u64), OVERRUN)?;
        count += 1;
    }
    Ok(count)
}

pub(super) fn greatest(values: &[u64]) -> u64 {
    vectorized!(values.iter().fold(0, |most, &value| most.max(value)))
}
