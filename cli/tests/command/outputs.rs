//! `cutdeck inspect` and `cutdeck verify`, on outputs that the library wrote.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use cutdeck::arrow_data::ArrayData;
use cutdeck::arrow_schema::{DataType, Field, Schema};
use cutdeck::{Batch, Column, Dependency, Layout, Manager, Options, TaskOptions, Width, Writer};
use serde_json::{Value, json};

const RECORDS: usize = 8000;

/// Half of the records go to partition 2, and none to partition 3.
fn partitions() -> Vec<u32> {
    (0..RECORDS).map(|at| [0, 2, 1, 2][at % 4]).collect()
}

/// Commits one output of four partitions under `dir`, and gives its data file.
fn commit(
    dir: &Path,
    options: &[(&str, &str)],
    dependency: Dependency,
    write: impl Fn(&mut Writer),
) -> PathBuf {
    let mut settings = Options::new();
    for (key, value) in [("spark.local.dir", dir.to_str().unwrap())].iter().chain(options) {
        settings.set(key, value).unwrap();
    }
    let manager = Manager::new(&settings).unwrap();
    let handle = manager.register_shuffle(0, 1, dependency).unwrap();
    let mut writer = manager.get_writer(&handle, 0, 0, &TaskOptions::default()).unwrap();
    write(&mut writer);
    writer.commit().unwrap();
    fs::read_dir(dir).unwrap().next().unwrap().unwrap().path().join("shuffle_0_0_0.data")
}

/// Rows of a constant, a random number and one of two words.
fn rows(dir: &Path, layout: Layout, options: &[(&str, &str)]) -> PathBuf {
    let row = |at: usize| {
        let noise = (at as u64)
            .wrapping_mul(0x9e37_79b9_7f4a_7c15)
            .rotate_left(29)
            .wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let word = if noise >> 63 == 0 { *b"standard" } else { *b"overseas" };
        [0, 7, noise, 32 << 32 | 8, u64::from_le_bytes(word)].map(u64::to_le_bytes)
    };
    let data: Vec<_> = (0..RECORDS).flat_map(row).flatten().collect();
    let batch = Batch {
        count: RECORDS,
        keys: Column::ABSENT,
        values: Column::Fixed { data: &data, width: 40 },
    };
    commit(dir, options, Dependency::new(4, layout), |writer| {
        writer.write(batch, Some(&partitions())).unwrap();
    })
}

const ROWS: Layout = Layout::Rows { fields: 3 };

/// The exit status, and standard output followed by standard error.
fn run(verb: &str, path: &Path, more: &[&str]) -> (i32, String) {
    let output = Command::new(crate::CUTDECK).arg(verb).arg(path).args(more).output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

fn inspect(path: &Path, more: &[&str]) -> Value {
    let (status, text) = run("inspect", path, &[more, &["--json"]].concat());
    assert_eq!(status, 0, "{text}");
    serde_json::from_str(&text).unwrap()
}

fn each(list: &Value, key: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[key].clone()).collect()
}

#[test]
fn inspect_finds_the_fields_of_rows() {
    for codec in ["columnar", "columnar-zstd"] {
        let dir = tempfile::tempdir().unwrap();
        let data = rows(dir.path(), ROWS, &[("spark.cutdeck.codec", codec)]);
        let report = inspect(&data.with_extension("index"), &[]);
        assert_eq!(report["bytes"], data.metadata().unwrap().len());
        assert_eq!(report["decoded_bytes"], 44 * RECORDS);
        assert_eq!(each(&report["partitions"], "records"), json!([2000, 2000, 4000, 0]));
        assert!((1.9..2.1).contains(&report["skew"]["largest_over_mean"].as_f64().unwrap()));
        let columns = &report["columns"];
        assert_eq!(each(columns, "name"), json!(["field 0", "field 1", "field 2", "null bits"]));
        assert_eq!(columns[0]["encodings"]["constant"], columns[0]["bytes"]);
        assert!((64_000..64_500).contains(&columns[1]["bytes"].as_u64().unwrap()));
        assert!((1000..2000).contains(&columns[2]["bytes"].as_u64().unwrap()));

        let (_, table) = run("inspect", &data, &["--top", "1"]);
        let listed: Vec<_> =
            table.lines().skip_while(|line| !line.starts_with("Partition ")).collect();
        assert!(
            listed[1].trim().starts_with("2 ") && listed[1].ends_with(&"█".repeat(30)),
            "{table}"
        );
        assert!(listed[2].starts_with("and 3 more") && table.contains("constant"), "{table}");
    }
}

#[test]
fn inspect_needs_the_widths_of_bytes_and_no_key() {
    let dirs = [(); 3].map(|()| tempfile::tempdir().unwrap());
    let data =
        rows(dirs[0].path(), Layout::Bytes { key: Width::Fixed(0), value: Width::Fixed(40) }, &[]);
    assert_eq!(each(&inspect(&data, &[])["columns"], "name"), json!(["whole records"]));
    let told = inspect(&data, &["--key-width", "0", "--value-width", "40"]);
    assert_eq!(each(&told["columns"], "name"), json!(["values"]));
    let (status, text) = run("inspect", &data, &["--key-width", "8", "--value-width", "8"]);
    assert!(status == 1 && text.contains("with these widths"), "{text}");

    let report = inspect(&rows(dirs[1].path(), ROWS, &[("spark.cutdeck.codec", "lz4")]), &[]);
    assert_eq!(report["columns"][0]["encodings"]["lz4"], report["columns"][0]["bytes"]);
    let report = inspect(
        &rows(dirs[2].path(), ROWS, &[("spark.cutdeck.encryption.key", &"ab".repeat(16))]),
        &[],
    );
    assert_eq!(
        json!([report["encrypted"], report["records"], report["columns"]]),
        json!([true, RECORDS, []])
    );
    assert_eq!(run("verify", dirs[2].path(), &[]).0, 0);
}

