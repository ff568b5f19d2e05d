//! Counts its arguments in two partitions. It needs none of the crate's features.

use cutdeck::{
    ALL_MAPS, Aggregator, Batch, Column, Dependency, Layout, Manager, Next, Options, Partitioner,
    TaskOptions, Width,
};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut words =
        Dependency::new(2, Layout::Bytes { key: Width::Variable, value: Width::Fixed(0) });
    words.partitioner = Partitioner::Hash;
    words.aggregator = Some(Aggregator::Count);
    let (manager, task) = (Manager::new(&Options::new())?, TaskOptions::default());
    let handle = manager.register_shuffle(0, 1, words)?;

    let (mut data, mut offsets) = (Vec::new(), vec![0]);
    for word in std::env::args().skip(1) {
        data.extend(word.bytes());
        offsets.push(data.len().try_into()?);
    }
    let keys = Column::Variable { data: &data, offsets: &offsets };
    let mut writer = manager.get_writer(&handle, 0, 0, &task)?;
    writer.write(Batch { count: offsets.len() - 1, keys, values: Column::ABSENT }, None)?;
    manager.commit_map_status(writer.commit()?)?;

    for partition in 0..2 {
        let mut reader =
            manager.open_reader(&handle, 0..ALL_MAPS, partition..partition + 1, &task)?;
        while let Next::Records(batch) = reader.next_batch()? {
            for (word, count) in batch.iter() {
                println!("{} {}", str::from_utf8(word)?, i64::from_le_bytes(count.try_into()?));
            }
        }
    }
    Ok(manager.unregister_shuffle(&handle)?)
}
