//! Map statuses, one after another into a tracker, which must agree with a plain table of winners.

use cutdeck::*;

use super::*;
use crate::samples::{Site, wire};

const MAPS: u32 = 3;

pub struct Statuses;

fn register(site: &Site) -> Handle {
    site.manager.register_shuffle(0, MAPS, Dependency::new(PARTITIONS, NUMBERED)).unwrap()
}

impl Target for Statuses {
    fn seeds(&self) -> Vec<Vec<u8>> {
        let site = Site::new(&[]);
        let handle = register(&site);
        let statuses = [0, 1, 2, 1].map(|map| {
            let status = site.run_map(&handle, map, &numbered(map), partition_of).unwrap();
            [&[0], wire::split_key(wire::fields(&status.to_bytes())).1].concat()
        });
        vec![statuses[0].clone(), statuses.join(SEPARATOR)]
    }

    fn run(&mut self, input: &[u8]) -> Result<()> {
        let _ = MapStatus::from_bytes(&wire::sealed(input));
        // The shuffle is never unregistered, which would remove files at the statuses' locations.
        let site = Site::new(&[]);
        let (manager, handle) = (&site.manager, register(&site));
        let key = wire::split_key(wire::fields(&handle.to_bytes())).0.to_vec();
        let mut winners: [Option<MapStatus>; MAPS as usize] = Default::default();
        for mut part in parts(input) {
            let [then] = take(&mut part);
            let status = MapStatus::from_bytes(&wire::message(b'S', &[&key, part].concat()))?;
            assert_eq!(MapStatus::from_bytes(&status.to_bytes()).unwrap(), status);
            // The driver would renew a lease there.
            if status.location().contains("://") {
                continue;
            }
            let outcome = manager.commit_map_status(status.clone())?;
            let winner = winners[status.map_index() as usize].get_or_insert(status.clone());
            let same = (winner.map_id(), winner.location()) == (status.map_id(), status.location());
            assert_eq!(outcome != CommitOutcome::Superseded, same);
            if then == 1 {
                let lost = manager.report_lost(&handle, Loss::Attempt(status.map_id())).unwrap();
                let winner = &mut winners[status.map_index() as usize];
                assert_eq!(
                    lost == 1,
                    winner.take_if(|it| it.map_id() == status.map_id()).is_some()
                );
            }
            let missing: Vec<_> =
                (0..MAPS).filter(|map| winners[*map as usize].is_none()).collect();
            assert_eq!(manager.missing_maps(&handle).unwrap(), missing);
            let list = manager.plan_read(&handle, 0..ALL_MAPS, 0..PARTITIONS);
            assert_eq!(list.is_ok(), missing.is_empty());
            if let Ok(list) = list {
                assert_eq!(BlockList::from_bytes(&list.to_bytes()).unwrap(), list);
                let [by_map, by_partition] = [Manager::map_bytes, Manager::partition_bytes]
                    .map(|sizes| sizes(manager, &handle, 0..MAPS, 0..PARTITIONS).unwrap());
                assert_eq!(by_map.iter().sum::<u64>(), by_partition.iter().sum::<u64>());
            }
        }
        Ok(())
    }
}
