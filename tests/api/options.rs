//! Options: their syntax, their errors, and the manual's table of them.

use cutdeck::*;

use crate::support::*;

#[test]
fn the_manual_lists_every_option() {
    const HEADING: &str = "| Key | Default | Meaning |\n|---|---|---|\n";
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/options.md");
    let page = std::fs::read_to_string(path).unwrap();
    let (before, _) = page.split_once(HEADING).expect("the page ends with the table");
    let row = |Setting { key, default, meaning, .. }: &&Setting| {
        let default = default.map_or(String::new(), |default| format!("`{default}`"));
        format!("| `{key}` | {default} | {meaning} |\n")
    };
    let due =
        format!("{before}{HEADING}{}", Options::settings().iter().map(row).collect::<String>());
    if std::env::var_os("CUTDECK_WRITE_DOCS").is_some() {
        std::fs::write(path, due).unwrap();
    } else {
        assert!(page == due, "docs/options.md is out of date: run make options-page");
    }
}

#[test]
fn every_default_is_a_valid_value() {
    for Setting { key, default, .. } in Options::settings() {
        assert!(default.is_none_or(|default| Options::new().set(key, default).is_ok()), "{key}");
    }
}

#[test]
fn sizes_follow_sparks_syntax() {
    for text in ["67108864", "65536k", "64m", "64MB", " 64 Mb\r\n"] {
        assert_eq!(Site::new(&[(BUDGET, text)]).memory_budget(), 64 << 20, "{text:?}");
    }
    assert_eq!(Site::new(&[(BUDGET, "3g")]).memory_budget(), 3 << 30);
}

#[test]
fn a_bad_value_is_refused_with_its_key() {
    let bad = [
        (BUDGET, &["", "1k", "-8m", "8.5m", "8x", "m", "99999999999p"][..]),
        (CODEC, &["", "snappy"]),
        (THREADS, &["-1", "257", "two"]),
        (SPILL_RECORDS, &["0"]),
        ("spark.shuffle.compress", &["yes", "1"]),
        ("spark.cutdeck.file.mode", &["400", "777", "rw"]),
        ("spark.local.dir", &[" "]),
    ];
    for (key, values) in bad {
        for value in values {
            assert_fails(Options::new().set(key, value), ErrorKind::InvalidOption, key);
        }
    }
}

#[test]
fn an_unknown_key_suggests_the_nearest() {
    let misspelt = Options::new().set("spark.cutdeck.memory.budgte", "8m").map(drop);
    assert_fails(misspelt, ErrorKind::InvalidOption, &format!("the nearest is {BUDGET}"));
}

#[test]
fn settings_that_cannot_be_honoured_are_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let under_a_file = format!("{}/dir", file.path().display());
    for (settings, cause) in [
        (&[(CODEC, "zstd"), ("spark.shuffle.compress", "FALSE")][..], CODEC),
        (&[("spark.local.dir", ",")], "names no directory"),
        (&[("spark.local.dir", &under_a_file)], &under_a_file),
    ] {
        assert_fails(Manager::new(&options_with(settings)), ErrorKind::InvalidOption, cause);
    }
}

#[test]
fn the_encryption_key_is_never_shown() {
    let error =
        assert_fails(Options::new().set(KEY.0, &KEY.1[2..]), ErrorKind::InvalidOption, KEY.0);
    assert!(!format!("{error:?} {:?}", options_with(&[KEY])).contains(&KEY.1[2..]));
}

#[test]
fn each_codec_is_honoured() {
    let mut input = records(0, 2000, 0, 0..1);
    input.iter_mut().for_each(|record| record.pair.1 = record.pair.0.repeat(2));
    let size = |setting| {
        let site = Site::new(&[setting]);
        site.attempt(&site.plain(1, 1), 0, 0, &input).unwrap().bytes()
    };
    let [compressed @ .., none] = CODECS.map(|codec| size((CODEC, codec)));
    assert_eq!(size(("spark.shuffle.compress", "false")), none);
    assert!(none >= 2000 * 42 && compressed.iter().all(|bytes| *bytes < none / 2));
    assert!(compressed[1] < compressed[0] && compressed[3] < compressed[2], "{compressed:?}");
}

#[test]
fn the_zstd_level_is_honoured() {
    let mut input = records(0, 2000, 0, 0..1);
    input.iter_mut().for_each(|record| record.pair.1 = record.pair.0.repeat(2));
    let [quick, thorough] = ["-7", "9"].map(|level| {
        let site = Site::new(&[(CODEC, "zstd"), ("spark.io.compression.zstd.level", level)]);
        site.attempt(&site.plain(1, 1), 0, 0, &input).unwrap().bytes()
    });
    assert!(thorough < quick, "{thorough} {quick}");
}
