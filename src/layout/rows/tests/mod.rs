//! Payloads give back any records, at every vector level, and refuse damage without a panic.

mod data;
mod format;
mod hosts;
mod memory;
mod shapes;
mod templates;

use std::path::Path;

use super::*;
use crate::codec::Codec;
use crate::codec::simd::{CEILING, Level};
use crate::error::ErrorKind;
use crate::model::packed::Packing;
use crate::model::{BatchBuf, Width};
use data::{Random, Record};

const CODECS: [Codec; 5] =
    [Codec::Columnar, Codec::ColumnarZstd, Codec::Lz4, Codec::Zstd, Codec::None];

/// The seeds of a property test. `CUTDECK_SEEDS` multiplies them for a long run.
fn seeds(count: u64) -> std::ops::Range<u64> {
    0..count * std::env::var("CUTDECK_SEEDS").map_or(1, |times| times.parse().unwrap())
}

fn pack(layout: Layout, records: &[Record]) -> Vec<u8> {
    let (packing, mut packed) = (Packing::new(layout), Vec::new());
    for (key, value) in records {
        let start = packed.len();
        packed.resize(start + packing.header() + key.len() + value.len(), 0);
        packing.pack(key, value, &mut packed[start..]);
    }
    packed
}

/// Cuts `records` into frames of at most `most` records and `bytes` packed bytes.
fn frames(mut records: &[Record], most: usize, bytes: usize) -> Vec<&[Record]> {
    let mut frames = Vec::new();
    while !records.is_empty() {
        let mut size = 0;
        let fitting = records.iter().take(most).take_while(|(key, value)| {
            size += 8 + key.len() + value.len();
            size <= bytes
        });
        frames.extend(records.split_off(..fitting.count().max(1)));
    }
    frames
}

/// Deals `frames` to `segments` through one encoder, and gives each frame's payload.
fn encode(layout: Layout, codec: Codec, frames: &[&[Record]], segments: usize) -> Vec<Vec<u8>> {
    let mut encoder = PayloadEncoder::new(layout, codec, 1);
    let mut states = vec![SegmentState::default(); segments];
    let payloads = frames.iter().enumerate().map(|(index, frame)| {
        let (packed, mut payload) = (pack(layout, frame), Vec::new());
        encoder.encode(&packed, frame.len(), &mut states[index % segments], &mut payload).unwrap();
        assert!(payload.len() <= PayloadEncoder::max_payload(packed.len()));
        payload
    });
    payloads.collect()
}

fn assert_holds(batch: &BatchBuf, records: &[Record]) {
    assert_eq!(batch.count, records.len());
    for (index, (found, (key, value))) in batch.view().iter().zip(records).enumerate() {
        assert!(found == (key, value), "record {index}: {found:?} for {key:?}, {value:?}");
    }
}

/// Checks that `frames` come back, and gives their payloads.
fn round_trip(layout: Layout, codec: Codec, frames: &[&[Record]], segments: usize) -> Vec<Vec<u8>> {
    let payloads = encode(layout, codec, frames, segments);
    let (mut decoder, mut batch) = (PayloadDecoder::new(layout), BatchBuf::new(layout));
    for segment in 0..segments {
        let mut expected = Vec::new();
        batch.clear();
        for (payload, frame) in payloads.iter().zip(frames).skip(segment).step_by(segments) {
            decoder.decode(payload, frame.len(), &mut batch).unwrap();
            expected.extend_from_slice(frame);
        }
        decoder.end_segment();
        assert_holds(&batch, &expected);
    }
    payloads
}

/// The bytes that the default codec makes of `records`.
fn size(layout: Layout, codec: Codec, records: &[Record]) -> usize {
    round_trip(layout, codec, &frames(records, 65_536, frame_bytes(layout)), 2).concat().len()
}

