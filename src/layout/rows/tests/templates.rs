//! Templates, repeats and packed alphabets: any strings come back, and regular ones shrink.

use std::collections::HashSet;

use super::shapes::{BASE64, VALUES, any_strings, spell, timestamp, uuid, values};
use super::*;
use crate::codec::frame::Version;

fn bits_each(records: &[Record]) -> f64 {
    8.0 * size(VALUES, Codec::Columnar, records) as f64 / records.len() as f64
}

#[test]
fn shaped_strings_and_near_misses_round_trip_to_the_same_bytes_at_every_level() {
    let mut templated = 0;
    for seed in seeds(60) {
        let random = &mut Random::new(seed);
        let bytes = random.pick(&[100_000, 200_000, 900_000]);
        let records = any_strings(random, bytes);
        let most = random.pick(&[30, 65_536, 65_536]);
        let frames = frames(&records, most, random.pick(&[4 << 10, 32 << 10, MAX_FRAME_BYTES]));
        let segments = 1 + random.below(4);
        round_trip(VALUES, Codec::ColumnarZstd, &frames, segments);
        let payloads = [Level::Portable, Level::Avx2, Level::Avx512].map(|level| {
            CEILING.set(level);
            round_trip(VALUES, Codec::Columnar, &frames, segments)
        });
        assert!(payloads.iter().all(|other| *other == payloads[0]), "seed {seed}");
        templated += u64::from(payloads[0].iter().any(|payload| payload.starts_with(&[0x10, 3])));
    }
    assert!(templated > seeds(20).end, "only {templated} tables had a template");
}

#[test]
fn identifiers_take_within_a_tenth_of_their_entropy() {
    type Draw = fn(&mut Random) -> Vec<u8>;
    let kinds: [(&str, f64, Draw); 8] = [
        ("UUIDs", 122.0, |random| uuid(random).into()),
        ("upper-case UUIDs", 122.0, |random| uuid(random).to_uppercase().into()),
        ("SHA-1", 160.0, |random| spell(random, b"0123456789abcdef", 40)),
        ("SHA-256", 256.0, |random| {
            [b"sha256:".into(), spell(random, b"0123456789ABCDEF", 64)].concat()
        }),
        ("digits", 73.1, |random| spell(random, b"0123456789", 22)),
        ("base36", 129.2, |random| spell(random, &BASE64[26..62], 25)),
        ("padded base64", 132.0, |random| [spell(random, BASE64, 22), b"==".into()].concat()),
        ("base64 of any length", 6.0 * 35.5 + 5.0, |random| {
            let len = 20 + random.below(32);
            spell(random, BASE64, len)
        }),
    ];
    for (name, entropy, draw) in kinds {
        let random = &mut Random::new(1);
        let bits = bits_each(&values(30_000, || draw(random)));
        assert!(bits < 1.1 * entropy, "{name} take {bits} bits, and hold {entropy}");
    }
}

#[test]
fn frames_of_a_few_values_stay_small_among_frames_of_identifiers() {
    let random = &mut Random::new(1);
    let mut digests = |count| values(count, || spell(random, b"0123456789abcdef", 64));
    let few = Vec::from_iter((0..400).map(|at| (Vec::new(), vec![b"abc"[at % 3]; 64])));
    let records = (0..200).flat_map(|at| if at % 10 == 9 { few.clone() } else { digests(400) });
    let records = Vec::from_iter(records);
    let payloads = round_trip(VALUES, Codec::Columnar, &frames(&records, 400, MAX_FRAME_BYTES), 4);
    let sizes = Vec::from_iter(payloads.iter().skip(9).step_by(10).map(Vec::len));
    assert!(sizes.len() == 20 && sizes.iter().all(|size| *size < 600), "{sizes:?}");
}

