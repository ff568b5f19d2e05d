//! Today's library reads the outputs, handles, statuses and block lists that were pinned.
#![cfg(feature = "arrow")]

mod encodings;
mod pin;
#[path = "../samples/mod.rs"]
mod samples;

use std::sync::Once;

use cutdeck::inspect::MapOutput;
use cutdeck::*;

use pin::{LOCATION, Pin, SHUFFLE_ID, moved, replaced};
use samples::{Content, Sample, Site, wire};

/// Every pin of every version, and those in `CUTDECK_PIN_IN`. That folder is first given the pins that it lacks.
fn pins() -> Vec<(Sample, Pin)> {
    static ADDED: Once = Once::new();
    let samples = samples::all();
    ADDED.call_once(|| {
        let Some(folder) = std::env::var_os("CUTDECK_PIN_IN") else { return };
        for sample in samples.iter().filter(|it| Pin::load(folder.as_ref(), it).is_none()) {
            Pin::make(sample).save(folder.as_ref(), sample);
        }
    });
    let (versions, mut pins) = (pin::versions(), Vec::new());
    for sample in samples {
        let found: Vec<_> = versions.iter().filter_map(|it| Pin::load(it, &sample)).collect();
        assert!(!found.is_empty(), "{} is not pinned: run make pins", sample.name);
        pins.extend(found.into_iter().map(|pin| (sample.clone(), pin)));
    }
    let files = versions.iter().map(|it| it.join("outputs").read_dir().unwrap().count());
    assert_eq!(pins.len(), files.sum::<usize>(), "a pinned output has lost its sample");
    pins
}

fn assert_gives(mut reader: Reader, sample: &Sample) {
    let found = match &sample.content {
        Content::Records(_) => Content::Records(samples::drain(reader).unwrap()),
        Content::Batch(_) => {
            assert_eq!(reader.arrow_schema().unwrap(), sample.dependency.arrow_schema().unwrap());
            let Next::Records(batch) = reader.next_arrow(usize::MAX).unwrap() else { panic!() };
            assert_eq!(reader.next_arrow(1).unwrap(), Next::End);
            batch.validate_full().unwrap();
            Content::Batch(batch)
        }
    };
    assert!(found == sample.content, "{} gives other records", sample.name);
}

#[test]
fn a_pinned_handle_and_block_list_give_the_known_records() {
    for (sample, pin) in pins() {
        println!("{}", sample.name);
        let site = Site::new(&sample.settings);
        pin.unpack(&site);
        let handle = Handle::from_bytes(&pin.handle).unwrap();
        assert_eq!((handle.shuffle_id(), handle.maps()), (SHUFFLE_ID, 1));
        assert_eq!(handle.dependency(), &sample.dependency);
        let list = BlockList::from_bytes(&moved(&pin.blocks, LOCATION, site.path())).unwrap();
        let reader = site.manager.open_block_reader(&handle, list, &TaskOptions::default());
        assert_gives(reader.unwrap(), &sample);

        let mut output = MapOutput::open(&site.file(".data")).unwrap();
        assert!(output.checksum_algorithm().is_some());
        let sizes = (0..output.partitions()).map(|id| output.check(id).unwrap().bytes);
        assert_eq!(sizes.sum::<u64>(), pin.data().len() as u64);
    }
}

/// Had the map been run again by today's library, readers could have kept what they had read.
#[test]
fn a_pinned_status_agrees_with_a_rerun() {
    for (sample, pin) in pins() {
        println!("{}", sample.name);
        let site = Site::new(&sample.settings);
        let (manager, all) = (&site.manager, 0..sample.dependency.partitions);
        let handle = manager.register_shuffle(SHUFFLE_ID, 1, sample.dependency.clone()).unwrap();
        let mut writer = manager.get_writer(&handle, 0, 1, &TaskOptions::default()).unwrap();
        samples::write(&mut writer, &sample.dependency, &sample.content, |_| 0).unwrap();
        let rerun = writer.commit().unwrap();
        assert_eq!(handle.writer_kind(), Handle::from_bytes(&pin.handle).unwrap().writer_kind());

        let handles = [pin.handle.clone(), handle.to_bytes()];
        let [old, new] = handles.each_ref().map(|it| wire::split_key(wire::fields(it)).0);
        let status = MapStatus::from_bytes(&replaced(&pin.status, old, new)).unwrap();
        assert_eq!((status.map_index(), status.map_id()), (0, 0));
        assert_eq!((status.location(), status.bytes()), (LOCATION, pin.data().len() as u64));
        manager.commit_map_status(status).unwrap();
        let list = BlockList::from_bytes(&replaced(&pin.blocks, old, new)).unwrap();
        assert_eq!(manager.plan_read(&handle, 0..1, all).unwrap(), list);

        manager.report_lost(&handle, Loss::Attempt(0)).unwrap();
        let outcome = manager.commit_map_status(rerun).unwrap();
        // Arrow rows with ids have other digests than they had by value, so their readers run again.
        let has_ids = |data: &[u8]| wire::frames(data).last().is_some_and(|it| it.body[0] >= 0x80);
        let gained_ids = matches!(sample.content, Content::Batch(_))
            && !sample.settings.contains(&samples::ENCRYPTED)
            && has_ids(&std::fs::read(site.file(".data")).unwrap()) != has_ids(pin.data());
        assert_eq!(outcome == CommitOutcome::WonRerunReaders, gained_ids);
    }
}

#[cfg(feature = "net")]
#[test]
fn a_server_gives_pinned_output_that_has_no_token_only_under_a_secret() {
    let sample = samples::all().into_iter().find(|sample| sample.name == "bytes").unwrap();
    let pin = Pin::load("tests/pinned/1.0".as_ref(), &sample).unwrap();
    let secret = ("spark.authenticate.secret", "hush");
    for access in [&[secret][..], &[]] {
        let server = Site::new(&[access, &[("spark.cutdeck.server.address", "0")]].concat());
        pin.unpack(&server);
        let list = moved(&pin.blocks, LOCATION, server.manager.server_url().unwrap());
        let (handle, list) = (Handle::from_bytes(&pin.handle), BlockList::from_bytes(&list));
        let reducer = Site::new(access);
        let reader =
            reducer.manager.open_block_reader(&handle.unwrap(), list.unwrap(), &Default::default());
        match access {
            [] => {
                assert!(samples::drain(reader.unwrap()).unwrap_err().to_string().contains(secret.0))
            }
            _ => assert_gives(reader.unwrap(), &sample),
        }
    }
}
