//! The proof that a request to a block server comes from a shuffle's own job.
//!
//! A shuffle's identity is in the name of its directory, which other accounts can list, so it proves nothing.
//! The proof is a random token that only the handle holds. The identity is derived from the token's SHA-256, so
//! a server can check a token without having been told of the shuffle.

use std::fmt;

use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use super::ShuffleKey;
use crate::codec::frame::checksum;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Token(pub [u8; 16]);

impl Token {
    pub fn identity(self) -> [u8; 16] {
        sealed(digest(&SHA256, &self.0).as_ref())
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Token")
    }
}

/// The first 12 of `bytes` and their checksum, which the random identities of 1.0 lack.
fn sealed(bytes: &[u8]) -> [u8; 16] {
    [&bytes[..12], &checksum(&bytes[..12])].concat().try_into().expect("12 and 4 make 16")
}

impl ShuffleKey {
    pub fn has_token(self) -> bool {
        sealed(&self.identity) == self.identity
    }
}

/// What a client needs to ask for a shuffle.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Access {
    pub key: ShuffleKey,
    /// A shuffle that 1.0 registered has none.
    pub token: Option<Token>,
}
