//! Typed keys, and range bounds.

use cutdeck::*;

use crate::support::*;

const NO_VALUE: Width = Width::Fixed(0);

/// The keys and counts that come of counting `keys`, which must be the same however the work is split.
fn count(width: Width, fields: &[KeyField], keys: &[Vec<u8>]) -> Vec<(Vec<u8>, i64)> {
    let record = |key: &Vec<u8>| Record { pair: (key.clone(), Vec::new()), partition: 0 };
    let input: Vec<_> = keys.iter().map(record).collect();
    let results =
        [("1", true), ("1", false), ("99", true), ("99", false)].map(|(spill_records, early)| {
            let site = Site::new(&[(SPILL_RECORDS, spill_records)]);
            let mut dependency = Dependency::new(7, Layout::Bytes { key: width, value: NO_VALUE });
            (dependency.partitioner, dependency.key) = (Partitioner::Hash, fields.to_vec());
            (dependency.aggregator, dependency.map_side_combine) = (Some(Aggregator::Count), early);
            let handle = site.register_shuffle(0, 1, dependency).unwrap();
            site.map(&handle, 0, &input);
            site.read(&handle, 0..7).unwrap()
        });
    results.iter().for_each(|result| assert_same(result, &results[0]));
    let counted =
        |(key, count): &Pair| (key.clone(), i64::from_le_bytes(count[..].try_into().unwrap()));
    results[0].iter().map(counted).collect()
}

#[test]
fn padding_does_not_part_equal_keys() {
    let fields = [KeyField::new(0, KeyType::Int8), KeyField::new(4, KeyType::Int32)];
    let keys =
        [(1, 9), (2, 9), (1, 0), (1, 7)].map(|(id, junk)| vec![id, junk, junk, junk, 5, 0, 0, 0]);
    assert_eq!(
        count(Width::Fixed(8), &fields, &keys),
        [(keys[0].clone(), 3), (keys[1].clone(), 1)]
    );
}

#[test]
fn both_zeros_are_one_key_and_so_is_every_nan() {
    let keys = [-0.0, f64::NAN, 0.0, -f64::NAN, 0.0].map(|float| float.to_le_bytes().to_vec());
    let counts = count(Width::Fixed(8), &[KeyField::new(0, KeyType::Float64)], &keys);
    assert_eq!(counts, [(keys[0].clone(), 3), (keys[1].clone(), 2)]);
}

#[test]
fn wide_decimals_of_any_length_go_by_value() {
    let huge = |top: u8| [&[top][..], &[0; 20]].concat();
    let keys =
        [huge(1), vec![0, 0, 5], vec![5], vec![0xff, 0xfe], huge(0x80), vec![0xfe], vec![0, 0x80]];
    let due = [(4, 1), (3, 2), (1, 2), (6, 1), (0, 1)].map(|(at, count)| (keys[at].clone(), count));
    assert_eq!(count(Width::Variable, &[KeyField::new(0, KeyType::WideDecimal)], &keys), due);
}

#[test]
fn writers_share_one_copy_of_equal_bounds_inside_the_budget() {
    let site = Site::new(&[(BUDGET, "256m")]);
    let register = |id, first: u32| {
        let mut dependency = Dependency::new(10_000, BYTES);
        let bounds = (first..first + 9_999).map(|bound| format!("{bound:0100}").into_bytes());
        dependency.partitioner = Partitioner::Range(bounds.collect());
        site.register_shuffle(id, 1, dependency).unwrap().to_bytes()
    };
    let (handles, mut writers) = ([register(0, 0), register(1, 1)], Vec::new());
    for map_id in 0..8 {
        writers.push(site.writer(
            &Handle::from_bytes(&handles[map_id % 2]).unwrap(),
            0,
            map_id as u64,
        ));
    }
    let shared =
        site.memory_reserved() - writers.iter().map(Writer::memory_reserved).sum::<usize>();
    assert_eq!(shared, 2 * 9_999 * (100 + 32));
    let key = [Record { pair: (format!("{:0100}", 50).into_bytes(), vec![]), partition: 0 }];
    for ((handle, mut writer), partition) in handles.iter().zip(writers).zip([50, 49]) {
        let handle = Handle::from_bytes(handle).unwrap();
        write(&mut writer, &handle, &key).unwrap();
        site.commit_map_status(writer.commit().unwrap()).unwrap();
        assert_eq!(site.read(&handle, partition..partition + 1).unwrap().len(), 1);
    }
    assert_eq!(site.memory_reserved(), 0);
}
