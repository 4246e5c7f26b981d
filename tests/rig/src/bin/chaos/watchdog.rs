//! Ends a run that hangs. Some of librdkafka's calls, such as a commit, take no deadline.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};
use std::{process, thread};

use tain_rig::DEADLINE;

use crate::stage::Stage;

/// Room for several waits that each run out, so that those report first.
const OVERTIME: Duration = DEADLINE.saturating_mul(4);

/// Does `work`, and fails the run in its `name` if it goes on for long after it is `due`.
pub fn watch<T>(stage: &Stage, name: &str, due: Instant, work: impl FnOnce() -> T) -> T {
    let (running, ended) = channel::<()>();
    thread::scope(|scope| {
        scope.spawn(move || {
            let limit = (due + OVERTIME).saturating_duration_since(Instant::now());
            if ended.recv_timeout(limit) == Err(RecvTimeoutError::Timeout) {
                stage.journal.note(format_args!("the rig hangs in {name}, so there is no verdict"));
                stage.keep_logs();
                stage.journal.close();
                // The kernel kills the brokers and workers.
                process::exit(1);
            }
        });
        // It is dropped in a panic too.
        let _running = running;
        work()
    })
}
