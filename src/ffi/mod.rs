//! The C ABI. Each function checks its arguments, calls safe Rust and maps the result.
//! The doc comments here become `include/cutdeck.h`; `tools/header/outline.h` orders them, and holds the rules common to all.
#![allow(unsafe_code, non_camel_case_types, clippy::missing_safety_doc)]

pub mod api;
pub mod args;
pub mod arrow;
pub mod batch;
pub mod bytes;
pub mod callbacks;
pub mod decoder;
pub mod dependency;
pub mod error;
pub mod figures;
mod guard;
pub mod logging;
pub mod manager;
pub mod metrics;
pub mod net;
pub mod options;
pub mod reader;
pub mod sorter;
pub mod tracker;
pub mod writer;
