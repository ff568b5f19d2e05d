//! Reads the nodes of a template as a segment sent it. Its bytes are not trusted.

use super::picture::{Digits, Picture};
use super::{EXIT, Edge, MAX_EDGES, MAX_NODES, field_tag};
use crate::codec::bytes::{Source, malformed, require};
use crate::codec::column::span;
use crate::error::Result;

#[derive(Clone, Copy, Default)]
pub(super) enum ParsedField {
    #[default]
    None,
    Value,
    Picture(Picture),
}

/// A node whose literals and known values are spans of its template's bytes.
#[derive(Default)]
pub(super) struct ParsedNode {
    pub field: ParsedField,
    /// Indexed by class: an unused entry, then the known values.
    pub known: Vec<u64>,
    /// Indexed by choice: the edges, an exit for strings that matched none, and at a picture another
    /// exit for strings that did not fit it.
    pub edges: Vec<Edge>,
}

impl ParsedNode {
    /// Reads the node numbered `index` from `rest`, which is the end of a template of `size` bytes.
    pub fn parse(&mut self, rest: &mut Source, size: usize, index: usize) -> Result<()> {
        let counted = |rest: &mut Source| -> Result<u64> {
            let len = usize::from(rest.byte()?);
            rest.take(len)?;
            Ok(span((size - rest.0.len() - len) as u64, len as u64))
        };
        require(index < MAX_NODES, "a template has too many nodes")?;
        self.field = match rest.byte()? {
            field_tag::NONE => ParsedField::None,
            field_tag::VALUE => {
                self.known.clear();
                self.known.push(0);
                for _ in 0..rest.byte()? {
                    self.known.push(counted(rest)?);
                }
                ParsedField::Value
            }
            tag => {
                let len = rest.byte()?;
                let pattern = rest.take(len.into())?;
                let picture =
                    Digits::from_tag(tag).and_then(|digits| Picture::new(digits, pattern));
                ParsedField::Picture(picture.ok_or_else(|| malformed("unknown template field"))?)
            }
        };
        let count = usize::from(rest.byte()?);
        require(count <= MAX_EDGES, "a template has too many edges")?;
        self.edges.clear();
        for _ in 0..count {
            let target = rest.byte()?;
            require(target == EXIT || usize::from(target) > index, "a template has a cycle")?;
            self.edges.push(Edge { literal: counted(rest)?, target });
        }
        let exits = if matches!(self.field, ParsedField::Picture(_)) { 2 } else { 1 };
        self.edges.resize(count + exits, Edge { literal: 0, target: EXIT });
        Ok(())
    }
}
