//! What the Arrow functions do in a build without the `arrow` feature.

use super::{ArrowArray, ArrowArrayStream, ArrowSchema};
use crate::error::{Error, Result};
use crate::ffi::args::Out;
use crate::ffi::reader::cutdeck_reader;
use crate::model::Dependency;
use crate::read::{Decoder, Reader};
use crate::write::OutputWriter;

pub(in crate::ffi) unsafe fn dependency(_: u32, _: *const ArrowSchema) -> Result<Dependency> {
    Err(Error::not_arrow())
}

pub(in crate::ffi) unsafe fn sample_ranges(_: &mut Dependency, _: *const ArrowArray) -> Result<()> {
    Err(Error::not_arrow())
}

pub(super) unsafe fn write(
    _: &mut OutputWriter,
    _: &ArrowSchema,
    _: &ArrowArray,
    _: *const u32,
    _: usize,
    _: Out<usize>,
) -> Result<i32> {
    Err(Error::not_arrow())
}

pub(super) fn next_of_reader(_: &mut Reader, _: usize, _: &mut ArrowArray) -> Result<i32> {
    Err(Error::not_arrow())
}

pub(super) fn next_of_decoder(_: &mut Decoder, _: usize, _: &mut ArrowArray) -> Result<i32> {
    Err(Error::not_arrow())
}

pub(super) fn stream(
    _: &cutdeck_reader,
    _: &Reader,
    _: usize,
    _: &mut ArrowArrayStream,
) -> Result<()> {
    Err(Error::not_arrow())
}
