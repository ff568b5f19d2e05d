//! A map's index and checksum files. Whatever they hold, a reader gives the right records or fails.

use std::fs;
use std::path::PathBuf;

use cutdeck::inspect::MapOutput;
use cutdeck::*;

use super::*;
use crate::samples::{Site, drain};

pub struct Index {
    site: Site,
    handle: Handle,
    files: [PathBuf; 2],
    sound: Vec<u8>,
}

impl Index {
    pub fn new() -> Self {
        let site = Site::new(&[]);
        let dependency = Dependency::new(PARTITIONS, NUMBERED);
        let handle = site.manager.register_shuffle(0, 1, dependency).unwrap();
        let status = site.run_map(&handle, 0, &numbered(0), partition_of).unwrap();
        site.manager.commit_map_status(status).unwrap();
        let files = [".index", ".ADLER32"].map(|end| site.file(end));
        let sound = files.each_ref().map(|file| fs::read(file).unwrap()).join(SEPARATOR);
        Self { site, handle, files, sound }
    }

    fn read(&self, partitions: std::ops::Range<u32>) -> Result<()> {
        let records = drain(fresh_reader(&self.site, &self.handle, partitions.clone()));
        let records = records.inspect_err(|error| assert_eq!(error.kind(), ErrorKind::FetchFailed));
        assert_eq!(sorted(records?), expected(1, partitions));
        Ok(())
    }

    fn inspect(&self) -> Result<()> {
        let mut output = MapOutput::open(&self.files[0])?;
        (0..output.partitions()).map(|id| output.check(id).map(drop)).fold(Ok(()), Result::and)
    }
}

impl Target for Index {
    fn seeds(&self) -> Vec<Vec<u8>> {
        let choices = [[0, 4, 0], [1, 1, 0], [1, 3, 0], [0, 0, 1], [0, 0, 2]];
        choices.map(|choice| [&choice, &self.sound[..]].concat()).into()
    }

    fn run(&mut self, mut input: &[u8]) -> Result<()> {
        let [start, len, door] = take(&mut input).map(u32::from);
        for (file, part) in self.files.iter().zip(parts(input).chain([&[][..]])) {
            fs::write(file, part).unwrap();
        }
        match door {
            1 => self.inspect(),
            // A second commit of the map id reads the first one's index.
            2 => self.site.run_map(&self.handle, 0, &numbered(0), partition_of).map(drop),
            _ => self.read(start % PARTITIONS..PARTITIONS.min(start % PARTITIONS + len)),
        }
    }
}
