//! Deleting the topics of tests that have ended, since every listing of a shared broker's topics would pay for them.

use std::sync::{Arc, Mutex, Weak};
use std::thread;

use crate::{Cluster, keeps_files};

/// How many marks of ended tests make a sweep worth its listing.
const BATCH: usize = 40;

/// Each mark, and whether its test still runs.
static MARKS: Mutex<Vec<(String, Weak<()>)>> = Mutex::new(Vec::new());

thread_local!(static RUNNING: Arc<()> = Arc::default());

/// Lets `sweep` delete the topics whose names hold `mark`, once the calling test has ended.
pub(crate) fn claim(mark: &str) {
    // A test's own thread is named after it. One that it spawned may end long before it does.
    if thread::current().name().is_some() && !keeps_files() {
        MARKS.lock().unwrap().push((mark.to_owned(), RUNNING.with(Arc::downgrade)));
    }
}

pub(crate) fn sweep(clusters: &[&Cluster]) {
    let Some(marks) = take_ended() else { return };
    for cluster in clusters {
        let topics = cluster.topics();
        let left = topics.iter().map(String::as_str).filter(|topic| marks.iter().any(|mark| topic.contains(mark)));
        cluster.delete_topics(&left.collect::<Vec<_>>());
    }
}

fn take_ended() -> Option<Vec<String>> {
    let has_ended = |(_, test): &(String, Weak<()>)| test.strong_count() == 0;
    let mut marks = MARKS.lock().unwrap();
    let is_due = marks.iter().filter(|mark| has_ended(mark)).count() >= BATCH;
    is_due.then(|| marks.extract_if(.., |mark| has_ended(mark)).map(|(mark, _)| mark).collect())
}
