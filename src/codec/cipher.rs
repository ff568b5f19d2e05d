//! Encryption of frames with AES-256-GCM, so that a wrong key or a changed byte is an error.

use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hkdf::{HKDF_SHA256, Salt};

use crate::error::{Error, Result};
use crate::options::ENCRYPTION_KEY;
use crate::random::random_bytes;

/// What encryption adds to a payload: the tag, then the nonce.
pub(crate) const OVERHEAD: usize = 16 + NONCE_LEN;

pub(crate) struct Cipher(LessSafeKey);

impl Cipher {
    /// Derives the frame key, so that a host may use its own key for other things too.
    pub fn new(host_key: &[u8]) -> Self {
        let secret = Salt::new(HKDF_SHA256, &[]).extract(host_key);
        let key = secret.expand(&[b"cutdeck frame 1"], &AES_256_GCM).expect("a valid key length");
        Self(LessSafeKey::new(UnboundKey::from(key)))
    }

    /// Encrypts `buffer[payload..]`, binds `buffer[header..payload]` to it, and appends the overhead.
    pub fn seal(&self, nonces: &mut Nonces, buffer: &mut Vec<u8>, header: usize, payload: usize) {
        let nonce = nonces.next();
        let (header, payload) = buffer[header..].split_at_mut(payload - header);
        let unique = Nonce::assume_unique_for_key(nonce);
        let tag = self.0.seal_in_place_separate_tag(unique, Aad::from(header), payload);
        buffer.extend_from_slice(tag.expect("frames are far below the cipher's limit").as_ref());
        buffer.extend_from_slice(&nonce);
    }

    /// Decrypts `sealed` in place and returns the payload.
    pub fn open<'a>(&self, header: &[u8], sealed: &'a mut [u8]) -> Result<&'a [u8]> {
        let opened = sealed.split_last_chunk_mut().and_then(|(sealed, nonce)| {
            self.0
                .open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(header), sealed)
                .ok()
        });
        // The frame's checksum has passed, so damage is not the cause.
        let wrong_key =
            || Error::option(ENCRYPTION_KEY.key, "the data was written with another key");
        opened.map(|payload| &*payload).ok_or_else(wrong_key)
    }
}

/// Counts up from a random start, so that encoders that share a key never share a nonce.
pub(crate) struct Nonces(u128);

impl Nonces {
    pub fn new() -> Result<Self> {
        Ok(Self(u128::from_le_bytes(random_bytes()?)))
    }

    fn next(&mut self) -> [u8; NONCE_LEN] {
        self.0 = self.0.wrapping_add(1);
        *self.0.to_le_bytes().first_chunk().expect("a nonce is under 16 bytes")
    }
}
