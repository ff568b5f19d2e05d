//! Seeded strings that share a shape, and near misses of them.

use super::data::{Random, Record};
use crate::model::{Layout, Width};

pub const VALUES: Layout = Layout::Bytes { key: Width::Fixed(0), value: Width::Variable };
pub const BASE64: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

pub fn values(count: usize, mut draw: impl FnMut() -> Vec<u8>) -> Vec<Record> {
    (0..count).map(|_| (Vec::new(), draw())).collect()
}

pub fn spell(random: &mut Random, letters: &[u8], len: usize) -> Vec<u8> {
    (0..len).map(|_| random.pick(letters)).collect()
}

/// A random UUID of version 4.
pub fn uuid(random: &mut Random) -> String {
    let (high, low) = (random.next() & !0xf000 | 0x4000, random.next() >> 2 | 1 << 63);
    let hex = format!("{high:016x}{low:016x}");
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

/// A time within one hour, to the millisecond.
pub fn timestamp(random: &mut Random) -> String {
    let [minute, second, milli] = [60, 60, 1000].map(|bound| random.below(bound));
    format!("2031-05-17T09:{minute:02}:{second:02}.{milli:03}")
}

const KINDS: usize = 12;

fn field(kind: usize, random: &mut Random) -> Vec<u8> {
    let (len, number) = (random.below(30), random.next() >> random.below(64));
    match kind {
        0 => uuid(random).into(),
        1 => timestamp(random).into(),
        2 => format!("{}", number as i64 >> 1).into(),
        3 => format!("{:.*}", len % 4, (number % 200_000) as f64 / 100.0 - 50.0).into(),
        4 => format!("{}", random.next() as f64 / number as f64).into(),
        5 => format!("{:040X}", u128::from(random.next()) << 64 | u128::from(number)).into(),
        6 => format!("{number:020}").into(),
        7 => random
            .pick(&["GET", "GETS", "", "null", "a value that is longer than one chunk is"])
            .into(),
        8 => spell(random, BASE64, len),
        9 => spell(random, b"ab c", 3 * len),
        10 => random.pick(&["0", "-0", "1", "007", "1.", "1.50", "NA", "12", "13", "14"]).into(),
        _ => random.bytes(len % 4),
    }
}

/// A list of literals and fields, each of which is present in some of the strings.
struct Shape(Vec<(String, usize, usize)>);

impl Shape {
    fn new(random: &mut Random) -> Self {
        let style = random.below(4);
        let part = |_| {
            let len = 1 + random.pick(&[2, 5, 9, 40, 300]) / (1 + random.below(3));
            let name = String::from_utf8(spell(random, b"etaoinshr", len)).unwrap();
            let literal = match style {
                0 => format!("\", \"{name}\": \""),
                1 => format!(" {name}="),
                2 => format!(" {name} "),
                _ => ",".to_owned(),
            };
            (literal, random.below(KINDS), random.pick(&[100, 100, 100, 97, 50, 5]))
        };
        let count = 1 + Random::new(style as u64).below(3) + style * 3;
        Self((0..count).map(part).collect())
    }

    fn draw(&self, random: &mut Random) -> Vec<u8> {
        let mut text = Vec::new();
        for (literal, kind, percent) in &self.0 {
            if random.below(100) < *percent {
                text.extend(literal.as_bytes());
                text.extend(field(*kind, random));
            }
        }
        text
    }
}

/// About `bytes` of strings in a few shapes, which may change halfway. Some are damaged, some
/// repeat, and some are lists or lines of several.
pub fn any_strings(random: &mut Random, bytes: usize) -> Vec<Record> {
    let kinds = random.pick(&[1, 1, 2, 30]);
    let shapes: Vec<_> = (0..2 * kinds).map(|_| Shape::new(random)).collect();
    let [damaged, repeated] = [(); 2].map(|()| random.pick(&[0, 0, 2, 40]));
    let (most, joint) = random.pick(&[(1, ""), (1, ""), (1, ""), (12, "\n"), (60, "}, {")]);
    let change = random.pick(&[bytes / 2, bytes]);
    let (mut records, mut size) = (Vec::<Record>::new(), 0);
    while size < bytes {
        let shapes = &shapes[kinds * usize::from(size >= change)..][..kinds];
        let parts = (0..=random.below(most)).map(|_| shapes[random.below(kinds)].draw(random));
        let mut text = parts.collect::<Vec<_>>().join(joint.as_bytes());
        if random.below(100) < damaged && !text.is_empty() {
            let at = random.below(text.len());
            match random.below(4) {
                0 => text.truncate(at),
                1 => text[at] = random.pick(b"\0-.09:agAG\"\xff"),
                2 => text.insert(at, random.pick(b"\0-.09a\n{")),
                _ => text = text.repeat(1 + at % 9),
            }
        }
        if random.below(100) < repeated && !records.is_empty() {
            text.clone_from(&records[records.len() - 1 - random.below(records.len().min(50))].1);
        }
        size += 8 + text.len();
        records.push((Vec::new(), text));
    }
    records
}
