//! Chooses the form of a column of strings, and writes it.

use super::{BLOCK_WORDS, Form, JoinedHistory, MAX_WORDS, Nesting, Strings, StringsHistory};
use crate::codec::bytes::{OutBuf, grown};
use crate::codec::column::bitpack::Range;
use crate::codec::column::{
    ColumnEncoder, LaneHistory, MAX_BYTES, SLACK, SegmentState, back_to_back, copy_strings,
    span_len,
};
use crate::codec::simd::vectorized;
use crate::error::Result;

/// Repeats are looked for only among strings that are this long on average.
const LEAST_REPEAT_LENGTH: usize = 8;
/// If a dictionary takes at most this for each string, no template is learned.
const SMALL_STRING_BYTES: f32 = 3.0;

impl ColumnEncoder {
    /// Appends the strings that `spans` name in `data`. If the caller then drops these bytes, it
    /// must also undo the change to `segment`.
    pub fn strings(
        &mut self,
        data: &[u8],
        spans: &[u64],
        history: &mut StringsHistory,
        segment: &mut SegmentState,
        out: &mut OutBuf,
    ) -> Result<()> {
        let strings = Strings::new(data, spans);
        if !segment.small_task {
            self.train(strings, history, out)?;
        }
        self.write_strings(strings, history, Nesting::Column, Some(segment), out)
    }

    /// Lets a column learn from `strings`, and says whether it has a new template to try.
    /// Trials are written past the end of `scratch`, which is left as it was.
    pub(in crate::codec::column) fn train(
        &mut self,
        strings: Strings,
        history: &mut StringsHistory,
        scratch: &mut OutBuf,
    ) -> Result<bool> {
        let small =
            history.form == Form::Dictionary && history.backoff.rate() <= SMALL_STRING_BYTES;
        let learned = !small && self.train_template(strings, &mut history.template, scratch)?;
        if learned {
            history.backoff = Default::default();
        }
        Ok(learned)
    }

    /// Appends `strings` in their column's form. With no `segment`, this is only a trial.
    pub(in crate::codec::column) fn write_strings(
        &mut self,
        strings: Strings,
        history: &mut StringsHistory,
        nesting: Nesting,
        mut segment: Option<&mut SegmentState>,
        out: &mut OutBuf,
    ) -> Result<()> {
        let (compared, kept, count) = (history.backoff.due(), history.form, strings.spans.len());
        let was_templated = history.templated;
        if compared {
            self.compare_forms(strings, history, nesting, out)?;
        } else if history.ignores_repeats()
            && strings.seem_to_repeat()
            && self.write_form(Form::Dictionary, strings, history, segment.as_deref_mut(), out)?
        {
            // Partitions share a history, and one of a few values may lie among others of distinct ones.
            return Ok(());
        }
        let (start, tables, before) = (out.len(), self.table_bytes(), segment.as_deref().copied());
        let mut form = history.form;
        if history.templated
            && before.is_none_or(|before| self.template_pays(strings, &history.template, &before))
        {
            form = Form::Template;
        }
        if !self.write_form(form, strings, history, segment.as_deref_mut(), out)? {
            out.truncate(start);
            self.text.table_bytes = tables;
            if let Some((segment, before)) = segment.as_deref_mut().zip(before) {
                *segment = before;
            }
            self.write_form(Form::Joined, strings, history, segment, out)?;
        }
        let size = out.len() - start - (self.table_bytes() - tables);
        // Strings that grow have stopped fitting their template. A new template has no rate yet.
        if was_templated && history.backoff.rate() > 0.0 && history.backoff.exceeded(size, count) {
            history.template.sample_sooner();
            // If they take twice as much, compare the forms again at once.
            if history.backoff.exceeded(size / 2, count) {
                history.backoff = Default::default();
                return Ok(());
            }
        }
        match compared {
            true => history.backoff.settle(history.form != kept, size, count),
            false => history.backoff.observe(size, count),
        }
        Ok(())
    }

    /// Tries each form on `strings`, and notes the best in `history`. Leaves `out` as it was.
    fn compare_forms(
        &mut self,
        strings: Strings,
        history: &mut StringsHistory,
        nesting: Nesting,
        out: &mut OutBuf,
    ) -> Result<()> {
        let (start, count) = (out.len(), strings.spans.len());
        // Dropping repeats must save an eighth of the bytes.
        history.drop_repeats = strings.total >= LEAST_REPEAT_LENGTH * count && {
            let dictionary = &mut self.strings.dictionary;
            let distinct = strings.number(dictionary, count).then(|| {
                let firsts = dictionary.firsts().iter();
                firsts.map(|&item| span_len(strings.spans[usize::from(item)])).sum::<u64>()
            });
            distinct.is_some_and(|distinct| 8 * distinct as usize + 128 <= 7 * strings.total)
        };
        let mut best = usize::MAX;
        for form in [Form::Dictionary, Form::Words, Form::Joined] {
            if form == Form::Joined && best == usize::MAX && !history.template.is_worth_trying() {
                // Nothing else fits, so the costliest trial can be spared.
                history.form = form;
            } else if (form != Form::Words || nesting == Nesting::Column)
                && self.write_form(form, strings, history, None, out)?
            {
                let effort = match form {
                    Form::Dictionary => count / 4,
                    Form::Words => count * strings.longest.div_ceil(8) / 4,
                    _ => (out.len() - start) / 16 + count / 4,
                };
                if out.len() - start + effort < best {
                    (best, history.form) = (out.len() - start + effort, form);
                }
            }
            out.truncate(start);
        }
        let was_templated = std::mem::take(&mut history.templated);
        if history.template.is_worth_trying() {
            let fits = self.write_form(Form::Template, strings, history, None, out)?;
            let size = if fits { out.len() - start } else { 2 * strings.total };
            out.truncate(start);
            let cost = size + size / 8 + self.templates.effort;
            history.template.note_trial(cost, best, strings);
            history.templated = fits && cost < best;
        }
        // The symbol table was built for whole strings, and will now see only their fields.
        if history.templated && !was_templated && history.form != Form::Words {
            self.text.restart_learning();
        }
        Ok(())
    }

