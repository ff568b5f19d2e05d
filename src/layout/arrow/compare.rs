//! Whether a batch's types hold the same values as the shuffle's.

use arrow_schema::{DataType, Field};

use super::Shape;
use super::schema::{Entry, entries_of, inner_fields, inner_path, parse, take_subtree};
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
        compare_extensions("", &mut &self.entries[..], &mut &entries_of(batch)?[..])
    }

    /// As [`Self::check`], for a C host's schema. Gives the batch's own shape.
    pub fn check_entries(&self, entries: &[Entry]) -> Result<Self> {
        let batch = Self::new(parse(entries)?)?;
        compare("", &self.root.data_type, &batch.root.data_type, true)?;
        compare_extensions("", &mut &self.entries[..], &mut &entries[..])?;
        Ok(batch)
    }
}

impl Entry<'_> {
    /// Whether `metadata` names the same extension type as its own, or both name none.
    pub fn has_extension_of(&self, metadata: &[[Vec<u8>; 2]]) -> bool {
        extension(&self.metadata) == extension(metadata)
    }
}

/// Nullability and metadata may differ, and so may the names that producers make up for the insides
/// of lists, maps and runs. So may the way in which the same values are laid out.
fn compare(path: &str, expected: &DataType, found: &DataType, named: bool) -> Result<()> {
    use DataType::*;
    let alike = match (expected, found) {
        _ if expected == found => return Ok(()),
        // Only a map's struct of entries is not `named`, and it cannot be null.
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

/// Takes a field off the front of `entries`, up to the values of any dictionaries, and gives those
/// values' entry and the extension types on the way.
fn take_field<'a>(entries: &mut &'a [Entry<'a>]) -> (&'a Entry<'a>, Vec<[&'a [u8]; 2]>) {
    let mut extensions = Vec::new();
    loop {
        let entry = entries.split_off_first().expect("the schema was parsed");
        extensions.extend(Some(extension(&entry.metadata)).filter(|[name, _]| !name.is_empty()));
        if !entry.dictionary {
            return (entry, extensions);
        }
    }
}

/// Takes a field off the front of two schemas that have passed [`compare`]. This looks at entries,
/// since parameters may be any bytes, and a `DataType` has no place for those of a dictionary's values.
fn compare_extensions<'a>(
    path: &str,
    expected: &mut &'a [Entry<'a>],
    found: &mut &'a [Entry<'a>],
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