#[test]
fn inspect_numbers_arrow_columns_as_the_schema_does() {
    let list = DataType::new_list(DataType::Utf8, true);
    let kinds = [DataType::Utf8, DataType::Null, list, DataType::Decimal128(38, 0)];
    let schema = Schema::new(kinds.map(|kind| Field::new("any", kind, true)).to_vec());
    let columns =
        schema.fields().iter().map(|field| ArrayData::new_null(field.data_type(), RECORDS));
    let batch = ArrayData::builder(DataType::Struct(schema.fields().clone())).len(RECORDS);
    let (batch, dir) =
        (batch.child_data(columns.collect()).build().unwrap(), tempfile::tempdir().unwrap());
    let data = commit(dir.path(), &[], Dependency::arrow(4, &schema).unwrap(), |writer| {
        writer.write_arrow(&batch, Some(&partitions())).unwrap();
    });
    assert_eq!(
        each(&inspect(&data, &[])["columns"], "name"),
        json!(["field 0", "field 2", "field 3", "null bits"])
    );
}

#[test]
fn verify_names_each_damaged_file_and_partition() {
    let root = tempfile::tempdir().unwrap();
    assert!(matches!(run("verify", root.path(), &[]), (1, text) if text.contains("no map output")));
    assert!(
        matches!(run("verify", &root.path().join("typo"), &[]), (1, text) if text.contains("typo"))
    );
    let [sound, data] = ["a", "b"].map(|name| rows(&root.path().join(name), ROWS, &[]));
    assert!(
        matches!(run("verify", root.path(), &[]), (0, text) if text.starts_with("checked 2 map outputs"))
    );

    let files = fs::read_dir(sound.parent().unwrap()).unwrap().map(|file| file.unwrap().path());
    let names: Vec<_> = files.map(|path| path.to_str().unwrap().to_owned()).collect();
    let (status, text) =
        run("verify", &sound, &names.iter().map(String::as_str).collect::<Vec<_>>());
    assert!(status == 0 && text.starts_with("checked 1 map output,"), "{text}");

    let (index, checksums) =
        (data.with_extension("index"), data.with_extension("checksum.ADLER32"));
    type Damage = fn(&mut Vec<u8>);
    let cases: [(&Path, Damage, &[&str]); 8] = [
        (&data, |bytes| bytes[100] ^= 1, &["partition 0: "]),
        (
            &data,
            |bytes| [20_000, 50_000].into_iter().for_each(|at| bytes[at] ^= 1),
            &["partition 1: ", "partition 2: "],
        ),
        (&data, |bytes| bytes.truncate(bytes.len() - 1), &["partition 2: the file is cut"]),
        (&data, |bytes| bytes.push(0), &["its index ends at"]),
        (&checksums, |bytes| bytes[15] ^= 1, &["partition 1: its frames are sound"]),
        (&checksums, |bytes| bytes.truncate(8), &["1 checksums for 4 partitions"]),
        (&index, |bytes| bytes[15] ^= 1, &["partition 0: ", "partition 1: "]),
        (&index, |bytes| bytes[8] = 1, &["impossible offsets"]),
    ];
    for (file, damage, expected) in cases {
        let original = fs::read(file).unwrap();
        let mut bytes = original.clone();
        damage(&mut bytes);
        fs::write(file, bytes).unwrap();
        let (status, text) = run("verify", root.path(), &[]);
        let lines: Vec<_> = text.lines().collect();
        assert!(
            status == 1 && lines.len() == expected.len() + 1 && text.ends_with("1 damaged\n"),
            "{text}"
        );
        let stem = data.with_extension("");
        for (line, part) in lines.iter().zip(expected) {
            assert!(line.starts_with(stem.to_str().unwrap()) && line.contains(part), "{text}");
        }
        assert_eq!((run("inspect", &data, &[]).0, run("verify", &sound, &[]).0), (1, 0));
        fs::write(file, original).unwrap();
    }
    fs::remove_file(&data).unwrap();
    assert!(matches!(run("verify", root.path(), &[]), (1, text) if text.contains("No such file")));
}

#[test]
fn verify_reports_an_output_whose_index_is_gone() {
    let root = tempfile::tempdir().unwrap();
    let [_, data] = ["a", "b"].map(|name| rows(&root.path().join(name), ROWS, &[]));
    let index = data.with_extension("index");
    // At last only the checksum file is left.
    for file in [&index, &data] {
        fs::remove_file(file).unwrap();
        let (status, text) = run("verify", root.path(), &[]);
        assert!(text.starts_with(&format!("{}: the index is missing", index.display())), "{text}");
        assert!(
            status == 1 && text.contains("checked 2") && text.ends_with("1 damaged\n"),
            "{text}"
        );
    }
}
