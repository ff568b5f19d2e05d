//! A block server in a process that is short of descriptors, and that SIGPIPE would kill. Both are
//! settings of the whole process, so this is a program of its own with one test.
#![cfg(feature = "net")]
#![allow(unsafe_code)]

#[path = "net/support.rs"]
mod support;

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use support::*;

#[test]
fn a_server_outlasts_lost_clients_and_a_want_of_descriptors() {
    let worker = Node::new(&[LISTEN]);
    let driver = Node::new(&[NO_WAIT, ("spark.shuffle.io.maxRetries", "1")]);
    let job = Job::of(&driver, 1, dependency(1), 1200, 4096);
    job.run_all(&[&worker]);

    // SAFETY: the default action is no handler of ours.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
    for _ in 0..20 {
        let mut client = TcpStream::connect(worker.address()).unwrap();
        client.write_all(&[job.head("/blocks", 32), piece(0, 0..1, 0, 4 << 20)].concat()).unwrap();
        client.shutdown(Shutdown::Write).unwrap();
        client.read_exact(&mut [0; 1000]).unwrap();
    }
    job.check_all(&driver);

    let usual = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: Some(0), ..usual }).unwrap();
    failure(job.open_all(&driver), "503 Service Unavailable");
    setrlimit(Resource::Nofile, usual).unwrap();
    job.check_all(&driver);

    // A reader's own want is no reason to drop good output, whether it meets it in starting its
    // thread, in connecting, or in looking up a name.
    let url = worker.url().replace("127.0.0.1", "localhost");
    let named =
        Node::new(&[("spark.local.dir", worker.path()), ("spark.cutdeck.server.url", &url)]);
    let (other, elsewhere) = (Node::new(&[]), Node::new(&[LISTEN]));
    let job = Job::new(&other, 3, 1, 10);
    job.run_all(&[&elsewhere, &worker, &named]);
    for (map, has_thread) in [(1, false), (1, true), (2, true)] {
        let reducer = Node::new(&[NO_WAIT]);
        if has_thread {
            job.check(&reducer, 0..1, 0..1);
        }
        let list = other.plan_read(&job.handle, map..map + 1, 0..1).unwrap();
        setrlimit(Resource::Nofile, Rlimit { current: Some(0), ..usual }).unwrap();
        let reader = reducer.open_block_reader(&job.handle, list, &Default::default());
        let error = reader.and_then(|mut reader| drain(&mut reader)).unwrap_err();
        setrlimit(Resource::Nofile, usual).unwrap();
        assert_eq!(error.kind(), cutdeck::ErrorKind::Io, "{error}");
        assert!(error.to_string().contains("Too many open files"), "{error}");
        job.check(&reducer, map..map + 1, 0..1);
    }
}
