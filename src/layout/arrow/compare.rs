//! Whether a batch's types hold the same values as the shuffle's.

use arrow_schema::{DataType, Field};

use super::Shape;
use super::schema::{SchemaNode, inner_fields, inner_path, nodes_of, parse, take_subtree};
use crate::error::{Error, Result};

/// The metadata that makes an extension type.
const EXTENSION_KEYS: [&[u8]; 2] = [b"ARROW:extension:name", b"ARROW:extension:metadata"];

fn differs(problem: impl std::fmt::Display) -> Error {
    Error::argument(format_args!("the batch's schema differs from the shuffle's: {problem}"))
}

impl Shape {
    /// Refuses a batch whose values could change in the shuffle's types, naming the field.
    pub fn check(&self, batch: &DataType) -> Result<()> {
        if *batch == self.root.data_type {
            return Ok(());
        }
        if !matches!(batch, DataType::Struct(_)) {
            return Err(Error::argument(format_args!(
                "a batch is a struct of columns, not {batch}"
            )));
        }
        compare("", &self.root.data_type, batch, true)?;
        compare_extensions("", &mut &self.nodes[..], &mut &nodes_of(batch)?[..])
    }

    /// As [`Self::check`], for a C host's schema. Returns the shape of the batch's own types, by which its
    /// buffers must be read.
    pub fn check_nodes(&self, nodes: &[SchemaNode]) -> Result<Self> {
        let batch = Self::new(parse(nodes)?)?;
        compare("", &self.root.data_type, &batch.root.data_type, true)?;
        compare_extensions("", &mut &self.nodes[..], &mut &nodes[..])?;
        Ok(batch)
    }
}

impl SchemaNode<'_> {
    /// Whether `metadata` names the same extension type as its own, or both name none.
    pub fn has_extension_of(&self, metadata: &[[Vec<u8>; 2]]) -> bool {
        extension(&self.metadata) == extension(metadata)
    }
}

/// Refuses a `found` type whose values could change in the `expected` one. The layout, nullability and metadata
/// may differ, and so may the names that producers make up for the children of lists, maps and runs.
/// `named` is false only for a map's struct of key and value, whose field names are made up too.
fn compare(path: &str, expected: &DataType, found: &DataType, named: bool) -> Result<()> {
    use DataType::*;
    let alike = match (expected, found) {
        _ if expected == found => return Ok(()),
        // A map's struct of key and value cannot be null.
        (_, Null) if named => return Ok(()),
        (Dictionary(_, values), Dictionary(_, other)) => return compare(path, values, other, true),
        (Dictionary(_, values), plain) => return compare(path, values, plain, true),
        (Union(..) | RunEndEncoded(..), Dictionary(..)) => false,
        (plain, Dictionary(_, values)) if named => return compare(path, plain, values, true),
        (RunEndEncoded(_, values), RunEndEncoded(_, other)) => {
            let path = inner_path(path, values.name());
            return compare(&path, values.data_type(), other.data_type(), true);
        }
        (Utf8 | LargeUtf8 | Utf8View, Utf8 | LargeUtf8 | Utf8View) => true,
        (Binary | LargeBinary | BinaryView, Binary | LargeBinary | BinaryView) => true,
        (
            List(_) | LargeList(_) | ListView(_) | LargeListView(_),
            List(_) | LargeList(_) | ListView(_) | LargeListView(_),
        ) => true,
        (FixedSizeList(_, size), FixedSizeList(_, other)) => size == other,
        (Map(_, sorted), Map(_, other)) => sorted <= other,
        (Union(fields, mode), Union(others, other)) => {
            mode == other && fields.iter().map(|(id, _)| id).eq(others.iter().map(|(id, _)| id))
        }
        (Struct(_), Struct(_)) => true,
        _ => false,
    };
    if !alike {
        return Err(differs(format_args!("field \"{path}\" is {found}, not {expected}")));
    }
    let (wanted, given) = (inner_fields(expected), inner_fields(found));
    let named = named && matches!(expected, Struct(_) | Union(..));
    for at in 0..wanted.len().max(given.len()) {
        let name = |field: &Field| inner_path(path, field.name());
        match (wanted.get(at), given.get(at)) {
            (Some(wanted), Some(given)) if !named || wanted.name() == given.name() => {
                let named = !matches!(expected, Map(..));
                compare(&name(wanted), wanted.data_type(), given.data_type(), named)?;
            }
            (Some(wanted), Some(given)) => {
                let (wanted, given) = (name(wanted), name(given));
                return Err(differs(format!("it has field \"{given}\" in place of \"{wanted}\"")));
            }
            (Some(wanted), None) => {
                return Err(differs(format!("it lacks field \"{}\"", name(wanted))));
            }
            (None, _) => {
                return Err(differs(format!("it has an extra field \"{}\"", name(given[at]))));
            }
        }
    }
    Ok(())
}

/// The name and parameters of a field's extension type, which are empty if it has none.
fn extension(metadata: &[[Vec<u8>; 2]]) -> [&[u8]; 2] {
    EXTENSION_KEYS.map(|wanted| {
        let pair = metadata.iter().find(|[key, _]| key == wanted);
        pair.map_or(&[][..], |[_, value]| value)
    })
}

/// Takes a field's node off the front of `nodes`. For a dictionary, it goes on to the node of the values.
/// Returns the last node taken, and the extension types of all.
fn take_field<'a>(nodes: &mut &'a [SchemaNode<'a>]) -> (&'a SchemaNode<'a>, Vec<[&'a [u8]; 2]>) {
    let mut extensions = Vec::new();
    loop {
        let node = nodes.split_off_first().expect("the schema was parsed");
        extensions.extend(Some(extension(&node.metadata)).filter(|[name, _]| !name.is_empty()));
        if !node.dictionary {
            return (node, extensions);
        }
    }
}

/// Compares the extension types of the next field of two schemas that have passed [`compare`], and consumes it.
/// A `DataType` would not do: it holds neither binary parameters nor the metadata of a dictionary's values.
fn compare_extensions<'a>(
    path: &str,
    expected: &mut &'a [SchemaNode<'a>],
    found: &mut &'a [SchemaNode<'a>],
) -> Result<()> {
    let ((own, wanted), (other, given)) = (take_field(expected), take_field(found));
    if other.format == "n" {
        (0..own.inner()).for_each(|_| _ = take_subtree(expected));
        return Ok(());
    }
    if wanted != given {
        let describe = |extensions: &[[&[u8]; 2]]| match extensions.first() {
            Some(parts) => String::from_utf8_lossy(&parts.join(&b' ')).trim_end().to_owned(),
            None => "none".to_owned(),
        };
        let (wanted, given) = (describe(&wanted), describe(&given));
        return Err(differs(format_args!(
            "the extension type of field \"{path}\" is {given}, not {wanted}"
        )));
    }
    (0..own.children)
        .try_for_each(|_| compare_extensions(&inner_path(path, &expected[0].name), expected, found))
}
