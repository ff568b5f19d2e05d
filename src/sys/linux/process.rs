//! What `/proc` tells of threads and of this process.

use std::os::unix::fs::MetadataExt;
use std::{fs, io};

use crate::sys::ProcessFigure;

/// Bytes that differ for each boot of each machine.
pub(crate) fn boot_id() -> io::Result<Vec<u8>> {
    fs::read("/proc/sys/kernel/random/boot_id")
}

/// Identifies this boot and this mount of `/proc`. A thread id names one thread for all processes that get the
/// same number.
pub(crate) fn thread_id_scope() -> io::Result<u64> {
    Ok(twox_hash::XxHash64::oneshot(fs::metadata("/proc")?.dev(), &boot_id()?))
}

/// The id and start time of the thread with this id, or else of the calling one.
pub(crate) fn thread_start(id: Option<u64>) -> io::Result<Option<(u64, u64)>> {
    let stat =
        fs::read(id.map_or("/proc/thread-self/stat".into(), |id| format!("/proc/{id}/stat")))?;
    // They are the first and the 22nd field. The second is a name in brackets, which may hold anything.
    let stat = String::from_utf8_lossy(&stat);
    let thread = stat.split(' ').next().and_then(|id| id.parse().ok());
    let started = stat.rsplit(')').next().and_then(|rest| rest.split(' ').nth(20)?.parse().ok());
    Ok(thread.zip(started))
}

/// `None` if the system does not tell.
pub(crate) fn process_figure(figure: ProcessFigure) -> Option<i64> {
    let (label, unit) = match figure {
        ProcessFigure::Resident => ("VmRSS:", 1024),
        ProcessFigure::PeakResident => ("VmHWM:", 1024),
        ProcessFigure::Virtual => ("VmSize:", 1024),
        ProcessFigure::Threads => ("Threads:", 1),
        // The listing includes the descriptor that reads it.
        ProcessFigure::OpenDescriptors => {
            return Some(fs::read_dir("/proc/self/fd").ok()?.count() as i64 - 1);
        }
    };
    let status = fs::read("/proc/self/status").ok()?;
    let status = String::from_utf8_lossy(&status);
    let line = status.lines().find_map(|line| line.strip_prefix(label))?;
    Some(line.split_whitespace().next()?.parse::<i64>().ok()? * unit)
}
