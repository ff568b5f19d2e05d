//! Payloads do not depend on the thread or the encoder that a host's calls reach.

use super::*;
use crate::codec::float_mode::{in_mode, register};

#[test]
fn the_floating_point_mode_changes_no_byte_and_is_left_as_it_was() {
    let layout = Layout::Bytes { key: Width::Fixed(0), value: Width::Fixed(8) };
    let random = &mut Random::new(1);
    let record = |bits: u64| (Vec::new(), bits.to_le_bytes().to_vec());
    let prices = (0..4000).map(|_| record((random.below(5000) as f64 / 100.0).to_bits()));
    let mut records: Vec<_> = prices.collect();
    // These meet the encoding that the prices chose: a signalling NaN, a subnormal, an overflow.
    records.extend([0x7ff0_0000_0000_0001, 1, f64::MAX.to_bits()].map(record));
    let frames = [&records[..1000], &records[1000..3000], &records[3000..]];
    let usual = round_trip(layout, Codec::Columnar, &frames, 1);
    assert!(usual[0].len() < 2000, "the prices were taken for decimals");
    for mode in register::OTHERS {
        in_mode(mode, || {
            assert!(round_trip(layout, Codec::Columnar, &frames, 1) == usual, "{mode:#x}");
            assert_eq!(register::read() & register::CONTROLS, mode);
        });
    }
}

#[test]
fn a_second_encoder_may_finish_a_segment_with_a_symbol_table_of_its_own() {
    let (layout, first) = data::sentences(&mut Random::new(1), 6000);
    let second = data::sentences(&mut Random::new(2), 6000).1;
    let (mut decoder, mut batch) = (PayloadDecoder::new(layout), BatchBuf::new(layout));
    for records in [&first, &second] {
        let frames = frames(records, 65_536, frame_bytes(layout));
        let payloads = round_trip(layout, Codec::Columnar, &frames, 1);
        let alone = |(payload, frame): (&Vec<u8>, &&[Record])| {
            PayloadDecoder::new(layout).decode(payload, frame.len(), &mut BatchBuf::new(layout))
        };
        assert!(
            payloads.iter().zip(&frames).map(alone).any(|read| read.is_err()),
            "a table is shared"
        );
        for (payload, frame) in payloads.iter().zip(&frames) {
            decoder.decode(payload, frame.len(), &mut batch).unwrap();
        }
    }
    assert_holds(&batch, &[first, second].concat());
}