fn fixture(name: &str) -> (Layout, Vec<Record>) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/spark_fixtures").join(name);
    let fields = std::fs::read_to_string(path.with_extension("fields")).unwrap();
    let file = std::fs::read(path.with_extension("rows")).unwrap();
    let (mut rest, mut records) = (&file[..], Vec::new());
    while let Some((size, after)) = rest.split_first_chunk() {
        let row;
        (row, rest) = after.split_at(u32::from_be_bytes(*size) as usize);
        records.push((Vec::new(), row.to_vec()));
    }
    (Layout::Rows { fields: fields.trim().parse().unwrap() }, records)
}

#[test]
fn any_records_round_trip_to_the_same_bytes_at_every_level() {
    for seed in seeds(300) {
        let random = &mut Random::new(seed);
        let (layout, records) = data::any_table(random);
        let most = random.pick(&[1, 3, 12, 13, 64, 200, 200, 65_536, 65_536]);
        let frames = frames(&records, most, random.pick(&[4 << 10, 32 << 10, MAX_FRAME_BYTES]));
        let segments = 1 + random.below(4);
        round_trip(layout, random.pick(&CODECS[1..]), &frames, segments);
        let payloads = [Level::Portable, Level::Avx2, Level::Avx512].map(|level| {
            CEILING.set(level);
            round_trip(layout, Codec::Columnar, &frames, segments)
        });
        assert!(payloads.iter().all(|other| *other == payloads[0]), "seed {seed}");
    }
}

#[test]
fn rows_from_spark_round_trip_and_shrink() {
    for name in ["fixed", "variable", "reserved", "nested", "all", "hundred", "no_fields", "keys"] {
        let (layout, records) = fixture(name);
        for (codec, most) in
            CODECS.into_iter().flat_map(|codec| [1, 5, 12, 999].map(|n| (codec, n)))
        {
            round_trip(layout, codec, &frames(&records, most, MAX_FRAME_BYTES), 2);
        }
        let sizes = [Codec::Columnar, Codec::Lz4].map(|codec| size(layout, codec, &records));
        assert!(sizes[0] <= sizes[1] + sizes[1] / 20 + 32, "{name}: {sizes:?}");
    }
}

#[test]
fn a_large_record_that_is_longer_than_its_frame_says_takes_no_memory() {
    let (layout, records) = (shapes::VALUES, [(Vec::new(), vec![7; 4 << 20])]);
    let payloads = encode(layout, Codec::Columnar, &[&records], 1);
    let (mut decoder, mut batch) = (PayloadDecoder::new(layout), BatchBuf::new(layout));
    decoder.record_limit = (4 << 20) - 1;
    assert_eq!(decoder.decode(&payloads[0], 1, &mut batch).unwrap_err().kind(), ErrorKind::Corrupt);
    assert!(batch.values.data.capacity() < 1 << 10);
}

#[test]
fn damaged_payloads_are_refused_or_give_well_formed_batches() {
    let mut refused = 0;
    for seed in seeds(160) {
        let random = &mut Random::new(seed);
        let (layout, records) = match seed % 8 {
            0 => data::sentences(random, 6000),
            2 | 4 | 6 => (shapes::VALUES, shapes::any_strings(random, 100_000)),
            _ => data::any_table(random),
        };
        let frames = frames(&records, random.pick(&[3, 20, 100, 3000]), 32 << 10);
        let codec = if seed % 4 == 1 { random.pick(&CODECS) } else { Codec::Columnar };
        let payloads = encode(layout, codec, &frames, 1);
        let (mut decoder, mut batch) = (PayloadDecoder::new(layout), BatchBuf::new(layout));
        for (payload, frame) in payloads.iter().zip(&frames) {
            decoder.record_limit = pack(layout, frame).len();
            for _ in 0..300usize.div_ceil(frames.len()) {
                let (mut damaged, mut count) = (payload.clone(), frame.len());
                let reach = random.pick(&[8, 64, usize::MAX]).min(damaged.len());
                match random.below(8) {
                    0 => damaged.truncate(random.below(payload.len())),
                    1 => count = random.pick(&[0, 1, count - 1, count + 1, 65_536, usize::MAX]),
                    2 => damaged.insert(random.below(reach), random.next() as u8),
                    3 | 4 => {
                        damaged[random.below(reach)] = random.pick(&[0, 1, 2, 64, 66, 67, 74, 255])
                    }
                    _ => damaged[random.below(reach)] ^= 1 << random.below(8),
                }
                batch.clear();
                match decoder.decode(&damaged, count, &mut batch) {
                    Ok(()) => {
                        let bytes = batch.view().iter().map(|(key, value)| key.len() + value.len());
                        assert_eq!((batch.count, bytes.sum::<usize>()), (count, batch.bytes()));
                    }
                    Err(error) => {
                        assert_eq!(error.kind(), ErrorKind::Corrupt, "{error}");
                        refused += 1;
                    }
                }
                assert!(batch.keys.data.capacity() + batch.values.data.capacity() < 1 << 20);
            }
        }
    }
    assert!(refused > 10_000, "only {refused} were refused");
}

