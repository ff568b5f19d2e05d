//! Schemas in the form that a handle stores: a flat list of nodes, in preorder.

use std::any::Any;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_schema::ffi::{FFI_ArrowSchema, Flags};
use arrow_schema::{ArrowError, DataType, Field, Schema};
use serde::{Deserialize, Serialize};

use super::Shape;
use crate::error::{Error, Result};
use crate::model::{Dependency, Layout, Partitioner};

/// The most levels of nesting in a type, which bounds every recursion over one.
pub(crate) const MAX_DEPTH: usize = 64;

/// A node of a schema in the terms of the C data interface, which never change and so can be stored. In a list
/// of these, each is followed by its children, and then by its dictionary's values.
#[derive(Serialize, Deserialize)]
pub(crate) struct SchemaNode<'a> {
    pub format: Cow<'a, str>,
    pub name: Cow<'a, str>,
    pub flags: i64,
    /// Any bytes, in the host's order. A key may repeat.
    pub metadata: Vec<[Vec<u8>; 2]>,
    pub children: u32,
    pub dictionary: bool,
}

impl SchemaNode<'_> {
    /// The number of its children, counting a dictionary's values as one.
    pub fn inner(&self) -> usize {
        self.children as usize + usize::from(self.dictionary)
    }
}

/// The orders that range bounds follow. Each is an ordered field's index among the fields with ids, and its entries.
type RangeOrders = Vec<(usize, Vec<Vec<u8>>)>;

fn invalid(cause: impl std::fmt::Display) -> Error {
    Error::argument(format_args!("the Arrow schema is not valid: {cause}"))
}

/// Reads a record batch's schema. Metadata that is not UTF-8 is left out.
pub(super) fn parse(nodes: &[SchemaNode]) -> Result<Schema> {
    let schema = nest(&mut nodes.iter(), 0)?;
    if schema.format() != "+s" {
        return Err(invalid("a record batch is a struct of its columns, with the format \"+s\""));
    }
    Schema::try_from(&schema).map_err(invalid)
}

/// Lists a schema's nodes in the order in which they are stored. `read` gives a node's description, and
/// then its children followed by its dictionary.
pub(crate) fn flatten<'a, N, I: Iterator<Item = N>>(
    root: N,
    read: impl Fn(N) -> Result<(SchemaNode<'a>, I)>,
) -> Result<Vec<SchemaNode<'a>>> {
    let (entry, inner) = read(root)?;
    let (mut nodes, mut open) = (vec![entry], vec![inner]);
    while let Some(inner) = open.last_mut() {
        let Some(node) = inner.next() else {
            open.pop();
            continue;
        };
        Error::check_limit("levels of nesting", open.len(), MAX_DEPTH)?;
        let (entry, inner) = read(node)?;
        nodes.push(entry);
        open.push(inner);
    }
    Ok(nodes)
}

/// The nodes of a Rust host's schema, or of its struct of columns.
pub(super) fn nodes_of(
    schema: impl TryInto<FFI_ArrowSchema, Error = ArrowError>,
) -> Result<Vec<SchemaNode<'static>>> {
    flatten(&schema.try_into().map_err(invalid)?, |node| {
        let sorted = BTreeMap::from_iter(node.metadata().map_err(invalid)?).into_iter();
        let entry = SchemaNode {
            format: node.format().to_owned().into(),
            name: node.name().unwrap_or_default().to_owned().into(),
            flags: node.flags().map_or(0, |flags| flags.bits()),
            metadata: sorted.map(|(key, value)| [key.into(), value.into()]).collect(),
            children: node.children().count() as u32,
            dictionary: node.dictionary().is_some(),
        };
        Ok((entry, node.children().chain(node.dictionary())))
    })
}

/// Makes a tree of `nodes`, with the metadata that is UTF-8. Refuses what would make arrow-schema panic.
fn nest(nodes: &mut std::slice::Iter<SchemaNode>, depth: usize) -> Result<FFI_ArrowSchema> {
    Error::check_limit("levels of nesting", depth, MAX_DEPTH)?;
    let SchemaNode { format, name, flags, metadata, children, dictionary } =
        nodes.next().ok_or_else(|| invalid("it ends early"))?;
    let due = match format.split(':').next() {
        Some("+s" | "+ud" | "+us") => *children,
        Some("+r") => 2,
        _ => format.starts_with('+').into(),
    };
    if *children != due || *dictionary && due > 0 {
        return Err(invalid(format_args!("a type of format \"{format}\" has {children} children")));
    }
    let children = (0..due).map(|_| nest(nodes, depth + 1)).collect::<Result<_>>()?;
    let dictionary = dictionary.then(|| nest(nodes, depth + 1)).transpose()?;
    let node = FFI_ArrowSchema::try_new(format, children, dictionary)
        .and_then(|node| node.with_name(name))
        .and_then(|node| node.with_flags(Flags::from_bits_retain(*flags)))
        .map_err(invalid)?;
    let text = |bytes| str::from_utf8(bytes).ok();
    let metadata = metadata.iter().filter_map(|[key, value]| text(key).zip(text(value)));
    #[allow(unsafe_code)]
    // SAFETY: the node was made by `try_new`, so its private data is arrow-schema's.
    unsafe { node.with_metadata(metadata) }.map_err(invalid)
}

