//! Schemas as they travel in a handle, and the comparison of a batch's with the shuffle's.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_schema::ffi::{FFI_ArrowSchema, Flags};
use arrow_schema::{ArrowError, DataType, Field, Schema};
use serde::{Deserialize, Serialize};

use super::Shape;
use crate::error::{Error, Result};
use crate::records::{Dependency, Layout};

/// The most levels of nesting in a type, which bounds every recursion over one.
pub(crate) const MAX_DEPTH: usize = 64;

/// A node of the C data interface's schema, whose terms are frozen. Its children follow it.
#[derive(Serialize, Deserialize)]
struct Entry<'a> {
    format: &'a str,
    name: &'a str,
    flags: i64,
    metadata: BTreeMap<String, String>,
    children: u32,
    dictionary: bool,
}

fn invalid(cause: impl std::fmt::Display) -> Error {
    Error::argument(format_args!("the Arrow schema is not valid: {cause}"))
}

/// Reads the C form of a record batch's schema.
pub(crate) fn import_schema(schema: &FFI_ArrowSchema) -> Result<Schema> {
    if schema.format() != "+s" {
        return Err(invalid("a record batch is a struct of its columns, with the format \"+s\""));
    }
    Schema::try_from(schema).map_err(invalid)
}

fn flatten<'a>(node: &'a FFI_ArrowSchema, entries: &mut Vec<Entry<'a>>) -> Result<(), ArrowError> {
    entries.push(Entry {
        format: node.format(),
        name: node.name().unwrap_or_default(),
        flags: node.flags().map_or(0, |flags| flags.bits()),
        metadata: node.metadata()?.into_iter().collect(),
        children: node.children().count() as u32,
        dictionary: node.dictionary().is_some(),
    });
    node.children().chain(node.dictionary()).try_for_each(|inner| flatten(inner, entries))
}

fn nest(entries: &mut std::vec::IntoIter<Entry>, depth: usize) -> Result<FFI_ArrowSchema> {
    Error::check_limit("levels of nesting", depth, MAX_DEPTH)?;
    let entry = entries.next().ok_or_else(|| invalid("it ends early"))?;
    let children = (0..entry.children).map(|_| nest(entries, depth + 1)).collect::<Result<_>>()?;
    let dictionary = entry.dictionary.then(|| nest(entries, depth + 1)).transpose()?;
    let node = FFI_ArrowSchema::try_new(entry.format, children, dictionary)
        .and_then(|node| node.with_name(entry.name))
        .and_then(|node| node.with_flags(Flags::from_bits_truncate(entry.flags)))
        .map_err(invalid)?;
    #[allow(unsafe_code)]
    // SAFETY: the node was made by `try_new`, so its private data is arrow-schema's.
    unsafe { node.with_metadata(entry.metadata) }.map_err(invalid)
}

fn export(serialized: &[u8]) -> Result<FFI_ArrowSchema> {
    let entries: Vec<Entry> = postcard::from_bytes(serialized).map_err(invalid)?;
    nest(&mut entries.into_iter(), 0)
}

impl Shape {
    /// The schema as it was registered.
    pub fn export_schema(&self) -> Result<FFI_ArrowSchema> {
        export(&self.original)
    }
}

impl Dependency {
    /// A plain shuffle of Arrow record batches, whose host gives the partition ids.
    pub fn arrow(partitions: u32, schema: &Schema) -> Result<Self> {
        Shape::new(schema.clone())?;
        Self::of_exported(partitions, &FFI_ArrowSchema::try_from(schema).map_err(invalid)?)
    }

    pub(crate) fn of_exported(partitions: u32, schema: &FFI_ArrowSchema) -> Result<Self> {
        let (shape, mut entries) = (Shape::new(import_schema(schema)?)?, Vec::new());
        flatten(schema, &mut entries).map_err(invalid)?;
        let layout = Layout::Arrow { columns: shape.root.children.len() as u32 };
        let mut dependency = Self::new(partitions, layout);
        dependency.schema.bytes = postcard::to_stdvec(&entries).map_err(invalid)?;
        Ok(dependency)
    }

    /// The schema of a shuffle of Arrow record batches.
    pub fn arrow_schema(&self) -> Result<&Schema> {
        self.shape().map(|shape| &shape.schema)
    }

    pub(crate) fn shape(&self) -> Result<&Arc<Shape>> {
        let Layout::Arrow { columns } = self.layout else { return Err(Error::not_arrow()) };
        let shape = match self.schema.shape.get() {
            Some(shape) => shape,
            None => {
                let original = self.schema.bytes.clone();
                let shape = Shape::new(import_schema(&export(&original)?)?)?;
                let shape = Shape { original, ..shape };
                self.schema.shape.get_or_init(|| Arc::new(shape))
            }
        };
        if shape.root.children.len() != columns as usize {
            return Err(invalid(format_args!("it does not have the layout's {columns} columns")));
        }
        Ok(shape)
    }
}

/// The fields inside a type.
pub(super) fn inner_fields(data_type: &DataType) -> Vec<&Field> {
    use DataType::*;
    match data_type {
        Struct(fields) => fields.iter().map(AsRef::as_ref).collect(),
        Union(fields, _) => fields.iter().map(|(_, field)| field.as_ref()).collect(),
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) => vec![item],
        FixedSizeList(item, _) | Map(item, _) => vec![item],
        RunEndEncoded(ends, values) => vec![ends, values],
        _ => Vec::new(),
    }
}

/// The name of a field inside the one at `path`.
pub(super) fn inner_path(path: &str, name: &str) -> String {
    if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") }
}

/// Refuses a batch's type unless it is `expected`. Nullability and metadata may differ, and so may
/// the names that producers make up for the insides of lists, maps and runs.
pub(super) fn compare(
    path: &str,
    expected: &DataType,
    found: &DataType,
    named: bool,
) -> Result<()> {
    use DataType::*;
    let differs = |problem: String| {
        Error::argument(format_args!("the batch's schema differs from the shuffle's: {problem}"))
    };
    let (wanted, given) = (inner_fields(expected), inner_fields(found));
    let alike = match (expected, found) {
        _ if expected == found => return Ok(()),
        (Dictionary(keys, values), Dictionary(other_keys, other)) if keys == other_keys => {
            return compare(path, values, other, true);
        }
        (FixedSizeList(_, size), FixedSizeList(_, other)) => size == other,
        (Map(_, sorted), Map(_, other)) => sorted <= other,
        (Union(fields, mode), Union(others, other)) => {
            mode == other && fields.iter().map(|(id, _)| id).eq(others.iter().map(|(id, _)| id))
        }
        (Struct(_), Struct(_)) => true,
        _ => {
            !wanted.is_empty() && std::mem::discriminant(expected) == std::mem::discriminant(found)
        }
    };
    if !alike {
        return Err(differs(format!("field \"{path}\" is {found}, not {expected}")));
    }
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