#[test]
fn a_symbol_table_travels_once_in_each_segment_and_ends_with_it() {
    let (layout, records) = data::sentences(&mut Random::new(1), 20_000);
    let frames = frames(&records, 65_536, 32 << 10);
    let payloads = round_trip(layout, Codec::Columnar, &frames, 3);
    let last = frames.len() - 2;
    let (mut decoder, mut batch) = (PayloadDecoder::new(layout), BatchBuf::new(layout));
    for index in (last % 3..last).step_by(3) {
        decoder.decode(&payloads[index], frames[index].len(), &mut batch).unwrap();
    }
    decoder.end_segment();
    let error = decoder.decode(&payloads[last], frames[last].len(), &mut batch).unwrap_err();
    assert!(error.to_string().contains("no symbol table"), "{error}");
}

#[test]
fn frames_of_several_encoders_follow_each_other_in_one_segment() {
    let tables = [1, 2, 3].map(|seed| data::sentences(&mut Random::new(seed), 8000));
    let layout = tables[0].0;
    let (mut decoder, mut batch) = (PayloadDecoder::new(layout), BatchBuf::new(layout));
    for (_, records) in &tables {
        let frames = frames(records, 65_536, 32 << 10);
        batch.clear();
        for (payload, frame) in encode(layout, Codec::Columnar, &frames, 1).iter().zip(frames) {
            decoder.decode(payload, frame.len(), &mut batch).unwrap();
        }
        assert_holds(&batch, records);
    }
}

#[test]
fn the_table_follows_text_that_changes() {
    let (layout, mut records) = data::sentences(&mut Random::new(1), 4000);
    let (_, later) = data::sentences(&mut Random::new(2), 250_000);
    let alone = size(layout, Codec::Columnar, &later);
    records.extend(later);
    assert!(size(layout, Codec::Columnar, &records) < alone * 7 / 5);
}

#[test]
fn text_still_shrinks_among_values_that_do_not() {
    let random = &mut Random::new(6);
    let text: Vec<u8> =
        data::sentences(random, 60_000).1.into_iter().flat_map(|each| each.1).collect();
    // Random bytes, and ones that only a compressor can tell from text.
    for (mask, len) in
        [0xff, 0x3f].into_iter().flat_map(|mask| [5000, 40_000, 140_000].map(|len| (mask, len)))
    {
        let values = text.chunks_exact(len).take(40).flat_map(|text| {
            let noise: Vec<u8> = random.bytes(len).iter().map(|byte| byte & mask).collect();
            [noise.clone(), noise, text.to_vec()]
        });
        let records: Vec<_> = values.map(|value| (Vec::new(), value)).collect();
        for value in [Width::Variable, Width::Fixed(len as u32)] {
            let (layout, frames) =
                (Layout::Bytes { key: Width::Fixed(0), value }, frames(&records, 1, 0));
            let [ours, lz4] = [Codec::Columnar, Codec::Lz4]
                .map(|codec| round_trip(layout, codec, &frames, 2).concat().len());
            assert!(ours <= lz4 * 21 / 20, "{len} bytes, mask {mask:#x}: {ours} against {lz4}");
        }
    }
}

