//! Holds each group's offsets on the target against those that it has committed on the source.

use tain_rig::{Flow, retry};

use crate::groups::Seat;
use crate::history::{Checkpoint, History, checkpoints};
use crate::journal::clock;
use crate::translations::Judged;

/// Waits for every group to have its own offsets on the target. Describes those that never do.
pub fn await_synced(flow: &Flow) -> Vec<String> {
    let at_home = History::read(flow.source);
    let outcome = retry(|| {
        let away = History::read(flow.target);
        let wrong = Vec::from_iter(at_home.0.keys().filter_map(|seat| {
            let (commit, synced) = (at_home.latest(seat)?, away.latest(seat));
            let place = synced.map_or("is not synced".to_owned(), |offset| format!("is synced to {offset}"));
            (synced != Some(commit)).then(|| format!("{} has committed {commit}, and {place}", describe(seat)))
        }));
        if wrong.is_empty() { Ok(()) } else { Err(wrong) }
    });
    outcome.err().unwrap_or_default()
}

/// A checkpoint or a synced commit may lag, as the copy does, but none that was ever written may be ahead.
pub fn judge_history(flow: &Flow) -> Judged {
    let (at_home, away, mut judged) = (History::read(flow.source), History::read(flow.target), Judged::default());
    for Checkpoint { seat, time, commit, written } in checkpoints(flow) {
        let case = || format!("at {}, {} had the checkpoint {written} for {commit}", clock(time), describe(&seat));
        judged.faults.extend((written > commit).then(case));
        judged.checkpoints += 1;
    }
    for (seat, stored) in away.0.iter().flat_map(|(seat, all)| all.iter().map(move |stored| (seat, stored))) {
        let (time, offset, own) = (clock(stored.time), stored.offset, at_home.highest_by(seat, stored.time));
        let case = || format!("at {time}, {} was synced to {offset}, past its own {own:?}", describe(seat));
        judged.faults.extend((Some(offset) > own).then(case));
        judged.synced += 1;
    }
    judged
}

fn describe((group, topic, partition): &Seat) -> String {
    format!("{group} on {}-{partition}", topic.name())
}
