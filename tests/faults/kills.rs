//! A real process is killed, or is only slow, in a directory that others share.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::time::Duration;

use cutdeck::faults::{DiskFault, Platform, pretend};
use cutdeck::*;

use crate::child::*;
use crate::job::*;
use crate::support::*;
use crate::turn::*;

/// More than a child can write before it is killed.
const MAPS: u32 = 10_000;

/// A driver, and a child that runs its maps in its directory.
struct Pair {
    site: Site,
    job: Job,
    handle: Handle,
    child: Child,
}

impl Pair {
    /// The child runs one map and pauses at `step`, or with 0 runs one map after another.
    fn start(platform: Platform, job: usize, step: u64) -> Self {
        pretend(platform);
        let site = Site::new(&SETTINGS);
        let handle = JOBS[job].register(&site, if step == 0 { MAPS } else { 2 });
        let (dir, bytes) = (site.dir.path().to_str().unwrap(), hex::encode(handle.to_bytes()));
        let child = Child::start(platform, &[dir, &bytes, &job.to_string(), &step.to_string()]);
        Self { site, job: JOBS[job], handle, child }
    }

    /// After the child's death in `map`: what it committed is whole, the rest is gone, and a retry succeeds.
    fn check_retry(&self, map: u32) {
        let Self { site, job, handle, .. } = self;
        let before = survey(site.dir.path()).0;
        let executor = manager_in(site.dir.path());
        assert_eq!(survey(site.dir.path()), (before.clone(), vec![]));
        let stands = before.contains(&map.into());
        assert_eq!(before, Vec::from_iter(0..u64::from(map) + u64::from(stands)));

        let other = job.input(u64::MAX);
        job.run(&executor, site, handle, map, &other);
        let last = if stands { job.input(map.into()) } else { other };
        let inputs: Vec<_> = (0..map).flat_map(|map| job.input(map.into())).chain(last).collect();
        assert_same(&job.read(site, handle, 0..map + 1), &job.expected(&inputs));
        site.end(handle);
    }

    fn commit(&self, said: &str) {
        let status = MapStatus::from_bytes(&hex::decode(said).unwrap()).unwrap();
        assert_eq!(self.site.commit_map_status(status).unwrap(), CommitOutcome::Won);
    }
}

fn be_the_child(orders: &[String]) {
    let [dir, handle, job, step] = orders else { panic!("{orders:?}") };
    let (manager, job) = (manager_in(Path::new(dir)), JOBS[job.parse::<usize>().unwrap()]);
    let handle = Handle::from_bytes(&hex::decode(handle).unwrap()).unwrap();
    let run = |map: u32| {
        let status = job.attempt(&manager, &handle, (map, map.into()), &job.input(map.into()));
        say(&hex::encode(status.unwrap().to_bytes()));
    };
    match step.parse().unwrap() {
        0 => {
            say("ready");
            (0..MAPS).for_each(run);
        }
        step => _ = Fault::Disk(DiskFault::Waits(pause)).strike(step, || run(0)),
    }
}

/// Gives `check` a child that is paused before each of its disk operations in turn.
fn at_each_step(mut check: impl FnMut(Pair)) {
    if let Some(orders) = orders() {
        return be_the_child(&orders);
    }
    alone(|| {
        for platform in PLATFORMS {
            for step in 1.. {
                let mut pair = Pair::start(platform, 0, step);
                if pair.child.hear().unwrap() != "paused" {
                    assert!(step > 20);
                    break;
                }
                check(pair);
            }
        }
    });
}

#[test]
fn at_each_disk_operation() {
    at_each_step(|mut pair| {
        pair.child.kill();
        pair.check_retry(0);
    });
}

#[test]
fn a_commit_by_another_map_hides_nothing_from_the_sweep() {
    at_each_step(|mut pair| {
        pair.child.kill();
        let Pair { site, job, handle, .. } = &pair;
        job.run(site, site, handle, 1, &job.input(1));
        manager_in(site.dir.path());
        assert_eq!(survey(site.dir.path()).1, [] as [std::path::PathBuf; 0]);
        assert_same(&job.read(site, handle, 1..2), &job.expected(&job.input(1)));
    });
}

#[test]
fn a_sweep_at_any_moment_spares_a_live_process() {
    at_each_step(|mut pair| {
        // A file that is not locked yet is empty, and its writer makes another.
        let written = || {
            let mut files = files_under(&pair.site.dir);
            files.retain(|path| path.metadata().is_ok_and(|file| file.len() > 0));
            files
        };
        let before = written();
        manager_in(pair.site.dir.path());
        assert_eq!(written(), before);
        pair.child.resume();
        let said = pair.child.hear().unwrap();
        pair.commit(&said);
        let Pair { site, job, handle, child } = pair;
        child.succeeds();
        assert_eq!(survey(site.dir.path()), (vec![0], vec![]));
        assert_same(&job.read(&site, &handle, 0..1), &job.expected(&job.input(0)));
    });
}

#[test]
fn at_random() {
    if let Some(orders) = orders() {
        return be_the_child(&orders);
    }
    let kills = std::env::var("CUTDECK_KILLS").map_or(48, |kills| kills.parse().unwrap());
    alone(|| {
        let (mut random, mut littered) = (Random(0), 0);
        for kill in 0..kills {
            let mut pair = Pair::start(PLATFORMS[kill % 2], kill / 2 % JOBS.len(), 0);
            assert_eq!(pair.child.hear().unwrap(), "ready");
            std::thread::sleep(Duration::from_micros(random.below(6000) as u64));
            assert_eq!(pair.child.kill().signal(), Some(libc::SIGKILL));
            let mut map = 0;
            while let Some(said) = pair.child.hear() {
                pair.commit(&said);
                map += 1;
            }
            littered += usize::from(!survey(pair.site.dir.path()).1.is_empty());
            pair.check_retry(map);
        }
        println!("{littered} of {kills} kills left files to sweep");
    });
}
