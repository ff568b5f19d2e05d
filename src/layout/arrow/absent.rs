//! Stands in for the Arrow layout in a build without the `arrow` feature, and refuses it.

use std::convert::Infallible;
use std::marker::PhantomData;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::layout::ColumnLayout;
use crate::model::Dependency;
use crate::task::Task;

pub(crate) struct Array<'a> {
    pub len: usize,
    never: (Infallible, PhantomData<&'a ()>),
}
pub(crate) enum Built {}
pub(crate) enum Shape {}

pub(super) fn for_task(_: &mut Task, _: &Dependency) -> Result<Arc<dyn ColumnLayout>> {
    Err(Error::not_arrow())
}
