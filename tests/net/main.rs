//! Shuffles between managers that share nothing but loopback.
#![cfg(feature = "net")]

mod access;
mod disks;
mod fetch;
mod http;
mod lifetime;
mod limits;
mod metrics;
#[cfg(feature = "s3")]
mod objects;
mod order;
mod proxy;
mod push;
mod security;
mod server;
mod small_blocks;
mod support;