#[test]
fn zstd_after_columns_is_no_larger_than_either_alone() {
    let long = data::sentences(&mut Random::new(4), 30_000);
    // Short text could also go as lanes, which zstd cannot shorten.
    let mut short = long.clone();
    short.1.iter_mut().for_each(|(_, text)| text.truncate(24));
    for (layout, records) in [long, short, fixture("all"), fixture("nested")] {
        let [both, columns, zstd] = [Codec::ColumnarZstd, Codec::Columnar, Codec::Zstd]
            .map(|codec| size(layout, codec, &records));
        assert!(both <= columns.min(zstd) * 33 / 32, "{both} against {columns} and {zstd}");
    }
}

#[test]
fn large_records_round_trip() {
    let random = &mut Random::new(5);
    for len in [MAX_FRAME_BYTES - 8, MAX_FRAME_BYTES - 7, 2 * MAX_FRAME_BYTES, 700_001] {
        let noise = random.bytes(len);
        let records = [(Vec::new(), vec![0; len]), (noise.clone(), vec![7; 3]), (vec![1], noise)];
        let layout = Layout::Bytes { key: Width::Variable, value: Width::Variable };
        for codec in CODECS {
            let payloads = round_trip(layout, codec, &frames(&records, 1, 0), 1);
            assert!(codec == Codec::None || payloads[0].len() < len / 100);
        }
    }
}

#[test]
fn a_large_record_that_is_not_there_allocates_nothing() {
    let layout = Layout::Rows { fields: 1 };
    let payload = [0x20, 0, 0, 0, 0, 0, 0, 0, 0x70, 2, 1, 0, 0, 0];
    let mut batch = BatchBuf::new(layout);
    let error = PayloadDecoder::new(layout).decode(&payload, 1, &mut batch).unwrap_err();
    assert_eq!((error.kind(), batch.values.data.capacity()), (ErrorKind::Corrupt, 0));
}

#[test]
fn the_fullest_frames_of_the_shortest_records_round_trip() {
    for (key, value) in [(0, 0), (1, 0), (1, 1)] {
        let layout = Layout::Bytes { key: Width::Fixed(key), value: Width::Fixed(value) };
        let part = |index: u32, width| vec![(index % 5) as u8; width as usize];
        let records: Vec<_> = (0..65_536).map(|at| (part(at, key), part(at / 9, value))).collect();
        for codec in CODECS {
            round_trip(layout, codec, &[&records], 1);
        }
    }
}

#[test]
fn numbers_take_about_the_bits_that_they_hold() {
    for (name, bits, draw) in data::NUMBERS {
        let (random, mut previous) = (&mut Random::new(3), 0);
        let values = (0..20_000).map(|_| {
            previous = draw(random, previous);
            (Vec::new(), previous.to_le_bytes().to_vec())
        });
        let layout = Layout::Bytes { key: Width::Fixed(0), value: Width::Fixed(8) };
        let found =
            size(layout, Codec::Columnar, &values.collect::<Vec<_>>()) as f64 * 8.0 / 20_000.0;
        assert!(found < bits + 0.5, "{name} take {found} bits, not {bits}");
    }
}

#[test]
fn no_table_is_much_larger_than_lz4_makes_it() {
    let mut over_a_twentieth = Vec::new();
    for seed in seeds(150) {
        let (layout, records) = data::any_table(&mut Random::new(seed));
        let [ours, lz4] = [Codec::Columnar, Codec::Lz4].map(|codec| size(layout, codec, &records));
        let frames = frames(&records, 65_536, frame_bytes(layout)).len();
        // Spark adds 21 bytes to each block, and as many to each partition.
        let spark = lz4 + 21 * frames + 42;
        assert!(ours <= spark * 11 / 10, "seed {seed}: {ours} against {lz4}");
        over_a_twentieth.extend((ours > spark * 21 / 20).then_some(seed));
    }
    // A table can end before it has repaid the symbols or the template that its segments were sent.
    assert!(over_a_twentieth.len() <= seeds(150).count() / 1000, "seeds {over_a_twentieth:?}");
}
