//! Fuzzes the target that `CUTDECK_FUZZ_TARGET` names, after adding its seeds to `CUTDECK_FUZZ_CORPUS`.
#![no_main]

#[path = "../tests/samples/mod.rs"]
mod samples;
mod targets;

use std::env::var;
use std::sync::{LazyLock, Mutex};

static TARGET: LazyLock<Mutex<Box<dyn targets::Target>>> = LazyLock::new(|| {
    Mutex::new(targets::named(&var("CUTDECK_FUZZ_TARGET").expect("no target is named")))
});

fn add_seeds() {
    let target = TARGET.lock().unwrap();
    if let Ok(corpus) = var("CUTDECK_FUZZ_CORPUS") {
        for (number, seed) in target.seeds().iter().enumerate() {
            std::fs::write(format!("{corpus}/seed-{number}"), seed).unwrap();
        }
    }
}

libfuzzer_sys::fuzz_target!(init: add_seeds(), |input: &[u8]| {
    let _ = TARGET.lock().unwrap().run(input);
});
