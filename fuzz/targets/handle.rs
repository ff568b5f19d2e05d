//! Handles, with their dependencies and Arrow schemas. One that parses must serve a whole shuffle.

use cutdeck::arrow_data::ArrayData;
use cutdeck::arrow_schema::DataType;
use cutdeck::*;

use super::Target;
use crate::samples::{self, Content, Site, drain, wire};

/// Past these, the time and memory would go on work that the handle rightly asks for.
const MOST_PARTITIONS: u32 = 1000;
const MOST_BYTES: u32 = 1000;

pub struct Handles(Site);

fn content(dependency: &Dependency) -> Result<Option<Content>> {
    let width = |width, variable| if let Width::Fixed(width) = width { width } else { variable };
    let (key, value) = match dependency.layout {
        Layout::Bytes { key, value } => (width(key, 9), width(value, 3)),
        Layout::Rows { fields } => (0, 8 * (fields + fields.div_ceil(64))),
        _ => {
            let columns = DataType::Struct(dependency.arrow_schema()?.fields().clone());
            return Ok(Some(Content::Batch(ArrayData::new_empty(&columns))));
        }
    };
    let record = |byte| (vec![byte; key as usize], vec![0; value as usize]);
    Ok((key.max(value) <= MOST_BYTES).then(|| Content::Records([1, 0, 255, 1].map(record).into())))
}

impl Handles {
    pub fn new() -> Self {
        Self(Site::new(&[]))
    }

    /// It never commits, which would push to the handle's mergers.
    fn write(&self, handle: &Handle, content: &Content) -> Result<()> {
        let mut writer = self.0.manager.get_writer(handle, 0, 0, &Default::default())?;
        samples::write(&mut writer, handle.dependency(), content, |_| 0)?;
        writer.spill().map(drop)
    }

    fn shuffle(&self, handle: &Handle, content: &Content) -> Result<()> {
        let (manager, dependency) = (&self.0.manager, handle.dependency());
        manager.commit_map_status(self.0.run_map(handle, 0, content, |_| 0)?).unwrap();
        let mut reader =
            manager.open_reader(handle, 0..1, 0..dependency.partitions, &Default::default())?;
        match content {
            Content::Batch(_) => assert_eq!(reader.next_arrow(1).unwrap(), Next::End),
            Content::Records(records) => {
                let combines = dependency.aggregator.is_some_and(|it| it != Aggregator::Group);
                assert_eq!(drain(reader).unwrap().len(), records.len() - usize::from(combines));
            }
        }
        Ok(())
    }
}

impl Target for Handles {
    fn seeds(&self) -> Vec<Vec<u8>> {
        let mut dependencies: Vec<_> = samples::all().into_iter().map(|it| it.dependency).collect();
        dependencies.dedup();
        let driver = Site::new(&[]).manager;
        let seed = |(id, dependency)| {
            let handle = driver.register_shuffle(id, 2, dependency).unwrap();
            wire::fields(&handle.to_bytes()).to_vec()
        };
        (0..).zip(dependencies).map(seed).collect()
    }

    fn run(&mut self, input: &[u8]) -> Result<()> {
        let _ = Handle::from_bytes(&wire::sealed(input));
        let handle = Handle::from_bytes(&wire::message(b'H', input))?;
        assert_eq!(Handle::from_bytes(&handle.to_bytes()).unwrap(), handle);
        let (manager, dependency) = (&self.0.manager, handle.dependency());
        manager.open_decoder(dependency)?;
        let content = content(dependency)?.filter(|_| dependency.partitions <= MOST_PARTITIONS);
        let Some(content) = content else { return Ok(()) };
        let written = self.write(&handle, &content);
        manager.unregister_shuffle(&handle).unwrap();
        let own = manager.register_shuffle(0, 1, dependency.clone()).unwrap();
        let shuffled = self.shuffle(&own, &content);
        manager.unregister_shuffle(&own).unwrap();
        assert_eq!(manager.memory_reserved(), 0);
        written.and(shuffled)
    }
}