#[test]
fn json_with_optional_keys_takes_about_the_bits_of_its_fields() {
    let random = &mut Random::new(2);
    let records = values(20_000, || {
        let (id, time, user) = (uuid(random), timestamp(random), random.below(1 << 20));
        let mut line = format!(r#"{{"id": "{id}", "time": "{time}""#);
        if random.below(2) == 0 {
            line += &format!(r#", "price": {:.2}"#, random.below(1 << 16) as f64 / 100.0);
        }
        if random.below(2) == 0 {
            line +=
                &format!(r#", "action": "{}""#, random.pick(&["view", "click", "buy", "leave"]));
        }
        format!(r#"{line}, "user": {user}}}"#).into()
    });
    let (bits, entropy) = (bits_each(&records), 122.0 + 21.8 + (1.0 + 8.0) + (1.0 + 1.0) + 20.0);
    assert!(bits < 1.15 * entropy, "{bits} bits, for {entropy}");
}

fn log_line(random: &mut Random) -> String {
    let wording = &mut Random::new(random.below(32) as u64);
    let [logger, verb, object] =
        [9, 7, 20].map(|len| String::from_utf8(spell(wording, &BASE64[26..52], len)).unwrap());
    let (time, count, millis) = (timestamp(random), random.below(1 << 16), random.below(1 << 10));
    format!("{time} INFO {logger}: {verb} {count} {object} in {millis} ms")
}

#[test]
fn a_log_with_dozens_of_messages_takes_half_of_what_lz4_does_as_lines_or_whole() {
    let random = &mut Random::new(3);
    let mut text = |lines: usize| (0..lines).map(|_| log_line(random) + "\n").collect::<String>();
    for (count, lines) in [(40_000, 1), (1000, 40), (8, 5000)] {
        let records = values(count, || text(lines).into());
        let [ours, lz4] = [Codec::Columnar, Codec::Lz4].map(|codec| size(VALUES, codec, &records));
        assert!(2 * ours < lz4, "{lines} lines a record: {ours} against {lz4}");
    }
}

#[test]
fn the_template_follows_strings_that_change() {
    let random = &mut Random::new(4);
    let mut records = values(30_000, || format!("user {} left", uuid(random)).into());
    let before = size(VALUES, Codec::Columnar, &records);
    let later = values(60_000, || log_line(random).into());
    let alone = size(VALUES, Codec::Columnar, &later);
    records.extend(later);
    assert!(size(VALUES, Codec::Columnar, &records) < before + alone * 3 / 2);
}

#[test]
fn a_template_travels_once_in_each_segment_and_ends_with_it() {
    let random = &mut Random::new(5);
    let records = values(6000, || uuid(random).into());
    let frames = frames(&records, 300, 32 << 10);
    let payloads = round_trip(VALUES, Codec::Columnar, &frames, 3);
    assert_eq!(payloads.iter().filter(|it| it.starts_with(&[0x10, 3, 0x80])).count(), 3);
    let (mut decoder, mut batch) = (PayloadDecoder::new(VALUES), BatchBuf::new(VALUES));
    payloads.iter().step_by(3).for_each(|it| decoder.decode(it, 300, &mut batch).unwrap());
    decoder.end_segment();
    let error = decoder.decode(&payloads[18], 300, &mut batch).unwrap_err();
    assert!(error.to_string().contains("no such template"), "{error}");
}

#[test]
fn templates_of_several_encoders_and_many_columns_share_a_segment() {
    let layout = Layout::Rows { fields: 24 };
    let (mut decoder, mut batch) = (PayloadDecoder::new(layout), BatchBuf::new(layout));
    for seed in 0..2 {
        let random = &mut Random::new(seed);
        let records = values(9000, || {
            let slots = (0..24).map(|field| (200 + 40 * field) << 32 | 40u64);
            let mut row: Vec<u8> =
                [0].into_iter().chain(slots).flat_map(u64::to_le_bytes).collect();
            let name = |field: u64| char::from(b'g' + ((field + seed) % 20) as u8);
            (0..24).for_each(|at| row.extend(format!("{}id:{}", name(at), uuid(random)).bytes()));
            row
        });
        let frames = frames(&records, 65_536, MAX_FRAME_BYTES);
        let payloads = encode(layout, Codec::Columnar, &frames, 1);
        batch.clear();
        for (payload, frame) in payloads.iter().zip(&frames) {
            decoder.decode(payload, frame.len(), &mut batch).unwrap();
        }
        assert_holds(&batch, &records);
        let last = frames.len() - 2;
        assert!(payloads[last].len() < frames[last].len() * 24 * 20, "{}", payloads[last].len());
    }
}

#[test]
fn only_a_segment_with_a_new_encoding_has_frames_of_version_2() {
    let version = |codec, records: &[Record]| {
        let (mut encoder, mut segment) =
            (PayloadEncoder::new(VALUES, codec, 1), SegmentState::default());
        for frame in frames(records, 65_536, 32 << 10) {
            encoder
                .encode(&pack(VALUES, frame), frame.len(), &mut segment, &mut Vec::new())
                .unwrap();
        }
        segment.version()
    };
    let random = &mut Random::new(6);
    let alphabet = values(50, || spell(random, BASE64, 300));
    let noise = values(200, || random.bytes(40));
    let repeats = [&noise[..], &noise[..100]].concat();
    let lines = values(2000, || format!("é {} é", random.next() >> 8).into());
    for records in [&alphabet, &repeats, &lines] {
        assert_eq!(version(Codec::Columnar, records), Version::V2);
        assert_eq!(version(Codec::Lz4, records), Version::V1);
    }
    assert_eq!(version(Codec::Columnar, &noise), Version::V1);
}

#[test]
fn odd_values_come_back_from_every_kind_of_field() {
    let numbers = "0 -0 +1 007 0.0 -0.0 1. .5 1.50 1e9 --1 - 1.2.3 9999999 10000000 -999999 \
        999999999999999999 1000000000000000000 9223372036854775807 -9223372036854775808 \
        18446744073709551616 0.00000000000000001 0.000000000000000001 0x1F";
    let others = "abcdef0123456789 ABCDEF0123456789 abcdEF0123456789 abcdef012345678 \
        abcdef012345678g 0000000000000000 09:6a:00 09:60:0 99:99:99 QQ== QQ= QQ ==== ; \
        \0 1\0 \u{b9} \u{661} GET\0";
    let mut odd: Vec<Vec<u8>> =
        numbers.split(' ').chain(others.split(' ')).map(Vec::from).collect();
    odd.extend([vec![], vec![0xff; 3], vec![0xb1; 16], vec![b'7'; 25_000], vec![b';'; 300]]);
    let random = &mut Random::new(7);
    let mut draw = |place: usize, value: &[u8]| {
        let mut fields: [Vec<u8>; 5] = [
            format!("{:.2}", random.below(9999) as f64 - 5000.0).into(),
            format!("{:016x}", random.next()).into(),
            timestamp(random)[11..19].into(),
            random.pick(&["GET", "POST"]).into(),
            [spell(random, BASE64, 6), b"==".into()].concat(),
        ];
        fields.get_mut(place).into_iter().for_each(|field| *field = value.into());
        (Vec::new(), fields.join(&b";some_key="[..]))
    };
    let mut records: Vec<_> = (0..2000).map(|_| draw(5, b"")).collect();
    for (value, place) in odd.iter().flat_map(|value| (0..5).map(move |place| (value, place))) {
        records.push(draw(place, value));
        records.extend((0..40).map(|_| draw(5, b"")));
    }
    let payloads = round_trip(VALUES, Codec::Columnar, &frames(&records, 65_536, 32 << 10), 2);
    let templated = payloads.iter().filter(|payload| payload.starts_with(&[0x10, 3])).count();
    assert!(4 * templated > 3 * payloads.len(), "{templated} of {}", payloads.len());
}

#[test]
fn a_string_that_comes_often_does_not_pass_for_a_shape() {
    let random = &mut Random::new(8);
    let records = values(30_000, || {
        let rank = 1 << random.below(16);
        let page = &mut Random::new(random.below(rank) as u64);
        let [host, path] = [4, 9].map(|len| String::from_utf8(spell(page, &BASE64[26..52], len)));
        let (host, path, id) = (host.unwrap(), path.unwrap(), page.below(9999));
        format!("https://www.{host}.example/{path}?utm_source=newsletter&item={id}").into()
    });
    let payloads = round_trip(VALUES, Codec::Columnar, &frames(&records, 65_536, 32 << 10), 1);
    let distinct = records.chunks(450).flat_map(|frame| frame.iter().collect::<HashSet<_>>());
    // 13 letters and a number take 10 bytes, and naming a repeat takes one.
    let (size, bound) = (payloads.concat().len(), 11 * distinct.count() + 5 * records.len() / 4);
    assert!(size < bound, "{size} bytes, not {bound}");
}

#[test]
fn large_records_keep_their_template_after_a_short_last_piece() {
    let random = &mut Random::new(9);
    let records = values(12, || {
        let lines = std::iter::repeat_with(|| log_line(random) + "\n");
        lines.flat_map(String::into_bytes).take(2 * MAX_FRAME_BYTES + 24).collect()
    });
    let payloads = round_trip(VALUES, Codec::Columnar, &frames(&records, 1, 0), 1);
    let lz4 = size(VALUES, Codec::Lz4, &records[11..]);
    assert!(2 * payloads[11].len() < lz4, "{} against {lz4}", payloads[11].len());
}

#[test]
fn csv_that_is_sorted_by_a_cell_keeps_its_template() {
    let random = &mut Random::new(10);
    let mut line = |airport: &str| {
        let (time, [wind, rain]) = (timestamp(random), [64, 1024].map(|bound| random.below(bound)));
        (Vec::new(), format!("{airport},{time},{airport},{wind},{rain}").into_bytes())
    };
    let sorted: Vec<_> = (0..60_000).map(|at| line(["EWR", "JFK", "LGA"][at / 20_000])).collect();
    let mixed: Vec<_> = (0..60_000).map(|at| sorted[at * 7919 % 60_000].clone()).collect();
    let [sorted, mixed] = [sorted, mixed].map(|records| bits_each(&records));
    assert!(sorted < 1.25 * mixed, "{sorted} bits against {mixed}");
}
