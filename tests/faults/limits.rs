//! The process's own limits, in a child that has the default handling of signals.

use cutdeck::faults::Platform;
use cutdeck::*;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::child::*;
use crate::job::*;
use crate::support::*;
use crate::turn::alone;

fn in_a_child(test: impl FnOnce()) {
    match orders() {
        Some(_) => test(),
        None => alone(|| Child::start(Platform::Actual, &[]).succeeds()),
    }
}

fn limited<T>(resource: Resource, most: u64, work: impl FnOnce() -> T) -> T {
    let before = getrlimit(resource);
    setrlimit(resource, Rlimit { current: Some(most), ..before }).unwrap();
    let result = work();
    setrlimit(resource, before).unwrap();
    result
}

#[test]
fn a_file_past_the_size_limit_is_an_error() {
    in_a_child(|| {
        for (site, job) in [&SETTINGS[..], &[]].map(|settings| (Site::new(settings), Job::Bypass)) {
            let (handle, input) = (job.register(&site, 1), job.input(0));
            let attempt = || job.attempt(&site, &handle, (0, 0), &input);
            assert_fails(limited(Resource::Fsize, 1000, attempt), ErrorKind::Io, "too large");
            assert_eq!(survey(site.dir.path()), (vec![], vec![]));
            attempt().unwrap();
        }
    });
}

#[test]
fn a_reader_that_lacks_descriptors_blames_no_map() {
    in_a_child(|| {
        let (site, job) = (Site::new(&[]), Job::Bypass);
        let handle = job.register(&site, 1);
        job.run(&site, &site, &handle, 0, &job.input(0));
        let read = limited(Resource::Nofile, 0, || site.read(&handle, 0..1));
        assert_fails(read, ErrorKind::Io, "Too many open files");
    });
}
