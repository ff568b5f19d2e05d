//! A host that is built with `panic = "abort"` cancels a sort, and fails one from its comparator.

use std::cmp::Ordering;
use std::sync::{Arc, OnceLock};

use cutdeck::*;

/// Cancels the task that it is given, or else fails.
#[derive(Default)]
struct Stopper(OnceLock<Canceller>);

impl Comparator for Stopper {
    fn compare(&self, left: &[u8], right: &[u8]) -> Result<Ordering> {
        self.0.get().ok_or_else(|| Error::new(ErrorKind::CallbackFailed, "no order"))?.cancel();
        Ok(left.cmp(right))
    }
}

fn main() -> Result<()> {
    let manager = Manager::new(&Options::new())?;
    let layout = Layout::Bytes { key: Width::Fixed(1), value: Width::Fixed(0) };
    let mut dependency = Dependency::new(1, layout);
    dependency.ordering = Some(KeyOrdering::Host);
    let keys = Column::Fixed { data: b"cut the deck", width: 1 };
    let batch = Batch { count: 12, keys, values: Column::ABSENT };
    for due in [ErrorKind::Cancelled, ErrorKind::CallbackFailed] {
        let (stopper, mut options) = (Arc::new(Stopper::default()), TaskOptions::default());
        options.callbacks.comparator = Some(stopper.clone());
        let mut sorter = manager.open_sorter(&dependency, None, &options)?;
        if due == ErrorKind::Cancelled {
            stopper.0.get_or_init(|| sorter.canceller());
        }
        sorter.write(batch)?;
        assert_eq!(sorter.finish().map_err(|error| error.kind()), Err(due));
        assert_eq!(manager.memory_reserved(), 0);
    }
    println!("ok a host that aborts on panic");
    Ok(())
}
