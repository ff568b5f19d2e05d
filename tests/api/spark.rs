//! Rows and hashes that real Spark made. `tests/spark_fixtures/README.md` describes them.

use cutdeck::KeyType::*;
use cutdeck::*;

use crate::support::*;

fn table(name: &str) -> (Layout, Vec<Record>) {
    let path = format!("{}/tests/spark_fixtures/{name}", env!("CARGO_MANIFEST_DIR"));
    let fields = std::fs::read_to_string(format!("{path}.fields")).unwrap().trim().parse().unwrap();
    let bytes = std::fs::read(format!("{path}.rows")).unwrap();
    let (mut rest, mut rows) = (&bytes[..], Vec::new());
    while let Some((size, after)) = rest.split_first_chunk() {
        let row;
        (row, rest) = after.split_at(u32::from_be_bytes(*size) as usize);
        rows.push(Record { pair: (Vec::new(), row.to_vec()), partition: 0 });
    }
    assert!(!rows.is_empty());
    (Layout::Rows { fields }, rows)
}

/// Hashes `records`, and checks that each lands in the partition that it names.
#[track_caller]
fn assert_placed(layout: Layout, key: &[KeyField], partitions: u32, records: &[Record]) {
    let (site, mut dependency) = (Site::new(&[]), Dependency::new(partitions, layout));
    (dependency.partitioner, dependency.key) = (Partitioner::Hash, key.to_vec());
    let handle = site.register_shuffle(0, 1, dependency).unwrap();
    site.map(&handle, 0, records);
    for &Record { partition: id, .. } in records {
        assert_same(&site.read(&handle, id..id + 1).unwrap(), &expected(records, id..id + 1));
    }
}

#[test]
fn rows_of_every_sql_type_come_back_unchanged() {
    for name in ["fixed", "variable", "reserved", "nested", "all", "hundred", "no_fields", "keys"] {
        let (layout, rows) = table(name);
        let mut random = Random(0);
        let row = |_| Record { partition: random.below(3) as u32, ..random.pick(&rows) };
        let input: Vec<_> = (0..1500).map(row).collect();
        for (codec, threshold) in CODECS.into_iter().flat_map(|codec| [(codec, "0"), (codec, "3")])
        {
            println!("{name}, {codec}, bypass threshold {threshold}");
            let site = Site::new(&[(CODEC, codec), (BYPASS_THRESHOLD, threshold)]);
            let handle = site.register_shuffle(0, 1, Dependency::new(3, layout)).unwrap();
            site.map(&handle, 0, &input);
            assert_same(&site.read(&handle, 0..3).unwrap(), &expected(&input, 0..3));
        }
    }
}

#[test]
fn keys_of_every_type_land_where_spark_puts_them() {
    let (layout, mut rows) = table("keys");
    let kinds =
        [Int8, Int8, Int16, Int32, Int64, Float32, Float64, Bytes, Bytes, Int64, WideDecimal];
    let fields: Vec<_> = (0..).zip(kinds).map(|(at, kind)| KeyField::new(at, kind)).collect();
    let mut keys: Vec<_> = fields.iter().map(|field| vec![*field]).collect();
    keys.extend([fields.clone(), vec![fields[7], fields[3]]]);
    let int = |row: &Record, field: usize| {
        i32::from_le_bytes(*row.pair.1[8 + 8 * field..].first_chunk().unwrap())
    };
    for (index, key) in keys.iter().enumerate() {
        println!("{key:?}");
        rows.iter_mut().for_each(|row| row.partition = int(row, 24 + index) as u32);
        assert_placed(layout, key, 7, &rows);
        rows.iter_mut()
            .for_each(|row| row.partition = int(row, 11 + index).rem_euclid(9973) as u32);
        assert_placed(layout, key, 9973, &rows);
    }
}

#[test]
fn keys_in_the_bytes_layout_hash_as_in_spark_sql() {
    let vectors: [(&[KeyType], &[u8], i32); 17] = [
        (&[Int32], &1i32.to_le_bytes(), -559580957),
        (&[Int8], &[1], -559580957),
        (&[Int16], &(-1i16).to_le_bytes(), -1604776387),
        (&[UInt32], &u32::MAX.to_le_bytes(), -1604776387),
        (&[Int64], &1i64.to_le_bytes(), -1712319331),
        (&[UInt64], &123u64.to_le_bytes(), -46242105),
        (&[Float32], &1.5f32.to_le_bytes(), -221251528),
        (&[Float64], &1.5f64.to_le_bytes(), 1290763749),
        (&[Float64], &(-0f64).to_le_bytes(), -1670924195),
        (&[Float64], &u64::MAX.to_le_bytes(), -1281358385),
        (&[], b"", 142593372),
        (&[], b"abcd", -396302900),
        (&[], b"abcde", 814637928),
        (&[], "é".as_bytes(), 2119106806),
        (&[Bytes], &[0xff], 1398487324),
        (&[WideDecimal], &[123], -1536290115),
        (&[Int32, Bytes], b"\x01\0\0\0a", -936062819),
    ];
    for (kinds, key, hash) in vectors {
        let width = if kinds.is_empty() { Width::Variable } else { Width::Fixed(key.len() as u32) };
        let layout = Layout::Bytes { key: width, value: Width::Variable };
        let fields: Vec<_> =
            (0..).zip(kinds).map(|(at, kind)| KeyField::new(4 * at, *kind)).collect();
        for partitions in [200, 9973] {
            let partition = hash.rem_euclid(partitions as i32) as u32;
            let record = Record { pair: (key.to_vec(), Vec::new()), partition };
            assert_placed(layout, &fields, partitions, &[record]);
        }
    }
}