    /// Appends `strings` in `form`, and says whether they allow it. If not, `out` ends in junk.
    fn write_form(
        &mut self,
        form: Form,
        strings: Strings,
        history: &mut StringsHistory,
        mut segment: Option<&mut SegmentState>,
        out: &mut OutBuf,
    ) -> Result<bool> {
        let count = strings.spans.len();
        let (dictionary, limit) = match form {
            Form::Words => return Ok(self.write_words(strings, history, out)),
            Form::Dictionary => (true, count / 2),
            _ => (false, count),
        };
        let numbered = (dictionary || history.drop_repeats)
            && strings.number(&mut self.strings.dictionary, limit);
        if !numbered {
            return Ok(!dictionary && self.write_distinct(form, strings, history, segment, out)?);
        }
        let mut buffer = self.strings.spare_lanes.pop().unwrap_or_default();
        let (firsts, codes) = (self.strings.dictionary.firsts(), self.strings.dictionary.codes());
        let entries = grown(&mut buffer, firsts.len());
        for (entry, &item) in entries.iter_mut().zip(firsts) {
            *entry = strings.spans[usize::from(item)];
        }
        let entries = Strings::new(strings.data, entries);
        let written = if dictionary {
            out.byte(form as u8);
            out.varint(firsts.len() as u64);
            Range::of_indexes(firsts.len()).write(codes, out);
            self.write_joined(entries, &mut history.entries, segment, out).map(|()| true)
        } else {
            out.byte(Form::Repeats as u8);
            let (references, mut distinct) = (grown(&mut self.strings.values, count), 0);
            for (reference, &code) in references.iter_mut().zip(codes) {
                *reference = if code == distinct { 0 } else { code + 1 };
                distinct += u64::from(code == distinct);
            }
            self.lanes.encode(references, &mut history.references, out);
            segment.iter_mut().for_each(|segment| segment.needs_v2 = true);
            self.write_distinct(form, entries, history, segment, out)
        };
        self.strings.spare_lanes.push(buffer);
        written
    }

    /// Appends `strings` by their template, or else joined, with no regard to repeats.
    fn write_distinct(
        &mut self,
        form: Form,
        strings: Strings,
        history: &mut StringsHistory,
        mut segment: Option<&mut SegmentState>,
        out: &mut OutBuf,
    ) -> Result<bool> {
        out.byte(form as u8);
        if form == Form::Joined {
            return self.write_joined(strings, &mut history.items, segment, out).map(|()| true);
        }
        segment.iter_mut().for_each(|segment| segment.needs_v2 = true);
        self.write_templated(strings, &mut history.template, segment, out)
    }

    fn write_words(
        &mut self,
        strings: Strings,
        history: &mut StringsHistory,
        out: &mut OutBuf,
    ) -> bool {
        let (count, words) = (strings.spans.len(), strings.longest.div_ceil(8));
        let room = (2 * strings.total).min(MAX_BYTES) + 8 * count;
        if words > MAX_WORDS || 8 * words * count > room {
            return false;
        }
        out.byte(Form::Words as u8);
        let values = &mut self.strings.values;
        self.lanes.encode(strings.lengths(values), &mut history.items.lengths, out);
        if history.words.len() < words {
            history.words.reserve_exact(words - history.words.len());
            history.words.resize(words, LaneHistory::default());
        }
        for (block, histories) in history.words[..words].chunks_mut(BLOCK_WORDS).enumerate() {
            let (matrix, first) = (&mut self.strings.matrix, block * BLOCK_WORDS);
            matrix.gather(strings.data, strings.spans, 8 * first, histories.len());
            for (lane, history) in histories.iter_mut().enumerate() {
                cut_words(matrix.lane_mut(lane), strings.spans, 8 * (first + lane) as u64);
                self.lanes.encode(matrix.lane(lane), history, out);
            }
        }
        true
    }

    fn write_joined(
        &mut self,
        strings: Strings,
        history: &mut JoinedHistory,
        segment: Option<&mut SegmentState>,
        out: &mut OutBuf,
    ) -> Result<()> {
        self.lanes.encode(strings.lengths(&mut self.strings.values), &mut history.lengths, out);
        let joined = grown(&mut self.strings.joined, strings.total + SLACK);
        let places = back_to_back(strings.spans);
        copy_strings::<false>(strings.data, strings.spans, places, joined, strings.longest, SLACK);
        self.text.encode(&joined[..strings.total], &mut history.text, segment, out)
    }
}

/// Clears the bytes of `words`, read at `offset` in each string, that lie past the string's end.
fn cut_words(words: &mut [u64], spans: &[u64], offset: u64) {
    vectorized!(for (word, &span) in words.iter_mut().zip(spans) {
        let left = (span_len(span) as i64 - offset as i64).max(0);
        *word &= if left < 8 { !(!0 << (8 * left)) } else { !0 };
    });
}
