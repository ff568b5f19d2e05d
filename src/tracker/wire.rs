//! The envelope of handles, map statuses and block lists: a tag, the content, and a checksum.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::codec::frame::checksum;
use crate::error::{Error, ErrorKind, Result};

const MAGIC: [u8; 2] = *b"cd";
const VERSION: u8 = 1;

/// Something that passes between processes as bytes.
pub(crate) trait Message: Serialize + DeserializeOwned {
    const TAG: u8;
    const NAME: &'static str;

    fn encode(&self) -> Vec<u8> {
        let header = vec![MAGIC[0], MAGIC[1], Self::TAG, VERSION];
        let mut bytes = postcard::to_extend(self, header).expect("a vector always has room");
        bytes.extend(checksum(&bytes));
        bytes
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        let invalid = |why: &str| {
            Error::argument(format_args!(
                "these {} bytes are not a {}: {why}",
                bytes.len(),
                Self::NAME
            ))
        };
        let (checked, stored) = bytes.split_last_chunk().ok_or_else(|| invalid("too few"))?;
        let ([magic @ .., tag, version], content) =
            checked.split_first_chunk::<4>().ok_or_else(|| invalid("too few"))?;
        if *magic != MAGIC || checksum(checked) != *stored {
            return Err(invalid("they are cut or damaged, or not from cutdeck"));
        }
        if *tag != Self::TAG {
            return Err(invalid("they are another kind of cutdeck message"));
        }
        if *version != VERSION {
            let message = format!("the {} has version {version}, from a newer cutdeck", Self::NAME);
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        match postcard::take_from_bytes(content) {
            Ok((message, [])) => Ok(message),
            _ => Err(invalid("their content is malformed, or from a newer cutdeck")),
        }
    }
}
