//! The frame envelope and the end of a segment. `docs/format.md` gives the bytes.

use std::sync::Arc;

use super::bytes::{take_varint, write_varint};
use super::cipher::{self, Cipher, Nonces};
use crate::error::{Error, ErrorKind, Result};
use crate::options::ENCRYPTION_KEY;

/// The high four bits of a frame's first byte. A segment stays at version 1 until it needs more, so
/// cutdeck 1.0 reads what it can, and says of the rest that it is from a newer cutdeck.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Version {
    V1 = 1,
    /// Adds templates, repeats and packed alphabets.
    V2 = 2,
}

const END: u8 = 1;
const ENCRYPTED: u8 = 2;

const CHECKSUM_LEN: usize = 4;
/// The first byte, three numbers, and a large frame's own header checksum.
const MAX_HEADER: usize = 1 + 3 * 5 + CHECKSUM_LEN;
/// The most that a frame adds to its payload.
pub(crate) const MAX_OVERHEAD: usize = MAX_HEADER + cipher::OVERHEAD + CHECKSUM_LEN;
/// A longer body has a checksum after its header, so that a damaged length is found before anyone
/// buffers what it claims.
pub(crate) const LARGE_BODY: usize = 192 << 10;

/// The most records in a frame.
const MAX_RECORDS: u64 = 1 << 16;

/// The checksum of frames, and of the messages that pass between processes.
#[inline]
pub(crate) fn checksum(bytes: &[u8]) -> [u8; CHECKSUM_LEN] {
    crc_fast::crc32_iscsi(bytes).to_le_bytes()
}

/// Wraps payloads in frames.
pub(crate) struct FrameWriter {
    encryption: Option<(Arc<Cipher>, Nonces)>,
}

impl FrameWriter {
    pub fn new(cipher: Option<&Arc<Cipher>>) -> Result<Self> {
        let encryption = cipher.map(|cipher| Ok((Arc::clone(cipher), Nonces::new()?)));
        Ok(Self { encryption: encryption.transpose()? })
    }

    /// Appends a frame to `out`, with the payload that `encode` appends, and returns where it starts.
    /// `encode` gives the version that the payload needs.
    /// The bytes between the old end of `out` and that start are padding.
    pub fn write(
        &mut self,
        records: usize,
        decoded_len: usize,
        out: &mut Vec<u8>,
        encode: impl FnOnce(&mut Vec<u8>) -> Result<Version>,
    ) -> Result<usize> {
        out.extend_from_slice(&[0; MAX_HEADER]);
        let payload = out.len();
        let version = encode(out)?;
        let (flags, overhead) =
            if self.encryption.is_some() { (ENCRYPTED, cipher::OVERHEAD) } else { (0, 0) };
        let body_len = out.len() - payload + overhead;
        let mut header =
            Header::new(version, flags, [records, decoded_len, body_len].map(|n| n as u64));
        if body_len > LARGE_BODY {
            header.append_checksum();
        }
        let start = payload - header.len;
        out[start..payload].copy_from_slice(header.as_ref());
        if let Some((cipher, nonces)) = &mut self.encryption {
            cipher.seal(nonces, out, start, payload);
        }
        out.extend_from_slice(&checksum(&out[start..]));
        Ok(start)
    }
}

/// The bytes that end a segment of `records` records.
pub(crate) fn segment_end(partition: u32, records: u64) -> impl AsRef<[u8]> {
    let mut end = Header::new(Version::V1, END, [partition.into(), records]);
    end.append_checksum();
    end
}

struct Header {
    bytes: [u8; MAX_HEADER],
    len: usize,
}

impl Header {
    #[inline]
    fn new<const N: usize>(version: Version, flags: u8, numbers: [u64; N]) -> Self {
        let mut header = Self { bytes: [(version as u8) << 4 | flags; MAX_HEADER], len: 1 };
        for number in numbers {
            header.len += write_varint(&mut header.bytes[header.len..], number);
        }
        header
    }

    fn append_checksum(&mut self) {
        let checksum = checksum(self.as_ref());
        self.bytes[self.len..][..CHECKSUM_LEN].copy_from_slice(&checksum);
        self.len += CHECKSUM_LEN;
    }
}

impl AsRef<[u8]> for Header {
    fn as_ref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

/// What a frame says of itself. It can be trusted once [`Envelope::open`] has passed.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Content {
    Records { count: usize, decoded_len: usize },
    SegmentEnd { partition: u64, records: u64 },
}

/// The parsed header of a frame or of a segment's end.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Envelope {
    pub content: Content,
    /// The stored size, header and checksum included.
    pub len: usize,
    header_len: usize,
    encrypted: bool,
}

impl Envelope {
    /// Parses the header at the start of `bytes`. `None` means that it is not all there yet.
    pub fn parse(bytes: &[u8]) -> Result<Option<Self>> {
        let Some((&first, mut rest)) = bytes.split_first() else { return Ok(None) };
        let (version, flags) = (first >> 4, first & 0xf);
        if !matches!((version, flags), (1, END) | (1 | 2, 0 | ENCRYPTED)) {
            let message = format!(
                "a frame has version {version} and flags {flags:#x}: it is damaged, or from a newer cutdeck"
            );
            return Err(Error::new(ErrorKind::Corrupt, message));
        }
        let mut numbers = [0; 3];
        for number in &mut numbers[..if flags == END { 2 } else { 3 }] {
            let Some(taken) = take_varint(&mut rest)? else { return Ok(None) };
            *number = taken;
        }
        let mut header_len = bytes.len() - rest.len();
        let body_len = numbers[2] as usize;
        let content = if flags == END {
            Content::SegmentEnd { partition: numbers[0], records: numbers[1] }
        } else if numbers[0] > MAX_RECORDS {
            return Err(Error::corrupt(format_args!("a frame claims {} records", numbers[0])));
        } else if numbers.iter().all(|number| u32::try_from(*number).is_ok()) {
            Content::Records { count: numbers[0] as usize, decoded_len: numbers[1] as usize }
        } else {
            return Err(Error::corrupt("a frame's header holds an impossible length"));
        };
        if body_len > LARGE_BODY {
            header_len += CHECKSUM_LEN;
            let Some(header) = bytes.get(..header_len) else { return Ok(None) };
            verify(header)?;
        }
        let len = header_len + body_len + CHECKSUM_LEN;
        Ok(Some(Self { content, len, header_len, encrypted: flags == ENCRYPTED }))
    }

    /// Checks `frame`, which is all of this envelope's bytes, and returns its decrypted payload.
    pub fn open<'a>(&self, frame: &'a mut [u8], cipher: Option<&Cipher>) -> Result<&'a [u8]> {
        verify(frame)?;
        let (header, body) = frame[..self.len - CHECKSUM_LEN].split_at_mut(self.header_len);
        match (cipher, self.encrypted, self.content) {
            (Some(cipher), true, _) => cipher.open(header, body),
            (None, false, _) | (_, _, Content::SegmentEnd { .. }) => Ok(body),
            (None, true, _) => {
                Err(Error::option(ENCRYPTION_KEY.key, "the data is encrypted, but no key is set"))
            }
            (Some(_), false, _) => Err(Error::option(
                ENCRYPTION_KEY.key,
                "a key is set, but the data is not encrypted",
            )),
        }
    }
}

fn verify(checked: &[u8]) -> Result<()> {
    match checked.split_last_chunk() {
        Some((bytes, stored)) if checksum(bytes) == *stored => Ok(()),
        _ => Err(Error::corrupt("a frame does not match its checksum")),
    }
}
