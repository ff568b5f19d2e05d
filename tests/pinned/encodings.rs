//! The pinned outputs hold every encoding that the decoder knows, so a new one must be pinned too.

use std::collections::BTreeSet;

use cutdeck::Layout;

use crate::pins;
use crate::samples::records::{LANE, STRINGS};
use crate::samples::wire::{Frame, frames, segment_end};
use crate::samples::{ENCRYPTED, Site};

/// A byte of a payload that picks an encoding.
struct Choice {
    what: &'static str,
    /// The layout in which it lies at a fixed place, and the bytes before it. With none, any layout does.
    layout: Layout,
    before: &'static [u8],
    /// The part of the byte that counts.
    tag: fn(u8) -> u8,
    /// Tags that the format allows and no writer makes.
    unwritten: &'static [u8],
}

const COLUMNS: &[u8] = &[0x10];
const ANY: Choice =
    Choice { what: "", layout: STRINGS, before: COLUMNS, tag: |it| it, unwritten: &[] };

const CHOICES: [Choice; 6] = [
    Choice { what: "shapes", before: &[], tag: |byte| byte & 0x70, ..ANY },
    Choice { what: "methods", before: &[], tag: |byte| byte & 0x0f, ..ANY },
    Choice { what: "kinds of row column", layout: Layout::Rows { fields: 3 }, ..ANY },
    // Bytes from 1 to 64 are the widths of packed values.
    Choice {
        what: "lane steps",
        layout: LANE,
        tag: |byte| if byte > 64 { byte } else { byte.min(1) },
        ..ANY
    },
    Choice { what: "forms of strings", ..ANY },
    // Joined strings of 300 bytes each. zstd takes whole payloads, never one text.
    Choice { what: "methods of text", before: &[0x10, 0, 0, 0xd8, 4], unwritten: &[3], ..ANY },
];

impl Choice {
    /// Asks the decoder, which calls any other tag unknown.
    fn known(&self) -> BTreeSet<u8> {
        let (site, dependency) = (Site::new(&[]), cutdeck::Dependency::new(1, self.layout));
        let is_known = |tag: &u8| {
            let body = &[self.before, &[*tag], &[0; 32]].concat();
            let mut decoder = site.manager.open_decoder(&dependency).unwrap();
            decoder.expect(0..1, None).unwrap();
            decoder.feed(&Frame { records: 1, packed_size: 64, body }.to_bytes()).unwrap();
            !decoder.next_batch().is_err_and(|error| error.to_string().contains("unknown"))
        };
        (0..=u8::MAX).map(self.tag).filter(is_known).collect()
    }
}

#[test]
fn every_encoding_is_pinned() {
    let pins = pins();
    let check = |choice: &Choice| {
        let readable = pins.iter().filter(|(sample, _)| {
            (choice.before.is_empty() || sample.dependency.layout == choice.layout)
                && !sample.settings.contains(&ENCRYPTED)
        });
        let frames = readable.flat_map(|(_, pin)| frames(pin.data()));
        let tags = frames.filter_map(|frame| frame.body.strip_prefix(choice.before)?.first());
        let pinned: BTreeSet<_> =
            tags.map(|byte| (choice.tag)(*byte)).chain(choice.unwritten.iter().copied()).collect();
        let known = choice.known();
        (pinned != known).then(|| format!("{}: {pinned:?} of {known:?}", choice.what))
    };
    let gaps: Vec<_> = CHOICES.iter().filter_map(check).collect();
    assert!(gaps.is_empty(), "add to tests/samples, and run make pins. Pinned are {gaps:#?}");
}

#[test]
fn the_samples_of_newer_encodings_end_in_a_frame_of_version_2() {
    let newer = ["template", "pieces", "large-lines", "repeats", "alphabet"];
    for (sample, pin) in pins() {
        if newer.iter().any(|name| sample.name.starts_with(&format!("strings-{name}"))) {
            let (data, frames) = (pin.data(), frames(pin.data()));
            let end = segment_end(0, frames.iter().map(|frame| frame.records).sum()).len();
            let last = data.len() - end - frames[frames.len() - 1].to_bytes().len();
            assert_eq!(data[last] >> 4, 2, "{}", sample.name);
        }
    }
}

/// These lie at no fixed place in a payload, so each is looked for in the sample that is meant to have it.
#[test]
fn pieces_and_the_templates_of_large_records_are_pinned() {
    let pins = pins();
    for (name, start) in
        [("strings-pieces", [0x10, 3, 0xc0]), ("strings-large-lines", [7, 3, 0xc0])]
    {
        let mut own = pins.iter().filter(|(sample, _)| sample.name == name);
        assert!(own.any(|(_, pin)| pin.data().windows(3).any(|bytes| bytes == start)), "{name}");
    }
}
