//! The key or value of a record that is too large for a frame, a piece at a time. It may hold many
//! lines, such as a log's, and is then cut into strings so that a template can be used.

use super::noise::is_noise;
use super::strings::Strings;
use super::text::TextHistory;
use super::{
    ColumnDecoder, ColumnEncoder, SegmentState, StringsHistory, span, span_len, span_start,
};
use crate::codec::bytes::{OutBuf, Source, require};
use crate::error::Result;

/// The first byte of text that is cut into strings, each a column of its own. Lower ones start
/// ordinary text.
const STRINGS: u8 = 7;
/// About the bytes in such a string: few enough lines for each to be a piece of its own.
const STRING_BYTES: usize = 32 << 10;

/// Shorter text would not repay a template's nodes, and would make it look worse than it is.
const LEAST_BYTES: usize = 4 << 10;
/// A template that has lost to the other forms is tried again on one text in this many.
const RETRY_EVERY: usize = 32;

/// What an encoder has learned about the large records of its task.
#[derive(Default)]
pub(crate) struct LongTextHistory {
    text: TextHistory,
    strings: StringsHistory,
    /// Counts the texts that went without a template.
    skipped: usize,
}

impl ColumnEncoder {
    /// The most that [`Self::long_text`] adds to its input: a first byte and a symbol table.
    pub const TEXT_OVERHEAD: usize = 1 + 8 + 255 * 8;

    /// Appends up to [`MAX_BYTES`](super::MAX_BYTES) bytes, for a reader who knows how many, and says
    /// whether it did. If the caller has zstd and no template suits the text, it does not, and the
    /// caller must compress it.
    pub fn long_text(
        &mut self,
        text: &[u8],
        history: &mut LongTextHistory,
        segment: &mut SegmentState,
        out: &mut OutBuf,
    ) -> Result<bool> {
        // A large record's payload does not go through zstd afterwards, whatever the codec.
        let has_zstd = std::mem::replace(&mut self.text.then_zstd, false);
        let templated = self.lines(text, history, segment, out);
        self.text.then_zstd = has_zstd;
        match templated? {
            false if !has_zstd => {
                self.text.encode(text, &mut history.text, Some(segment), out).map(|()| true)
            }
            templated => Ok(templated),
        }
    }

    /// Appends `text` as columns of strings, and says whether it did. It does so only if they have a
    /// template, and that shortens it.
    fn lines(
        &mut self,
        text: &[u8],
        history: &mut LongTextHistory,
        segment: &mut SegmentState,
        out: &mut OutBuf,
    ) -> Result<bool> {
        if segment.small_task || text.len() < LEAST_BYTES || is_noise(text) {
            return Ok(false);
        }
        let (start, before, whole) = (out.len(), *segment, [span(0, text.len() as u64)]);
        let LongTextHistory { strings: history, skipped, .. } = history;
        if !history.is_templated() && !self.train(Strings::new(text, &whole), history, out)? {
            *skipped += 1;
            if *skipped % RETRY_EVERY != 0 || !history.retry_template() {
                return Ok(false);
            }
        }
        out.byte(STRINGS);
        let (mut rest, mut templated) = (text, true);
        while !rest.is_empty() && templated {
            let len = first_string(rest);
            self.strings(rest, &[span(0, len as u64)], history, segment, out)?;
            rest = &rest[len..];
            templated = history.is_templated() && out.len() - start <= text.len();
        }
        if templated {
            segment.needs_v2 = true;
        } else {
            out.truncate(start);
            *segment = before;
        }
        Ok(templated)
    }
}

/// The length of the first string to cut from `text`. The strings are about equally long, since a
/// short one would make the template look worse than it is. Each ends with a line if it can.
fn first_string(text: &[u8]) -> usize {
    let len = text.len() / text.len().div_ceil(STRING_BYTES);
    let line_end = text[len..].iter().take(len / 2).position(|&byte| byte == b'\n');
    len + line_end.map_or(0, |at| at + 1)
}

impl ColumnDecoder {
    /// Fills `out[..len]`, and may overwrite the [`SLACK`](super::SLACK) that follows. `arena` is scratch.
    pub fn long_text(
        &mut self,
        source: &mut Source,
        out: &mut [u8],
        len: usize,
        arena: &mut OutBuf,
    ) -> Result<()> {
        if source.0.first() != Some(&STRINGS) {
            return self.text(source, out, len);
        }
        source.byte()?;
        let mut rest = &mut out[..len];
        while !rest.is_empty() {
            arena.truncate(0);
            let mut string = [0];
            self.strings(source, &mut string, arena)?;
            let (start, len) = (span_start(string[0]) as usize, span_len(string[0]) as usize);
            require((1..=rest.len()).contains(&len), "a text has the wrong length")?;
            let part;
            (part, rest) = rest.split_at_mut(len);
            part.copy_from_slice(&arena.bytes()[start..start + len]);
        }
        Ok(())
    }
}
