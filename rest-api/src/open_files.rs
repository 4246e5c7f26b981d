//! The process's limit on open files: raised, watched, and kept from silencing the listeners.

use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Linux's own ceiling by default. It stands in for a hard limit of "unlimited".
const MOST: u64 = 1 << 20;
/// Descriptors that only the listeners get, so that a process with no others left can still say so.
const RESERVE: u64 = 32;
/// A Kafka client that cannot start closes what it had opened, so a starved process is seldom at its very limit.
const MARGIN: u64 = 32;
const LOOK_EVERY: Duration = Duration::from_millis(500);
/// Spans the pauses between the clients' attempts.
const REPORTED_FOR: Duration = Duration::from_secs(15);

/// The soft limit with the reserve included, once it has been raised.
static CEILING: OnceLock<u64> = OnceLock::new();
static LAST_SHORT: Mutex<Option<Instant>> = Mutex::new(None);

/// Takes all that the hard limit allows, as the JVM does. A flow needs some dozens of files, and more with each broker.
pub fn raise_limit() {
    let Rlimit { current: Some(soft), maximum } = getrlimit(Resource::Nofile) else { return };
    let ceiling = maximum.unwrap_or(MOST).min(MOST).max(soft);
    if ceiling > 2 * RESERVE && set_soft_limit(ceiling - RESERVE) {
        CEILING.get_or_init(|| ceiling);
    }
}

fn set_soft_limit(files: u64) -> bool {
    setrlimit(Resource::Nofile, Rlimit { current: Some(files), ..getrlimit(Resource::Nofile) }).is_ok()
}

pub(crate) fn is_exhausted(error: &std::io::Error) -> bool {
    Errno::from_io_error(error) == Some(Errno::MFILE)
}

/// Runs `open` with the reserve in reach. The limit is on a descriptor's number, so once closed it is reserved again.
pub(crate) fn with_reserve<T>(open: impl FnOnce() -> T) -> T {
    static LIFTED: Mutex<()> = Mutex::new(());
    let Some(&ceiling) = CEILING.get() else { return open() };
    let _lifted = LIFTED.lock().unwrap_or_else(PoisonError::into_inner);
    set_soft_limit(ceiling);
    let opened = open();
    set_soft_limit(ceiling - RESERVE);
    opened
}

/// What to tell an operator, if the process has lately been out of files.
pub(crate) fn shortage() -> Option<String> {
    LAST_SHORT.lock().unwrap_or_else(PoisonError::into_inner).filter(|at| at.elapsed() < REPORTED_FOR)?;
    let limit = CEILING.get().copied().or(getrlimit(Resource::Nofile).current)?;
    Some(format!(
        "the process has reached its limit of {limit} open files, so connections to Kafka fail; raise the hard limit \
         (ulimit -Hn, LimitNOFILE), or share the flows among processes with --clusters"
    ))
}

/// Logs once for each spell.
pub(crate) fn note_shortage() {
    let before = LAST_SHORT.lock().unwrap_or_else(PoisonError::into_inner).replace(Instant::now());
    if let Some(message) = shortage().filter(|_| before.is_none_or(|at| at.elapsed() >= REPORTED_FOR)) {
        tracing::error!("{message}");
    }
}

/// Counts the open files for ever, since any part of the process may be the one that cannot open another.
pub(crate) async fn watch() {
    let Some(limit) = getrlimit(Resource::Nofile).current else { return };
    loop {
        let open = match std::fs::read_dir("/dev/fd") {
            Ok(entries) => entries.count() as u64,
            Err(error) if is_exhausted(&error) => limit,
            Err(error) => return tracing::debug!("cannot count the open files: {error}"),
        };
        if open + MARGIN >= limit {
            note_shortage();
        }
        // Counting costs by the file, and far from the limit there is no hurry.
        tokio::time::sleep(if open < limit / 2 { LOOK_EVERY * 10 } else { LOOK_EVERY }).await;
    }
}
