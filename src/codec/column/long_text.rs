//! The parts of a record that is too large for a frame. They may hold many lines, such as a log's.

use super::noise::is_noise;
use super::strings::Strings;
use super::text::TextHistory;
use super::{
    ColumnDecoder, ColumnEncoder, SegmentState, StringsHistory, span, span_len, span_start,
};
use crate::codec::bytes::{OutBuf, Source, require};
use crate::error::Result;

/// The first byte of text that is columns of one string each. Lower ones start ordinary text.
const STRINGS: u8 = 7;
/// The most bytes in such a string: few enough lines for each to be a piece of its own.
const STRING_BYTES: usize = 32 << 10;

/// What an encoder has learned about the large records of its task.
#[derive(Default)]
pub(crate) struct LongTextHistory {
    text: TextHistory,
    strings: StringsHistory,
}

impl ColumnEncoder {
    /// The most that [`Self::long_text`] adds to its input: a first byte and a symbol table.
    pub const TEXT_OVERHEAD: usize = 1 + 8 + 255 * 8;

    /// Appends up to [`MAX_BYTES`](super::MAX_BYTES) bytes, for a reader who knows how many, and says
    /// whether it did. It leaves text with no template to a caller who has zstd.
    pub fn long_text(
        &mut self,
        text: &[u8],
        history: &mut LongTextHistory,
        segment: &mut SegmentState,
        out: &mut OutBuf,
    ) -> Result<bool> {
        // No zstd follows what is appended here.
        let has_zstd = std::mem::replace(&mut self.text.then_zstd, false);
        let templated = self.lines(text, &mut history.strings, segment, out);
        self.text.then_zstd = has_zstd;
        match templated? {
            false if !has_zstd => {
                self.text.encode(text, &mut history.text, Some(segment), out).map(|()| true)
            }
            templated => Ok(templated),
        }
    }

    /// Appends `text` as strings, if they have a template and that shortens it.
    fn lines(
        &mut self,
        text: &[u8],
        history: &mut StringsHistory,
        segment: &mut SegmentState,
        out: &mut OutBuf,
    ) -> Result<bool> {
        let (start, before, whole) = (out.len(), *segment, [span(0, text.len() as u64)]);
        if is_noise(text)
            || !(history.is_templated() || self.train(Strings::new(text, &whole), history, out)?)
        {
            return Ok(false);
        }
        out.byte(STRINGS);
        let (mut rest, mut templated) = (text, true);
        while !rest.is_empty() && templated {
            let part = &rest[..rest.len().min(STRING_BYTES)];
            let line_end = part.iter().rposition(|&byte| byte == b'\n').map(|at| at + 1);
            let len = line_end.filter(|&end| part.len() < rest.len() && 2 * end > part.len());
            let len = len.unwrap_or(part.len());
            self.strings(rest, &[span(0, len as u64)], history, segment, out)?;
            rest = &rest[len..];
            templated = history.is_templated() && out.len() - start <= text.len();
        }
        if templated {
            segment.extended = true;
        } else {
            out.truncate(start);
            *segment = before;
        }
        Ok(templated)
    }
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
