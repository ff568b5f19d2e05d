//! Failing disks, refused memory and killed processes. A fault strikes anywhere in the process, so these
//! tests are a program of their own, and take turns. Set `TMPDIR` to run them on another file system.
#![cfg(all(feature = "fault-injection", feature = "arrow", feature = "net"))]

mod child;
mod cuts;
mod job;
mod kills;
mod leases;
mod limits;
#[path = "../net/support.rs"]
mod net;
mod push;
mod steps;
#[path = "../api/support.rs"]
#[expect(dead_code, reason = "another test program uses the rest")]
mod support;
mod sweeps;
mod turn;
