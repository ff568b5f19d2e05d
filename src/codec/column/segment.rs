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
    /// Set by the caller while its task has had too few records to repay learning a template.
    pub small_task: bool,
}

impl SegmentState {
    pub fn has_template(&self) -> bool {
        !self.templates.is_empty()
    }

    /// The version for the segment's latest frame.
    pub fn version(&self) -> Version {
        if self.needs_v2 { Version::V2 } else { Version::V1 }
    }
}
