//! The `memory` functions are true bounds, and modest ones.

use super::*;
use crate::memory::counting::peak;

#[test]
fn creating_an_encoder_or_a_decoder_allocates_nothing() {
    fn sendable(_: impl Send) {}
    let layout = Layout::Rows { fields: 500 };
    for codec in CODECS {
        assert_eq!(
            peak(|| sendable((PayloadEncoder::new(layout, codec, 3), PayloadDecoder::new(layout)))),
            0
        );
    }
}

#[test]
fn memory_stays_within_the_stated_bounds() {
    for seed in seeds(40) {
        let random = &mut Random::new(seed);
        let (layout, mut records) = data::any_table(random);
        // Any values suit these layouts, so one encoder can meet many kinds.
        if layout.key() == Width::Fixed(0) && layout.value() == Width::Variable {
            let others = [data::any_table(random), data::sentences(random, 9000)];
            records.extend(
                others.into_iter().flat_map(|table| table.1).map(|(_, value)| (Vec::new(), value)),
            );
            records.extend(shapes::any_strings(random, 1_200_000));
            records.push((Vec::new(), random.bytes(3 * MAX_FRAME_BYTES)));
        }
        let frames = frames(&records, 65_536, MAX_FRAME_BYTES);
        let packed: Vec<_> = frames.iter().map(|frame| pack(layout, frame)).collect();
        let codec = if seed % 2 == 0 { Codec::Columnar } else { random.pick(&CODECS) };
        let mut payloads: Vec<_> = packed
            .iter()
            .map(|packed| Vec::with_capacity(PayloadEncoder::max_payload(packed.len())))
            .collect();
        let held = peak(|| {
            let (mut encoder, mut state) =
                (PayloadEncoder::new(layout, codec, 1), SegmentState::default());
            for ((packed, frame), payload) in packed.iter().zip(&frames).zip(&mut payloads) {
                encoder.encode(packed, frame.len(), &mut state, payload).unwrap();
            }
        });
        assert!(held <= PayloadEncoder::memory(layout, codec, 1), "seed {seed}: {held}");
        let mut batch = BatchBuf::new(layout);
        let mut decode_all = || {
            let mut decoder = PayloadDecoder::new(layout);
            for (payload, frame) in payloads.iter().zip(&frames) {
                batch.clear();
                decoder.decode(payload, frame.len(), &mut batch).unwrap();
            }
        };
        // The first pass grows the batch, which is the caller's.
        decode_all();
        assert!(peak(&mut decode_all) <= PayloadDecoder::memory(layout), "seed {seed}");
    }
}

#[test]
fn the_default_codec_asks_for_little() {
    let layout = Layout::Rows { fields: 20 };
    assert!(PayloadEncoder::memory(layout, Codec::Columnar, 1) < 2 << 20);
    assert!(PayloadDecoder::memory(layout) < 3 << 19);
}
