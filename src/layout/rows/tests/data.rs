//! Seeded tables: ordinary ones, and ones that only look ordinary.

use crate::model::{Layout, Width};

pub type Record = (Vec<u8>, Vec<u8>);

/// SplitMix64.
pub struct Random(u64);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(seed.wrapping_mul(0xd134_2543_de82_ef95))
    }

    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.next() % bound as u64) as usize
    }

    fn bits(&mut self, count: u32) -> u64 {
        self.next() >> (64 - count)
    }

    fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    pub fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())]
    }

    pub fn bytes(&mut self, len: usize) -> Vec<u8> {
        (0..len).map(|_| self.next() as u8).collect()
    }
}

type Number = fn(&mut Random, u64) -> u64;

/// Kinds of number: a name, the bits that one should take, and how to draw one after another.
pub const NUMBERS: [(&str, f64, Number); 17] = [
    ("constants", 0.0, |_, _| 42),
    ("random words", 64.0, |random, _| random.next()),
    ("dates", 11.0, |random, _| 2_450_000 + random.bits(11)),
    ("dates and nulls", 12.0, |random, _| (2_450_000 + random.bits(11)) * random.bits(4).min(1)),
    ("signed longs", 10.0, |random, _| random.bits(10).wrapping_sub(500)),
    ("signed ints", 10.0, |random, _| (random.bits(10) as u32).wrapping_sub(500).into()),
    ("sorted keys", 4.0, |random, last| last.max(1 << 50).wrapping_add(random.bits(4))),
    ("big-endian keys", 4.0, |random, last| {
        last.swap_bytes().wrapping_add(random.bits(4)).swap_bytes()
    }),
    ("runs", 9.0, |random, last| if random.one_in(8) { random.next() } else { last }),
    ("mostly zeros", 3.0, |random, _| if random.one_in(16) { random.bits(32) } else { 0 }),
    ("few hashes", 5.0, |random, _| Random::new(random.bits(4)).next()),
    ("prices", 20.0, |random, _| (random.bits(20) as f64 / 100.0).to_bits()),
    ("whole seconds", 24.0, |random, _| (1_700_000_000 + random.bits(24)) * 1_000_000),
    ("pairs of ints", 17.0, |random, _| {
        (5000 + random.bits(8)) << 32 | (random.bits(8) as u32).wrapping_sub(99) as u64
    }),
    ("digits", 16.0, |random, _| 0x3030_3030_2d6f_4e23 | random.next() & 0x0f0f_0f0f << 32),
    (
        "counts and outliers",
        8.0,
        |random, _| if random.one_in(64) { random.bits(40) } else { random.bits(6) },
    ),
    ("extremes", 3.5, |random, _| {
        random.pick(&[0, 1, u64::MAX, 1 << 63, !0 >> 1, f64::NAN.to_bits(), 1 << 32, 1 << 31])
    }),
];

/// Draws the strings of one column.
struct Text {
    kind: usize,
    words: Vec<Vec<u8>>,
    longest: usize,
}

impl Text {
    fn new(random: &mut Random, kind: usize) -> Self {
        let longest = random.pick(&[1, 7, 8, 9, 16, 24, 31, 32, 50, 100, 300]);
        let (first, letters) = (random.below(200), random.pick(&[2, 20, 56]));
        let word = |random: &mut Random| {
            let len = random.below(1 + if kind == 0 { 9 } else { longest });
            (0..len)
                .map(|_| (first * usize::from(letters > 2) + random.below(letters)) as u8)
                .collect()
        };
        let count = if kind == 0 { 150 } else { random.pick(&[1, 3, 40]) };
        Self { kind, words: (0..count).map(|_| word(random)).collect(), longest }
    }

    fn any(random: &mut Random) -> Self {
        let kind = random.below(5);
        Self::new(random, kind)
    }

    fn draw(&self, random: &mut Random) -> Vec<u8> {
        let len = random.below(self.longest + 1);
        let mut word = || self.words[random.below(self.words.len())].clone();
        match self.kind {
            0 => {
                let mut text: Vec<u8> = (0..=len / 5).flat_map(|_| word()).collect();
                let stray = usize::from(random.one_in(20));
                text.extend(random.bytes(stray));
                text
            }
            1 => word(),
            2 => random.bytes(len),
            3 => format!("{:0width$}", random.below(1000), width = self.longest).into_bytes(),
            _ => (0..len).map(|_| random.pick(&[0, 0, 0, 1, 255])).collect(),
        }
    }
}

/// Values of running text, with no keys.
pub fn sentences(random: &mut Random, count: usize) -> (Layout, Vec<Record>) {
    let mut text = Text::new(random, 0);
    text.longest = 100;
    let first = random.below(200);
    text.words.iter_mut().flatten().for_each(|byte| *byte = (first + random.below(20)) as u8);
    let records = (0..count).map(|_| (Vec::new(), text.draw(random))).collect();
    (Layout::Bytes { key: Width::Fixed(0), value: Width::Variable }, records)
}

