//! The Arrow layout through the Rust API. `tests/arrow` covers the rest, through C.

use cutdeck::arrow_data::ArrayData;
use cutdeck::arrow_schema::{DataType, Field, Schema};
use cutdeck::{ALL_MAPS, Dependency, KeyField, KeyOrdering, Manager, Next, Options, TaskOptions};

/// A batch with a one-letter string for each letter.
fn letters(schema: &Schema, letters: &str) -> ArrayData {
    let offsets: Vec<i32> = (0..=letters.len() as i32).collect();
    let buffers = vec![offsets.into(), letters.as_bytes().to_vec().into()];
    let column = ArrayData::builder(DataType::Utf8).len(letters.len()).buffers(buffers);
    let batch = ArrayData::builder(DataType::Struct(schema.fields().clone())).len(letters.len());
    batch.add_child_data(column.build().unwrap()).build().unwrap()
}

#[test]
fn sampled_ranges_come_back_sorted() {
    let schema = Schema::new(vec![Field::new("letter", DataType::Utf8, false)]);
    let mut dependency = Dependency::arrow(2, &schema).unwrap();
    (dependency.key, dependency.ordering) = (vec![KeyField::column(0)], Some(KeyOrdering::Fields));
    dependency.sample_arrow_ranges(&letters(&schema, "d")).unwrap();
    let (manager, task) = (Manager::new(&Options::new()).unwrap(), TaskOptions::default());
    let handle = manager.register_shuffle(0, 1, dependency).unwrap();
    let mut writer = manager.get_writer(&handle, 0, 0, &task).unwrap();
    writer.write_arrow(&letters(&schema, "xcutdeck").slice(1, 7), None).unwrap();
    manager.commit_map_status(writer.commit().unwrap()).unwrap();

    for (partition, expected) in [(0, "ccd"), (1, "ektu")] {
        let partitions = partition..partition + 1;
        let mut reader = manager.open_reader(&handle, 0..ALL_MAPS, partitions, &task).unwrap();
        assert_eq!(reader.arrow_schema().unwrap(), &schema);
        assert_eq!(reader.next_arrow(100).unwrap(), Next::Records(letters(&schema, expected)));
        assert_eq!(reader.next_arrow(100).unwrap(), Next::End);
    }
    manager.unregister_shuffle(&handle).unwrap();
}
