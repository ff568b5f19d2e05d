//! A file is cut short while it is being read. Under default options that is an error, never a signal.

use std::fs::File;
use std::path::{Path, PathBuf};

use cutdeck::*;

use crate::job::*;
use crate::net::{LISTEN, NO_WAIT};
use crate::support::*;
use crate::turn::alone;

fn halve(path: &Path) {
    let file = File::options().write(true).open(path).unwrap();
    file.set_len(file.metadata().unwrap().len() / 2).unwrap();
}

fn failure(job: Job, mut reader: Reader, kind: ErrorKind) {
    let mut rest = std::iter::repeat_with(|| job.pull(&mut reader, &mut Vec::new()));
    let end = rest.find(|more| !matches!(more, Ok(true))).unwrap();
    assert_fails(end, kind, "cut short");
    assert_eq!(reader.memory_reserved(), 0);
}

#[test]
fn a_data_file_or_an_index() {
    alone(|| {
        for job in [Job::Bypass, Job::Sort, Job::Arrow, Job::SortedArrow] {
            for name in ["_0_0.data", "_1_0.data", "_1_0.index"] {
                let site = Site::new(&[]);
                let (handle, input) = (job.register(&site, 2), job.large_input());
                (0..2).for_each(|map| job.run(&site, &site, &handle, map, &input));
                // A sorting reader stops to ask for memory, and the others to deliver.
                let mut options = TaskOptions::default();
                options.host_memory = true;
                let reader = site.open_reader(&handle, 0..2, 0..job.partitions(), &options);
                let mut reader = reader.unwrap();
                job.pull(&mut reader, &mut Vec::new()).unwrap();
                assert!(site.open_files()[0].read_link().unwrap().ends_with("shuffle_0_0_0.data"));
                halve(&site.file(name));
                reader.grant_memory(1 << 30).unwrap();
                failure(job, reader, ErrorKind::FetchFailed);
                site.end(&handle);
            }
        }
    });
}

#[test]
fn a_block_servers_files() {
    alone(|| {
        // A server keeps an index that it has read, so only a later map's can be cut in time.
        for (job, name, sound) in
            [(Job::Bypass, "_0_0.data", 1..2), (Job::Arrow, "_1_0.index", 0..1)]
        {
            let driver = Site::new(&[NO_WAIT, ("spark.reducer.maxSizeInFlight", "64k")]);
            let (server, input) = (Site::new(&[LISTEN]), job.large_input());
            let handle = job.register(&driver, 2);
            (0..2).for_each(|map| job.run(&server, &driver, &handle, map, &input));
            let mut reader = job.open(&driver, &handle, 0..2).unwrap();
            assert!(job.pull(&mut reader, &mut Vec::new()).unwrap());
            halve(&server.file(name));
            failure(job, reader, ErrorKind::FetchFailed);
            assert_same(&job.read(&driver, &handle, sound), &job.expected(&input));
        }
    });
}

#[test]
fn a_spill_file() {
    alone(|| {
        for job in JOBS.into_iter().filter(|job| job.dependency().ordering.is_some()) {
            let site = Site::new(&[(SPILL_RECORDS, "900")]);
            let (handle, input) = (job.register(&site, 1), job.large_input());
            job.run(&site, &site, &handle, 0, &input);
            let mut reader = job.open(&site, &handle, 0..1).unwrap();
            assert!(job.pull(&mut reader, &mut Vec::new()).unwrap());
            halve(&only_open_file(&site));
            failure(job, reader, ErrorKind::Corrupt);
            site.end(&handle);
        }
        for job in [Job::Bypass, Job::Serialized, Job::Sort] {
            let site = Site::new(&SETTINGS);
            let handle = job.register(&site, 1);
            let mut writer = site.writer(&handle, 0, 0);
            write(&mut writer, &handle, &job.input(0)).unwrap();
            halve(&only_open_file(&site));
            // A later spill may leave a hole where the cut was.
            assert_fails(writer.commit(), ErrorKind::Corrupt, "");
            assert_eq!(survey(site.dir.path()), (vec![], vec![]));
        }
    });
}

fn only_open_file(site: &Site) -> PathBuf {
    let [file] = site.open_files().try_into().unwrap();
    file
}
