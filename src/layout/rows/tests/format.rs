//! Payloads written out from `docs/format-payload.md`, so that the format cannot drift from it.

use super::*;

const LANE: Layout = Layout::Bytes { key: Width::Fixed(0), value: Width::Fixed(8) };
const STRINGS: Layout = Layout::Bytes { key: Width::Fixed(0), value: Width::Variable };

fn hex(text: &str) -> Vec<u8> {
    text.split_whitespace().map(|byte| u8::from_str_radix(byte, 16).unwrap()).collect()
}

fn assert_decodes(layout: Layout, payload: &str, values: &[Vec<u8>]) {
    let mut batch = BatchBuf::new(layout);
    PayloadDecoder::new(layout).decode(&hex(payload), values.len(), &mut batch).unwrap();
    assert_holds(
        &batch,
        &values.iter().map(|value| (Vec::new(), value.clone())).collect::<Vec<_>>(),
    );
}

fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

#[test]
fn rows_of_each_kind() {
    let layout = Layout::Rows { fields: 2 };
    let example = "10 01 01 00 02 00 03 00 61 62 63 00 02 00 08 02 0e 08";
    assert_decodes(layout, example, &[words(&[0, 7, 24 << 32 | 3, 0x63_6261]), words(&[2, 9, 0])]);
    let extent_and_rest = "10  02 00 02 00 10 00 0a  03 00 00 02 00 ff  00 00  00 04  00 0e";
    assert_decodes(
        layout,
        extent_and_rest,
        &[[words(&[0, 24 << 32 | 1, 7, 5]), vec![255]].concat()],
    );
    assert_decodes(layout, "10 04 00 00 02 00 61", &[b"a".to_vec()]);
}

#[test]
fn each_step_of_a_lane() {
    for (lane, values) in [
        ("41 05 04 00 97", [7, 7, 9]),
        ("42 05 04 00 97", [7, 0, 9]),
        ("43 02 01 00 05 04 00 97", [9, 7, 9]),
        ("44 01 02 01 34", [-0.1f64, 0.0, 0.2].map(f64::to_bits)),
        ("45 02 00 24", [0, 1 << 56, 2 << 56]),
        ("46 02 01 24", [0xffff_ffff, 0, 1]),
        ("47 e8 07 02 00 24", [0, 1000, 2000]),
        ("48 14 02 00 24", [0, 11, 12]),
        ("49 11 20 02 00 24", [0x20, 0x21, 0x30]),
        ("4a 14 02 01 0c", [10, 9, 11]),
        ("4b 04 01 02 05 02 00 24", [2, 17, 34]),
    ] {
        assert_decodes(LANE, &format!("10 {lane}"), &values.map(|value| words(&[value])));
    }
}

#[test]
fn each_form_of_strings_and_records() {
    let values = [b"ab".to_vec(), b"\0".to_vec(), b"ab".to_vec()];
    for payload in [
        "00  02 00 00 00 61 62  01 00 00 00 00  02 00 00 00 61 62",
        "01 11  07 71 88 01  02 61 62 01 02 61 62",
        "10  00 01 02 05  00 61 62 00 61 62",
        "10  00 01 02 05  02 06 50 61 62 00 61 62",
        "10  00 01 02 05  05 00 01 00 00 00 00 00 00 61 62  03 01 00 ff 00 00",
        "10  01 02 01 00 02  01 02 01  00 61 62 00",
        "10  02 01 02 05  10 00 61 62 00 00 61 62",
    ] {
        assert_decodes(STRINGS, payload, &values);
    }
    assert_decodes(STRINGS, "20  00 00 00 00  02 00 00 00 00 61 62", &values[..1]);
}

/// The template of the format page's second example, and what its three strings make of it.
const TEMPLATE: &[u8] = b"\0\x01\x01\x03id=\x01\0\x01\0\x03;ok";
const FIELDS: &[u8] = b"\x08\0\0\x01\0\x04\x01\0\x03\x03\x0e\x28\0\0\x02\0x\0\0\0\0";

fn templated(template: &[u8], fields: &[u8]) -> crate::error::Result<BatchBuf> {
    let payload = [&[0x10, 3, 0x80, template.len() as u8, 0], template, fields].concat();
    let mut batch = BatchBuf::new(shapes::VALUES);
    PayloadDecoder::new(shapes::VALUES).decode(&payload, 3, &mut batch).map(|()| batch)
}

#[test]
fn the_example_of_a_template_gives_its_strings() {
    let strings = ["id=7;ok", "id=12;ok", "id=x"].map(|text| (Vec::new(), text.into()));
    assert_holds(&templated(TEMPLATE, FIELDS).unwrap(), &strings);
}

#[test]
fn a_template_that_breaks_a_rule_is_refused_by_name() {
    let changed =
        |bytes: &[u8], at: usize, byte| [&bytes[..at], &[byte], &bytes[at + 1..]].concat();
    for (template, fields, cause) in [
        (changed(TEMPLATE, 10, 1), FIELDS.into(), "cycle"),
        (changed(TEMPLATE, 7, 9), FIELDS.into(), "unknown template field"),
        (TEMPLATE.into(), changed(FIELDS, 0, 7), "overruns"),
        (TEMPLATE.into(), changed(FIELDS, 2, 4), "no edge"),
        (TEMPLATE.into(), changed(FIELDS, 7, 40), "unknown class"),
        (TEMPLATE.into(), changed(FIELDS, 12, 3), "unknown string encoding"),
    ] {
        let error = templated(&template, &fields).err().expect(cause);
        assert!(error.to_string().contains(cause), "{error}");
    }
}
