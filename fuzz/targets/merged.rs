//! The entries of a merged block, as a reader gets them and as a merger is pushed them.
//!
//! Unless an entry with a sound checksum lies about its segment, a reader must give every record once.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;

use cutdeck::Result;

use super::served::{MAPS, Served};
use super::*;
use crate::samples::wire::crc;

const HEADER: usize = 24;

const READ: u8 = 0;
/// The same, once the driver has asked the merger for the block's size.
const FINALIZE_AND_READ: u8 = 1;
const PUSH: u8 = 2;
/// The input is then the pieces that a request asks for.
const FETCH: u8 = 3;

pub struct Merged {
    served: Served,
    file: PathBuf,
    sound: Vec<u8>,
    connection: BufReader<TcpStream>,
}

fn entries(mut block: &mut [u8]) -> impl Iterator<Item = &mut [u8]> {
    std::iter::from_fn(move || {
        let len = u32::from_be_bytes(block.get(20..HEADER)?.try_into().unwrap());
        block.split_off_mut(..HEADER + len as usize)
    })
}

fn flip(field: &mut [u8], bits: [u8; 4]) {
    field.iter_mut().zip(bits).for_each(|(byte, bits)| *byte ^= bits);
}

impl Merged {
    pub fn new() -> Self {
        let (served, _) = Served::new();
        let file = served.server.file(".merged/0");
        let connection = TcpStream::connect(served.url.strip_prefix("http://").unwrap()).unwrap();
        Self {
            sound: fs::read(&file).unwrap(),
            served,
            file,
            connection: BufReader::new(connection),
        }
    }

    /// An input holds zeros for a sound checksum and for the server's origin, whose port varies.
    fn flip_origin(&self, entry: &mut [u8]) {
        flip(&mut entry[12..], u32::from_le_bytes(crc(self.served.url.as_bytes())).to_be_bytes());
    }

    fn post(&mut self, action: &str, body: &[u8]) -> u16 {
        let shuffle = self.file.parent().unwrap().file_stem().unwrap().to_str().unwrap();
        let path = shuffle.replace("cutdeck-", "/v1/shuffles/");
        let handle = self.served.handle.to_bytes();
        let token = handle[handle.len() - 20..][..16].try_into().map(u128::from_be_bytes).unwrap();
        let head = format!(
            "POST {path}/{action} HTTP/1.1\r\ncutdeck-token: {token:032x}\r\ncontent-length: {}\r\n\r\n",
            body.len()
        );
        self.connection.get_mut().write_all(&[head.as_bytes(), body].concat()).unwrap();
        let lines = self.connection.by_ref().lines().map(|line| line.unwrap());
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let len = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
        self.connection.read_exact(&mut vec![0; len.parse().unwrap()]).unwrap();
        head[0][9..12].parse().unwrap()
    }
}

impl Target for Merged {
    fn seeds(&self) -> Vec<Vec<u8>> {
        let mut block = self.sound.clone();
        for entry in entries(&mut block) {
            self.flip_origin(entry);
            entry[..4].fill(0);
        }
        let piece = [&[FETCH][..], &[0; 15], &[1], &[0; 15], &[99]].concat();
        let blocks = [READ, FINALIZE_AND_READ, PUSH].map(|door| [&[door], &block[..]].concat());
        [&blocks[..], &[piece]].concat()
    }

    fn run(&mut self, mut input: &[u8]) -> Result<()> {
        let [door] = take(&mut input);
        let (mut block, mut honest) = (input.to_vec(), true);
        for entry in entries(&mut block) {
            let sealed = entry[..4] == [0; 4];
            self.flip_origin(entry);
            let sum = crc(&entry[4..]);
            flip(entry, sum);
            // Any entry may speak for partition 1, which is read too.
            let mut sound = self.sound.clone();
            let lies = entry[16..20] == [0, 0, 0, 1]
                || entries(&mut sound).any(|it| it[4..20] == entry[4..20] && it != entry);
            honest &= !(sealed && lies);
        }
        match door {
            // The shuffle is finalized, so a push is checked and then refused.
            PUSH => assert!(matches!(self.post("push?lease=3600000", &block), 400 | 409)),
            FETCH => {
                for action in ["blocks", "merged"] {
                    assert!(matches!(self.post(action, input), 200 | 400 | 413));
                }
            }
            _ => {
                fs::write(&self.file, block).unwrap();
                if door == FINALIZE_AND_READ {
                    self.served.server.manager.finalize_merge(&self.served.handle).unwrap();
                }
                let records = self.served.read(self.served.plan(0..2));
                if !honest {
                    return records.map(drop);
                }
                assert_eq!(records.unwrap(), expected(MAPS, 0..2));
            }
        }
        Ok(())
    }
}
