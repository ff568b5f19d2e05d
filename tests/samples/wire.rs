//! The envelopes of `docs/format.md`, written from that page.

pub fn crc(bytes: &[u8]) -> [u8; 4] {
    crc_fast::crc32_iscsi(bytes).to_le_bytes()
}

pub fn sealed(bytes: &[u8]) -> Vec<u8> {
    [bytes, &crc(bytes)].concat()
}

/// A handle, status or block list with these fields.
pub fn message(tag: u8, fields: &[u8]) -> Vec<u8> {
    sealed(&[&[b'c', b'd', tag, 1], fields].concat())
}

pub fn fields(message: &[u8]) -> &[u8] {
    &message[4..message.len() - 4]
}

/// Splits fields into the shuffle's id and identity, which every message starts with, and the rest.
pub fn split_key(fields: &[u8]) -> (&[u8], &[u8]) {
    let (_, rest) = postcard::take_from_bytes::<(u32, [u8; 16])>(fields).unwrap();
    fields.split_at(fields.len() - rest.len())
}

#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub records: u64,
    pub packed_size: u64,
    pub body: &'a [u8],
}

impl Frame<'_> {
    pub fn to_bytes(self) -> Vec<u8> {
        let frame = (0x20u8, self.records, self.packed_size, self.body);
        sealed(&postcard::to_stdvec(&frame).unwrap())
    }
}

pub fn segment_end(partition: u32, records: u64) -> Vec<u8> {
    sealed(&postcard::to_stdvec(&(0x11u8, partition, records)).unwrap())
}

/// The frames of a sound block, whose bodies are at most 192 KiB.
pub fn frames(mut block: &[u8]) -> Vec<Frame<'_>> {
    let mut frames = Vec::new();
    while let Some((&first, rest)) = block.split_first() {
        let ((records, packed_size), mut rest) = postcard::take_from_bytes(rest).unwrap();
        if first != 0x11 {
            let body;
            (body, rest) = postcard::take_from_bytes(rest).unwrap();
            frames.push(Frame { records, packed_size, body });
        }
        block = &rest[4..];
    }
    frames
}
