//! `cutdeck clean`.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::support::*;

fn clean(temporary: &Path, arguments: &[&str]) -> String {
    let mut command = Command::new(crate::CUTDECK);
    let output = command.arg("clean").args(arguments).env("TMPDIR", temporary).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// A shuffle of 1,000 bytes as 1.0 left it.
fn unleased(root: &Path, id: u32) -> std::path::PathBuf {
    let dir = root.join(format!("cutdeck-{id}-{:032x}", 7));
    fs::create_dir(&dir).unwrap();
    fs::write(dir.join(format!("shuffle_{id}_0_0.data")), [0; 1000]).unwrap();
    dir
}

#[test]
fn it_removes_only_what_nobody_can_ask_for() {
    let worker = Node::new(&[]);
    let (root, [live, dead, keeping]) = (worker.dir.path(), [&[][..], &[], &[KEEP]].map(Node::new));
    let job = Job::new(&live, 1, 1, 10);
    job.run_all(&[&worker]);
    for driver in [dead, keeping] {
        Job::new(&driver, 1, 1, 10).run_all(&[&worker]);
    }
    let old = unleased(root, 1);
    for name in ["cutdeck-notes", &format!("cutdeck-2-{:032x}.txt", 7), "shuffle_0_0_0.data"] {
        fs::write(root.join(name), "mine").unwrap();
    }
    set_age(root, 48 * HOUR);
    let recent = unleased(root, 3);

    let (before, plan) = (files_under(root), clean(root, &["--dry-run"]));
    assert_eq!(files_under(root), before);
    assert!(plan.contains(&format!("would remove {}, 1000 B\n", old.display())), "{plan}");
    for why in
        ["its lease is running", "its host keeps it", "--older-than", "would remove 2 shuffles"]
    {
        assert_eq!(plan.matches(why).count(), 1, "{plan}");
    }
    assert_eq!(clean(root, &[]), plan.replace("would remove", "removed"));
    assert!(!old.exists() && recent.exists());
    assert!(clean(root, &["--older-than", "0s"]).ends_with("removed 1 shuffle, 1000 B\n"));
    assert_eq!(entries_of(root).len(), 5);
    job.check_all(&live);
}

#[test]
fn a_servers_lease_in_one_directory_covers_the_others() {
    let dirs = [(); 2].map(|()| TempDir::new().unwrap());
    let roots = dirs.each_ref().map(|dir| dir.path().to_str().unwrap());
    let parts = dirs.each_ref().map(|dir| unleased(dir.path(), 1));
    parts.iter().for_each(|part| set_age(part, 48 * HOUR));
    let lease = parts[0].with_extension("lease");
    fs::write(&lease, format!("{:20}\n", 3_600_000)).unwrap();
    assert!(clean(dirs[0].path(), &roots).ends_with("removed 0 shuffles, 0 B\n"));
    set_age(&lease, 48 * HOUR);
    assert!(clean(dirs[0].path(), &roots).contains("removed 1 shuffle,"));
    assert!(dirs.iter().all(|dir| entries_of(dir).is_empty()));
}
