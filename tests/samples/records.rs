//! Samples of the bytes and rows layouts.

use cutdeck::*;

use super::{Content, Random, Record, Sample};

pub const LANE: Layout = Layout::Bytes { key: Width::Fixed(0), value: Width::Fixed(8) };
pub const STRINGS: Layout = Layout::Bytes { key: Width::Fixed(0), value: Width::Variable };

fn sample(
    name: &str,
    layout: Layout,
    count: usize,
    mut draw: impl FnMut(&mut Random) -> Record,
) -> Sample {
    let random = &mut Random(count as u64);
    let content = Content::Records((0..count).map(|_| draw(random)).collect());
    let dependency = Dependency::new(1, layout);
    Sample { name: name.to_owned(), dependency, settings: Vec::new(), content }
}

fn lane(name: &str, draw: fn(u64, u64) -> u64) -> Sample {
    let mut last = 0;
    sample(&format!("lane-{name}"), LANE, 300, |random| {
        last = draw(random.next(), last);
        (Vec::new(), last.to_le_bytes().into())
    })
}

fn strings(name: &str, count: usize, draw: fn(&mut Random) -> Vec<u8>) -> Sample {
    sample(&format!("strings-{name}"), STRINGS, count, |random| (Vec::new(), draw(random)))
}

/// One of 120 made-up words.
fn word(random: &mut Random) -> Vec<u8> {
    let letters = &mut Random(random.below(120) as u64);
    (0..3 + letters.below(5)).map(|_| b'a' + letters.below(26) as u8).chain(*b" ").collect()
}

fn prose(random: &mut Random, len: usize) -> Vec<u8> {
    std::iter::repeat_with(|| word(random)).flatten().take(len).collect()
}

/// A row of at most 64 fields. `tails` gives the field, length and bytes of each variable one.
fn row(nulls: u64, slots: &[u64], tails: &[(usize, usize, &[u8])]) -> Record {
    let (mut words, mut tail) = ([&[nulls], slots].concat(), Vec::new());
    for &(field, len, bytes) in tails {
        words[1 + field] = ((8 * words.len() + tail.len()) as u64) << 32 | len as u64;
        tail.extend(bytes);
        tail.resize(tail.len().next_multiple_of(8), 0);
    }
    (Vec::new(), words.iter().flat_map(|word| word.to_le_bytes()).chain(tail).collect())
}

fn rows(name: &str, draw: fn(&mut Random) -> Record) -> Sample {
    sample(name, Layout::Rows { fields: 3 }, 100, draw)
}

fn lanes() -> Vec<Sample> {
    vec![
        lane("constant", |_, _| 77),
        lane("packed", |bits, _| 19_000 + bits % 2048),
        lane("runs", |bits, last| if bits % 16 == 0 { bits } else { last }),
        lane("sparse", |bits, _| if bits % 8 == 0 { bits } else { 0 }),
        lane("dictionary", |bits, _| Random(bits % 12).next()),
        lane("decimal", |bits, _| ((bits % 100_000) as f64 / 100.0).to_bits()),
        lane("swapped", |bits, last| (last.swap_bytes() + 1 + bits % 200).swap_bytes()),
        lane("signed", |bits, _| ((bits % 4000) as u32).wrapping_sub(2000).into()),
        lane("scaled", |bits, _| (1_800_000_000 + bits % 100_000) * 1_000_000),
        lane("gapped", |bits, _| if bits % 50 == 0 { 0 } else { 2_460_000 + (bits >> 53) }),
        lane("fields", |bits, _| 0x3030_3030_3030_3030 | bits & 0x0f00_0f00_0f00_0f0f),
        lane("delta", |bits, last| last.max(1 << 50) + bits % 16),
        lane("split", |bits, _| if bits % 40 == 0 { bits >> 20 } else { bits >> 58 }),
    ]
}

/// Strings of 300 bytes each have their text at a known place, where a test can see its method.
fn texts() -> Vec<Sample> {
    vec![
        strings("stored", 8, |random| random.bytes(300)),
        strings("non-zero", 30, |random| {
            (0..300).map(|_| (random.next() as u8) * u8::from(random.below(5) == 0)).collect()
        }),
        strings("lz4", 30, |random| random.bytes(20).repeat(15)),
        strings("symbols", 600, |random| prose(random, 300)),
        strings("dictionary", 200, |random| {
            let entry = &mut Random(random.below(5) as u64);
            let len = 20 + entry.below(20);
            prose(entry, len)
        }),
        strings("words", 200, |random| format!("order#{:09}", random.below(99_999)).into()),
        strings("few", 5, |random| [&random.bytes(2), &[0; 14][..]].concat()),
        strings("large", 1, |random| prose(random, 700).repeat(200)),
    ]
}

