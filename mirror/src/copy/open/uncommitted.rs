//! Narrows the search for copies that were never committed, since the target may have gained any number of others'
//! records. A leader knows each producer's last write (KIP-664), until it forgets the producer.

use tain_kafka::admin::ProducerState;

use super::OpenedPartition;
use super::loop_check::Candidate;
use crate::copy::context::CopyContext;
use crate::state::map::{LastWrite, Provenance};

/// Calls off each comparison that could find nothing, and tells the others which batch is the last to find.
pub(super) async fn narrow(context: &CopyContext, candidates: &mut [Candidate]) {
    let mut comparing = Vec::from_iter(
        candidates.iter_mut().filter(|it| it.opened.compare_until.is_some() && it.opened.equal_offsets.is_none()),
    );
    if comparing.is_empty() {
        return;
    }
    let targets = Vec::from_iter(comparing.iter().map(|it| it.route.target_partition()));
    let described = context.target_reader.describe_producers(&targets).await;
    for (Candidate { opened, past, .. }, target) in comparing.iter_mut().zip(&targets) {
        let known = match &described[target] {
            Ok(producers) => producers.iter().find(|it| it.producer_id == opened.producer.id),
            Err(error) => {
                tracing::debug!("the last write to {target} is not known: {error}");
                None
            }
        };
        opened.progress.last_write =
            known.map(|&ProducerState { producer_id, producer_epoch, last_sequence, .. }| LastWrite {
                producer_id,
                producer_epoch,
                last_sequence,
            });
        if !may_find_copies(opened, past.provenance()) {
            (opened.progress.target_offset, opened.is_stored) = (opened.compare_until.take(), false);
        }
    }
}

/// The progress has the last write as the leader knows it.
fn may_find_copies(
    OpenedPartition { progress, bounds, loss, .. }: &OpenedPartition,
    stored: Option<Provenance>,
) -> bool {
    // After a truncation the comparison starts before the stored offset, among committed copies.
    let stored = stored.filter(|stored| stored.target_offset == progress.target_offset);
    let is_known_to_have_more =
        stored.and_then(|it| it.last_write).zip(progress.last_write).is_some_and(|(stored, known)| stored != known);
    // A deposed leader of the source may not have the originals of copies that the target's leader knows of.
    let may_have_originals = progress.position.offset < bounds.end || loss.is_some() || is_known_to_have_more;
    may_have_originals && !stored.is_some_and(|stored| covers_all_writes(&stored, progress.last_write))
}

/// The leader's word comes first, since a former owner's last commit may have landed late.
fn covers_all_writes(stored: &Provenance, last_write: Option<LastWrite>) -> bool {
    stored.last_write.zip(last_write).map_or(stored.settled, |(stored, known)| stored == known)
}

#[cfg(test)]
mod tests {
    use tain_kafka::batch::Producer;
    use tain_kafka::reader::{LogBounds, Position};

    use super::*;
    use crate::copy::progress::CopyProgress;

    #[test]
    fn writes_past_the_stored_one_are_looked_for_even_if_the_source_shows_no_originals() {
        let write = |last_sequence| Some(LastWrite { producer_id: 7, producer_epoch: 1, last_sequence });
        let looks = |last_write| {
            let (max_bytes, compare_until, is_stored, incidents, loss, echoes) = Default::default();
            let progress = CopyProgress { last_write, ..CopyProgress::at(Position::at(10)) };
            let (producer, bounds) = (Producer { id: 7, epoch: 2 }, LogBounds { start: 0, stable: 10, end: 10 });
            let opened = OpenedPartition {
                progress,
                producer,
                bounds,
                max_bytes,
                compare_until,
                is_stored,
                incidents,
                loss,
                echoes,
                equal_offsets: None,
            };
            may_find_copies(&opened, Some(Provenance { last_write: write(9), ..Provenance::default() }))
        };
        assert!(looks(write(11)));
        assert!(!looks(write(9)) && !looks(None));
    }

    #[test]
    fn a_position_covers_all_writes_if_the_leader_says_so_or_else_if_it_was_stored_at_a_clean_stop() {
        let write = |producer_epoch, last_sequence| Some(LastWrite { producer_id: 7, producer_epoch, last_sequence });
        let covers = |settled, last_write, known| {
            covers_all_writes(&Provenance { settled, last_write, ..Provenance::default() }, known)
        };
        assert!(covers(false, write(1, 9), write(1, 9)));
        assert!(!covers(true, write(1, 9), write(1, 10)) && !covers(true, write(1, 9), write(2, 9)));
        assert!(covers(true, write(1, 9), None) && covers(true, None, write(1, 9)));
        assert!(!covers(false, write(1, 9), None) && !covers(false, None, write(1, 9)));
    }
}