enum Field {
    Number(Number, u64),
    Text(Text),
    /// A wide decimal or an interval: 16 bytes, even for a null.
    Reserved,
    /// An integer that looks like an offset and a length.
    Mimic,
}

fn row(fields: &mut [Field], nulls: usize, random: &mut Random) -> Vec<u8> {
    let slots = 8 * fields.len().div_ceil(64);
    let mut row = vec![0; slots + 8 * fields.len()];
    for (index, field) in fields.iter_mut().enumerate() {
        let (null, offset) = (random.below(100) < nulls, (row.len() as u64) << 32);
        row[index / 8] |= u8::from(null) << (index % 8);
        let slot = match field {
            Field::Reserved => {
                let len = if null { 0 } else { 1 + random.below(16) };
                row.extend(random.bytes(len).into_iter().chain([0; 16]).take(16));
                offset | len as u64
            }
            _ if null => 0,
            Field::Number(draw, last) => {
                *last = draw(random, *last);
                *last
            }
            Field::Text(text) => {
                let value = text.draw(random);
                row.extend(&value);
                row.resize(row.len().next_multiple_of(8), 0);
                offset | value.len() as u64
            }
            Field::Mimic => offset | random.pick(&[0, 3, 8]),
        };
        row[slots + 8 * index..][..8].copy_from_slice(&slot.to_le_bytes());
    }
    row
}

/// Junk in slots, null bits or padding; tails out of order, shared, cut or extended.
fn malform(row: &mut Vec<u8>, fields: usize, random: &mut Random) {
    let [one, other] = [(); 2].map(|()| 8 * (fields.div_ceil(64) + random.below(fields)));
    let (anywhere, junk) = (random.below(row.len()), random.bytes(9));
    match random.below(8) {
        0 => row[anywhere] ^= 1 << random.below(8),
        1 => row[random.below(fields) / 8] ^= junk[0],
        2 => (0..8).for_each(|byte| row.swap(one + byte, other + byte)),
        3 => row.copy_within(one..one + 8, other),
        4 => row[one..one + 4].copy_from_slice(&random.pick(&[[0; 4], [255; 4], [17, 0, 0, 0]])),
        5 => *row.last_mut().unwrap() = junk[0],
        6 => row.extend(&junk[random.below(9)..]),
        _ => row.truncate(random.pick(&[anywhere, row.len() - 1, row.len() - 8])),
    }
}

fn rows(random: &mut Random, bytes: usize) -> (Layout, Vec<Record>) {
    let count = random.pick(&[1, 1, 2, 3, 5, 9, 20, 64, 65, 130]);
    let kinds = random.pick(&[5, 9, 10, 11]);
    let field = |_| match random.below(kinds) {
        0..5 => Field::Number(random.pick(&NUMBERS).2, 0),
        5..9 => Field::Text(Text::any(random)),
        9 => Field::Reserved,
        _ => Field::Mimic,
    };
    let mut fields: Vec<_> = (0..count).map(field).collect();
    let nulls = random.pick(&[0, 0, 5, 50, 95]);
    let malformed = random.pick(&[usize::MAX, usize::MAX, 500, 30, 1]);
    let records = fill(bytes, || {
        let mut row = row(&mut fields, nulls, random);
        if random.one_in(malformed) {
            malform(&mut row, count, random);
        }
        (Vec::new(), row)
    });
    let claimed =
        if random.one_in(8) { random.pick(&[0, count - 1, count + 1, !0]) } else { count };
    (Layout::Rows { fields: claimed as u32 }, records)
}

fn pairs(random: &mut Random, bytes: usize) -> (Layout, Vec<Record>) {
    let mut parts = [(); 2].map(|()| {
        let width = Width::Fixed(random.pick(&[0, 1, 4, 8, 10, 16, 17, 40, 90, 300]));
        let text = random.one_in(2).then(|| Text::any(random));
        (random.pick(&[width, Width::Variable]), text, random.pick(&NUMBERS).2, 0)
    });
    let layout = Layout::Bytes { key: parts[0].0, value: parts[1].0 };
    let records = fill(bytes, || {
        let [key, value] = parts.each_mut().map(|(width, text, draw, last)| {
            *last = draw(random, *last);
            let item = text.as_ref().map_or(last.to_le_bytes().to_vec(), |text| text.draw(random));
            match *width {
                Width::Fixed(width) => {
                    item.iter().chain(&[0]).cycle().take(width as usize).copied().collect()
                }
                Width::Variable => item,
            }
        });
        (key, value)
    });
    (layout, records)
}

fn fill(bytes: usize, mut draw: impl FnMut() -> Record) -> Vec<Record> {
    let (mut records, mut size) = (Vec::new(), 0);
    while size < bytes {
        let record = draw();
        size += 8 + record.0.len() + record.1.len();
        records.push(record);
    }
    records
}

pub fn any_table(random: &mut Random) -> (Layout, Vec<Record>) {
    let bytes = random.pick(&[300, 5000, 40_000, 40_000, 150_000, 400_000]);
    if random.one_in(3) { pairs(random, bytes) } else { rows(random, bytes) }
}
