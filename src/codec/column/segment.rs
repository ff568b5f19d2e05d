//! What an encoder remembers of each segment that it is filling.

use super::template::HeldTemplates;
use crate::codec::frame::Version;

/// Which of the encoder's shared state a segment already holds. The default is always safe.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SegmentState {
    /// The generation of the last symbol table written, or zero.
    pub(super) table: u16,
    /// Bytes of text so far, up to the type's limit.
    pub(super) text: u16,
    pub(super) templates: HeldTemplates,
    /// Whether it has a template, a column of repeats or a packed alphabet.
    pub(super) extended: bool,
}

impl SegmentState {
    /// The version for the segment's latest frame.
    pub fn version(&self) -> Version {
        if self.extended { Version::V2 } else { Version::V1 }
    }
}
