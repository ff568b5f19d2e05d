//! Runs each fuzz target on its seeds, on seeded changes of them, and on the inputs that once broke it.
#![cfg(all(feature = "arrow", feature = "net"))]

mod samples;
#[path = "../fuzz/targets/mod.rs"]
mod targets;

use samples::Random;

const CHANGES: usize = 1500;

fn replay(name: &str) {
    let mut target = targets::named(name);
    let seeds = target.seeds();
    for (number, seed) in seeds.iter().enumerate() {
        target.run(seed).unwrap_or_else(|error| panic!("seed {number} is refused: {error}"));
    }
    let random = &mut Random(1);
    let refused = (0..CHANGES).filter(|_| {
        let mut input = seeds[random.below(seeds.len())].clone();
        let at = random.below(input.len());
        input[at] ^= 1 << random.below(8);
        target.run(&input).is_err()
    });
    assert!((1..CHANGES).contains(&refused.count()), "the changes do not reach the parser");
    let findings = concat!(env!("CARGO_MANIFEST_DIR"), "/fuzz/findings");
    for file in samples::files_under(findings.as_ref()) {
        if file.file_name().unwrap().to_str().unwrap().starts_with(name) {
            let _ = target.run(&std::fs::read(file).unwrap());
        }
    }
}

macro_rules! replays {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            replay(stringify!($name));
        }
    )*};
}
replays!(frames index handle status blocks merged);
