//! Decoders.

use super::args::{Out, slice};
use super::batch::{self, cutdeck_batch, cutdeck_buffers};
use super::dependency::{cutdeck_dependency, parse_dependency};
use super::error::cutdeck_error;
use super::figures::copy_figures;
use super::guard::{Exclusive, Shared, call_mut, call_on, free, object};
use super::manager::cutdeck_manager;
use crate::read::Decoder;

/// Pass this as the length of a block if the host does not know it.
pub const CUTDECK_UNKNOWN_LENGTH: u64 = u64::MAX;

/// Decodes blocks that the host fetches itself, one after another. For each block: call _expect; call _feed and
/// _next in turn until the bytes are used up; call _end_block; and call _next until CUTDECK_DONE. It neither sorts
/// nor combines, and never touches the disk. Any thread may call it; calls run one at a time.
pub struct cutdeck_decoder(Shared<Exclusive<Decoder>>);
object!(cutdeck_decoder, "decoder", Exclusive<Decoder>);

/// Opens a decoder of blocks that were written with this dependency, and with this manager's encryption key if it
/// has one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_open_decoder(
    manager: Option<&cutdeck_manager>,
    dependency: *const cutdeck_dependency,
    decoder: Option<&mut *mut cutdeck_decoder>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    let out = Out::new(decoder, "decoder");
    call_on(manager, error, |manager| {
        // SAFETY: the header's rule for structs.
        let dependency = unsafe { parse_dependency(dependency) }?;
        out.create(|| Ok(cutdeck_decoder(Exclusive::shared(manager.open_decoder(&dependency)?))))
    })
}

/// Starts a block, which may hold only the partitions [start_partition, end_partition). `length` is the sum of the
/// lengths that its writers gave, and lets the decoder detect a block that was cut short.
///
/// `length` may be CUTDECK_UNKNOWN_LENGTH for the block of a single map that has records in end_partition - 1: the
/// decoder then checks that the block ends with that partition. A block that joins several maps needs its length.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_decoder_expect(
    decoder: Option<&cutdeck_decoder>,
    start_partition: u32,
    end_partition: u32,
    length: u64,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    let length = (length != CUTDECK_UNKNOWN_LENGTH).then_some(length);
    call_mut(decoder, error, |decoder| decoder.expect(start_partition..end_partition, length))
}

/// Copies in more of the block, and sets `taken` to how many bytes it took. That is fewer than `len`
/// when its buffer is full: take records until CUTDECK_NEED_INPUT, then feed the rest.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_decoder_feed(
    decoder: Option<&cutdeck_decoder>,
    data: *const u8,
    len: usize,
    taken: Option<&mut usize>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    let out = Out::new(taken, "taken");
    call_mut(decoder, error, |decoder| {
        // SAFETY: the header's rule for pointers and lengths.
        let (out, data) = (out.required()?, unsafe { slice(data, len, "data") }?);
        *out = decoder.feed(data)?;
        Ok(())
    })
}

/// Says that the block has no more bytes.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_decoder_end_block(
    decoder: Option<&cutdeck_decoder>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    call_mut(decoder, error, Decoder::end_block)
}

/// As cutdeck_reader_next. It returns CUTDECK_NEED_INPUT when it has used up its bytes, CUTDECK_DONE once
/// the block has ended and was whole, and CUTDECK_CORRUPT for one that is cut or damaged.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_decoder_next(
    decoder: Option<&cutdeck_decoder>,
    batch: *mut cutdeck_batch,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    // SAFETY: the header's rule for structs.
    call_mut(decoder, error, |decoder| unsafe { batch::next(batch, || decoder.next_batch()) })
}

/// As cutdeck_decoder_next, but into the caller's buffers, like cutdeck_reader_fill.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_decoder_fill(
    decoder: Option<&cutdeck_decoder>,
    buffers: *const cutdeck_buffers,
    batch: *mut cutdeck_batch,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    // SAFETY: the header's rule for structs.
    call_mut(decoder, error, |decoder| unsafe {
        batch::fill(decoder.layout(), buffers, batch, |buffers| decoder.fill(buffers))
    })
}

/// Gives the partition of the last segment that was fully decoded.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_decoder_last_partition(
    decoder: Option<&cutdeck_decoder>,
    partition: Option<&mut u32>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    let out = Out::new(partition, "partition");
    call_mut(decoder, error, |decoder| {
        *out.required()? = decoder.last_partition()?;
        Ok(())
    })
}

/// As cutdeck_writer_figures.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_decoder_figures(
    decoder: Option<&cutdeck_decoder>,
    figures: *mut u64,
    count: usize,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    // SAFETY: the header's rule for pointers and lengths.
    call_mut(decoder, error, |decoder| unsafe { copy_figures(decoder.figures(), figures, count) })
}

/// Frees a decoder, at any point.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_decoder_free(decoder: Option<Box<cutdeck_decoder>>) {
    free(decoder);
}
