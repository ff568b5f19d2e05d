//! What an encoder remembers of each segment that it is filling.

use super::strings::template::HeldTemplates;
use crate::codec::frame::Version;

/// Which symbol table and templates a segment has been sent. Resetting it to the default is always
/// safe: they are then sent again.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SegmentState {
    /// The generation of the last symbol table written, or zero.
    pub(super) table: u16,
    /// Bytes of text so far, up to the type's limit.
    pub(super) text: u16,
    pub(super) templates: HeldTemplates,
    /// Whether it has used an encoding of version 2: a template, repeats or a packed alphabet.
    pub(super) needs_v2: bool,
    /// Whether LZ4 has left a quarter or less of a long text.
    repetitive: bool,
    /// Set by the caller while its task has had too few records to repay learning a template.
    pub small_task: bool,
}

impl SegmentState {
    /// Whether its text would gain much from longer frames. In each frame, every node of a template
    /// takes a fixed time, and LZ4 must store the first copy of whatever repeats.
    pub fn wants_long_frames(&self) -> bool {
        self.repetitive || !self.templates.is_empty()
    }

    /// Notes that LZ4 turned `input` bytes of a frame into `output` bytes.
    pub fn note_lz4(&mut self, input: usize, output: usize) {
        self.repetitive |= input >= 16 << 10 && input >= 4 * output;
    }

    /// The version for the segment's latest frame.
    pub fn version(&self) -> Version {
        if self.needs_v2 { Version::V2 } else { Version::V1 }
    }
}
