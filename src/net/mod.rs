//! Across machines: the block server, its clients, push-merge and object storage.

pub(crate) mod buffers;
mod client;
mod leases;
mod listener;
mod location;
mod low_water;
mod network;
#[cfg_attr(not(feature = "s3"), path = "objects/absent.rs")]
mod objects;
mod origin;
mod outbound;
mod pool;
pub(crate) mod protocol;
mod push;
mod security;
mod server;

pub(crate) use location::{Commit, is_object_store, is_url};
pub(crate) use network::Network;

fn is_server(location: &str) -> bool {
    location.starts_with("http://") || location.starts_with("https://")
}
