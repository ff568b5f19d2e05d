//! Readers and servers keep the files of many small blocks open, without hiding a loss or keeping disk space.

use crate::support::*;

/// The files under the node's directory that this process has open, removed ones too.
fn open_files(node: &Node) -> usize {
    let descriptors = std::fs::read_dir("/proc/self/fd").unwrap().flatten();
    let paths = descriptors.filter_map(|entry| std::fs::read_link(entry.path()).ok());
    paths.filter(|path| path.starts_with(node.path())).count()
}

#[test]
fn a_file_that_is_removed_or_cut_between_readers_is_lost_output() {
    for settings in [&[][..], &[LISTEN]] {
        let (worker, driver) = (Node::new(settings), Node::new(&[NO_WAIT]));
        let job = Job::new(&driver, 80, 2, 8);
        job.run_all(&[&worker]);
        job.check_all(&driver);
        std::fs::remove_file(&worker.files("_9_0.data")[0]).unwrap();
        assert_eq!(failure(job.open_all(&driver), "No such file").map_index, 9);
        std::fs::write(&worker.files("_5_0.data")[0], b"cut").unwrap();
        assert_eq!(failure(job.open_all(&driver), "cut short").map_index, 5);
    }
}

#[test]
fn files_are_closed_soon_after_the_last_reader_and_at_once_by_unregistering() {
    for settings in [&[][..], &[LISTEN]] {
        let (worker, driver) = (Node::new(settings), Node::new(&[]));
        let job = Job::new(&driver, 80, 2, 8);
        job.run_all(&[&worker]);
        eventually(|| {
            job.check_all(&driver);
            open_files(&worker) == 80
        });
        eventually(|| open_files(&worker) == 0);
        job.check_all(&driver);
        driver.unregister_shuffle(&job.handle).unwrap();
        assert_eq!(open_files(&worker), 0);
    }
}
