//! How each layout of records becomes the payload of a frame, and back.

#[cfg(feature = "arrow")]
pub(crate) mod arrow;
pub(crate) mod rows;
