//! The listener's own threads. Peers renew their leases through it, so it must answer however busy
//! the data path is.

use std::io;

use tokio::runtime::{Builder, Handle};

/// One to spare, so that a costly REST call does not hold up a heartbeat.
const THREADS: usize = 2;

/// A runtime that lasts as long as the process. A listener must be both bound and served in it.
pub fn start_threads() -> io::Result<Handle> {
    let runtime = Builder::new_multi_thread().worker_threads(THREADS).thread_name("listener").enable_all().build()?;
    Ok(Box::leak(Box::new(runtime)).handle().clone())
}
