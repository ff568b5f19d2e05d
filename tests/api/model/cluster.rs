//! One manager, or three with block servers, under random settings.

use cutdeck::*;

use super::job::Job;
use crate::support::*;

/// The manual's figure for a reader that sorts, which is the most that any task needs.
const COPIES_OF_A_RECORD: usize = 8;
const SMALLEST_BUDGET: usize = 4 << 20;

pub struct Cluster {
    pub sites: Vec<Site>,
    pub merges: bool,
}

impl Cluster {
    pub fn random(job: &Job, random: &mut Random) -> Self {
        let mut settings = vec![
            (CODEC, random.pick(&[&CODECS[..], &["columnar"; 3]].concat())),
            (THREADS, random.pick(&["0", "1", "2"])),
            (BYPASS_THRESHOLD, random.pick(&["200", "200", "0", "5000"])),
            (SPILL_RECORDS, random.pick(&["97", "3000", "2147483647", "2147483647"])),
            ("spark.cutdeck.read.mmap", random.pick(&["false", "false", "true"])),
            ("spark.reducer.maxSizeInFlight", random.pick(&["48m", "64k"])),
        ];
        settings.extend(random.one_in(4).then_some(KEY));
        let needed = least_budget(job, &settings) + COPIES_OF_A_RECORD * job.largest_record();
        let is_served = random.one_in(3);
        // A reader of other machines also has two requests, each of up to a 64th of the budget.
        // With push-merge it has a sixteenth for a segment, and 256 KiB for its stash.
        let merges = is_served && random.one_in(2);
        let needed = match (is_served, merges) {
            (_, true) => (needed + (256 << 10)) * 32 / 29,
            (true, _) => needed + needed / 30,
            _ => needed,
        };
        let budget = (needed + random.pick(&[0, 0, 4 << 20, 256 << 20])).to_string();
        settings.push((BUDGET, &budget));
        settings.extend(is_served.then_some(("spark.cutdeck.server.address", "127.0.0.1:0")));
        println!("{settings:?}");
        let sites: Vec<_> =
            (0..if is_served { 3 } else { 1 }).map(|_| Site::new(&settings)).collect();
        if merges {
            let urls: Vec<_> = sites[1..].iter().filter_map(|site| site.server_url()).collect();
            sites[0].set_mergers(&urls.join(",")).unwrap();
        }
        Self { sites, merges }
    }

    pub fn driver(&self) -> &Site {
        &self.sites[0]
    }

    pub fn any(&self, random: &mut Random) -> &Site {
        &self.sites[random.below(self.sites.len())]
    }

    /// Unregisters the shuffle, and gives each manager's figures.
    pub fn end(&self, handle: &Handle) -> Vec<Figures> {
        self.sites.iter().for_each(|site| site.end(handle));
        self.sites.iter().map(|site| site.figures()).collect()
    }
}

/// The least budget, to within a tenth, at which each of the job's tasks opens.
fn least_budget(job: &Job, settings: &[(&str, &str)]) -> usize {
    let mut options = TaskOptions::default();
    options.callbacks = job.callbacks.clone();
    let opens = |budget: &usize| {
        let site = Site::new(&[settings, &[(BUDGET, &budget.to_string())]].concat());
        let handle = site.register_shuffle(0, 1, job.dependency.clone()).unwrap();
        let writes = site.get_writer(&handle, 0, 0, &options).map(drop);
        let both = writes.and_then(|()| site.open_reader(&handle, 0..0, 0..1, &options));
        both.inspect_err(|error| assert_eq!(error.kind(), ErrorKind::OutOfMemory)).is_ok()
    };
    std::iter::successors(Some(SMALLEST_BUDGET), |budget| Some(budget + budget / 10))
        .find(opens)
        .unwrap()
}