fn uuid(random: &mut Random) -> String {
    let hex = format!("{:016x}{:016x}", random.next(), random.next());
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

/// A line of JSON with a field of every kind, an optional key, and now and then a misfit.
fn json_line(random: &mut Random) -> Vec<u8> {
    let (id, [minute, second]) = (uuid(random), [(); 2].map(|()| random.below(60)));
    let mut line =
        format!(r#"{{"request": "{id}", "time": "2031-05-17T09:{minute:02}:{second:02}""#);
    if random.below(3) == 0 {
        line += &format!(r#", "digest": "{:012X}""#, random.next() >> 16);
    }
    let change = match random.below(9) {
        0 => "null".to_owned(),
        places => format!("{:.*}", places % 3, random.below(9000) as f64 / 7.0 - 300.0),
    };
    let state = ["accepted", "refused", "pending"][random.below(3)];
    let note = String::from_utf8(word(random)).unwrap();
    line += &format!(r#", "change": {change}, "state": "{state}", "note": "{note}"}}"#);
    if random.below(40) == 0 {
        line.insert(random.below(line.len()), '?');
    }
    line.into()
}

fn log_lines(random: &mut Random, count: usize) -> Vec<u8> {
    let line =
        |_| format!("worker {} finished its task in {} ms\n", random.below(8), random.below(500));
    (0..count).map(line).collect::<String>().into()
}

/// Starts a sample with 1 MiB of zeros, since a smaller task learns no template.
fn in_large_task(mut sample: Sample) -> Sample {
    if let Content::Records(records) = &mut sample.content {
        records.insert(0, (Vec::new(), vec![0; 1 << 20]));
    }
    sample
}

/// The encodings that need version 2 of frames.
fn shaped_texts() -> Vec<Sample> {
    let template = strings("template", 1200, json_line);
    let pieces = strings("pieces", 650, |random| {
        let count = 4 + random.below(8);
        log_lines(random, count)
    });
    let repeats = strings("repeats", 100, |random| Random(random.below(120) as u64).bytes(30));
    vec![
        strings("template", 8000, |random| log_lines(random, 1)).in_codec("columnar-zstd"),
        in_large_task(template),
        in_large_task(pieces),
        in_large_task(strings("large-lines", 1, |random| log_lines(random, 7500))),
        repeats.with("encrypted", super::ENCRYPTED),
        repeats,
        strings("alphabet", 8, |random| {
            (0..300).map(|_| b"0123456789abcdefghijklmnopqrstuvwxyz"[random.below(36)]).collect()
        }),
    ]
}

/// Three samples that between them set every part of a dependency, for the sake of their handles.
fn keyed() -> Vec<Sample> {
    let layout = Layout::Bytes { key: Width::Fixed(8), value: Width::Fixed(8) };
    let mut next = 0i64;
    // In order and distinct, so that placing, sorting and combining leave them as they are.
    let plain = sample("keyed", layout, 50, |random| {
        next += 1;
        ((100 - next).to_le_bytes().into(), (random.below(1000) as u64).to_le_bytes().into())
    });
    let changed = |name: &str, change: fn(&mut Dependency)| {
        let mut sample = Sample { name: format!("keyed-{name}"), ..plain.clone() };
        let field = KeyField { descending: true, ..KeyField::new(0, KeyType::Int64) };
        sample.dependency.key = vec![field];
        sample.dependency.ordering = Some(KeyOrdering::Fields);
        change(&mut sample.dependency);
        sample
    };
    vec![
        changed("hash", |it| {
            (it.partitions, it.partitioner, it.map_side_combine) = (7, Partitioner::Hash, true);
            it.aggregator = Some(Aggregator::Sum(Number::Int64));
        }),
        changed("range", |it| {
            let bounds = [80i64, 60].map(|bound| bound.to_le_bytes().into());
            (it.partitions, it.partitioner) = (300, Partitioner::Range(bounds.into()));
            (it.aggregator, it.deterministic) = (Some(Aggregator::Group), true);
        }),
        changed("round-robin", |it| {
            (it.partitions, it.partitioner) = (3, Partitioner::RoundRobin);
            (it.relocatable, it.barrier, it.key[0].nulls_last) = (false, true, true);
        }),
    ]
}

pub fn samples() -> Vec<Sample> {
    let bytes = |key, value| Layout::Bytes { key, value };
    let pairs = sample("bytes", bytes(Width::Variable, Width::Variable), 60, |random| {
        let len = random.below(40);
        (word(random), prose(random, len))
    });
    let fixed = sample("fixed", bytes(Width::Fixed(10), Width::Fixed(40)), 60, |random| {
        (format!("{:010}", random.below(5000)).into(), prose(random, 40))
    });
    let table = rows("rows", |random| {
        let (name, id) = (word(random), random.below(500) as u64);
        match random.below(6) {
            0 => row(0b110, &[id, 0, 0], &[]),
            _ => row(0, &[id, 0, 2.5f64.to_bits()], &[(1, name.len(), &name)]),
        }
    });
    let others = vec![
        fixed.with("crc32", ("spark.shuffle.checksum.algorithm", "CRC32")),
        fixed.with("crc32c", ("spark.shuffle.checksum.algorithm", "CRC32C")),
        sample("two-groups", bytes(Width::Fixed(1), Width::Fixed(4)), 1500, |random| {
            (vec![random.below(3) as u8], (random.below(4) as u32).to_le_bytes().into())
        }),
        rows("rows-of-numbers", |random| row(0, &[random.below(99) as u64, 1, 2], &[])),
        rows("rows-with-reserved-bytes", |random| {
            let len = 1 + random.below(3);
            row(0, &[0, 5, 6], &[(0, len, &[random.bytes(len), vec![0; 16 - len]].concat())])
        }),
        rows("rows-with-unclaimed-bytes", |random| {
            let (key, row) = row(0, &[random.below(99) as u64, 1, 2], &[]);
            (key, [row, word(random)].concat())
        }),
        rows("rows-too-short", |random| (Vec::new(), word(&mut Random(random.below(4) as u64)))),
    ];
    let forms = [pairs, fixed, table].map(Sample::in_every_form).concat();
    [lanes(), texts(), keyed(), others, forms, shaped_texts()].concat()
}