impl Dependency {
    /// A plain shuffle of Arrow record batches, whose host gives the partition ids.
    ///
    /// # Errors
    /// If the schema is malformed, or nests too deep.
    pub fn arrow(partitions: u32, schema: &Schema) -> Result<Self> {
        Shape::new(schema.clone())?;
        Self::of_nodes(partitions, &nodes_of(schema)?)
    }

    pub(crate) fn of_nodes(partitions: u32, nodes: &[SchemaNode]) -> Result<Self> {
        let columns = Shape::new(parse(nodes)?)?.root.children.len() as u32;
        let mut dependency = Self::new(partitions, Layout::Arrow { columns });
        dependency.schema.bytes = postcard::to_stdvec(nodes).map_err(invalid)?;
        Ok(dependency)
    }

    /// The schema of a shuffle of Arrow record batches, less any metadata that is not UTF-8.
    ///
    /// # Errors
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the shuffle has another layout.
    pub fn arrow_schema(&self) -> Result<&Schema> {
        self.shape().map(|shape| &shape.schema)
    }

    /// Stores the orders by which range bounds are ranked, after the schema.
    pub(super) fn set_range_orders(&mut self, orders: RangeOrders) -> Result<()> {
        let mut bytes = postcard::to_stdvec(&self.shape()?.nodes).map_err(invalid)?;
        if !orders.is_empty() {
            bytes.extend(postcard::to_stdvec(&orders).map_err(invalid)?);
        }
        if bytes != self.schema.bytes {
            (self.schema.bytes, self.schema.parsed) = (bytes, Default::default());
        }
        Ok(())
    }

    pub(crate) fn shape(&self) -> Result<&Arc<Shape>> {
        let Layout::Arrow { columns } = self.layout else { return Err(Error::not_arrow()) };
        let parsed: &dyn Any = &**match self.schema.parsed.get() {
            Some(parsed) => parsed,
            None => {
                let (nodes, rest): (Vec<_>, _) =
                    postcard::take_from_bytes(&self.schema.bytes).map_err(invalid)?;
                let mut shape = Shape::new(parse(&nodes)?)?;
                shape.nodes = nodes;
                let orders: RangeOrders = if rest.is_empty() {
                    Vec::new()
                } else {
                    postcard::from_bytes(rest).map_err(invalid)?
                };
                for (field, order) in orders {
                    let field = shape.shared.get_mut(field).filter(|field| field.ordered);
                    field
                        .ok_or_else(|| invalid("it has an order for no ordered dictionary"))?
                        .range_order = Some(order.into_iter().collect());
                }
                self.schema.parsed.get_or_init(|| Arc::new(Arc::new(shape)))
            }
        };
        let shape: &Arc<Shape> = parsed.downcast_ref().expect("only this function sets it");
        if shape.root.children.len() != columns as usize {
            return Err(invalid(format_args!("it does not have the layout's {columns} columns")));
        }
        let ranged = matches!(self.partitioner, Partitioner::Range(_));
        if ranged || self.ordering.is_some() {
            self.key.iter().try_for_each(|field| check_sortable(&shape.nodes, field.position))?;
        }
        Ok(shape)
    }
}

/// Refuses a key column in which the values of a dictionary that is not ordered are themselves an ordered
/// dictionary. A `DataType` has no place for that flag, so the column could only sort by value.
fn check_sortable(nodes: &[SchemaNode], column: u32) -> Result<()> {
    let is_ordered = |node: &SchemaNode| node.flags & Flags::DICTIONARY_ORDERED.bits() != 0;
    let hides_order = |pair: &[SchemaNode]| {
        pair[0].dictionary && pair[1].dictionary && !is_ordered(&pair[0]) && is_ordered(&pair[1])
    };
    if !nodes.windows(2).any(hides_order) {
        return Ok(());
    }
    let mut rest = &nodes[1..];
    let field = (0..=column).map(|_| take_subtree(&mut rest)).last().unwrap_or_default();
    if field.windows(2).any(hides_order) {
        return Err(Error::argument(format_args!(
            "field \"{}\" cannot be sorted: it has a dictionary whose values are an ordered dictionary; \
             mark the outer one as ordered, or decode it",
            field[0].name
        )));
    }
    Ok(())
}

/// Takes a field, and all inside it, off the front of `nodes`.
pub(super) fn take_subtree<'s, 'a>(nodes: &mut &'s [SchemaNode<'a>]) -> &'s [SchemaNode<'a>] {
    let (mut len, mut left) = (0, 1);
    while let Some(node) = nodes.get(len).filter(|_| left > 0) {
        (len, left) = (len + 1, left - 1 + node.inner());
    }
    nodes.split_off(..len).unwrap_or_default()
}

/// The fields directly inside a type. A dictionary has none.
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
