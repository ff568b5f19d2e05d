//! Everything that listens on the network.

pub(crate) mod http;
