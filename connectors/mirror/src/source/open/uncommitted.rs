//! Narrows the search for copies that were never committed, since the target may have gained any number of others'
//! records. A leader knows each producer's last write (KIP-664), until it forgets the producer.

use tain_kafka::admin::ProducerState;

use super::Opened;
use super::clearance::Candidate;
use crate::offset_map::{LastWrite, Provenance};
use crate::source::services::Services;

/// Calls off each comparison that could find nothing, and tells the others which batch is the last to find.
pub(super) async fn narrow(services: &Services, candidates: &mut [Candidate]) {
    let mut comparing = Vec::from_iter(candidates.iter_mut().filter(|it| it.opened.compare_until.is_some()));
    if comparing.is_empty() {
        return;
    }
    let targets = Vec::from_iter(comparing.iter().map(|it| it.route.target_partition()));
    let described = services.target_reader.describe_producers(&targets).await;
    for (Candidate { opened, past, .. }, target) in comparing.iter_mut().zip(&targets) {
        let known = match &described[target] {
            Ok(producers) => producers.iter().find(|it| it.producer_id == opened.producer.id),
            Err(error) => {
                tracing::debug!("the last write to {target} is not known: {error}");
                None
            }
        };
        opened.ledger.last_write =
            known.map(|&ProducerState { producer_id, producer_epoch, last_sequence, .. }| LastWrite {
                producer_id,
                producer_epoch,
                last_sequence,
            });
        if !may_find_copies(opened, past.provenance()) {
            (opened.ledger.target_offset, opened.is_stored) = (opened.compare_until.take(), false);
        }
    }
}

/// The ledger has the last write as the leader knows it.
fn may_find_copies(Opened { ledger, bounds, loss, .. }: &Opened, stored: Option<Provenance>) -> bool {
    let has_originals = ledger.position.offset < bounds.end || loss.is_some();
    // After a truncation the comparison starts before the stored offset, among committed copies.
    let stored = stored.filter(|stored| stored.target_offset == ledger.target_offset);
    has_originals && !stored.is_some_and(|stored| covers_all_writes(&stored, ledger.last_write))
}

/// The leader's word comes first, since a former owner's last commit may have landed late.
fn covers_all_writes(stored: &Provenance, last_write: Option<LastWrite>) -> bool {
    stored.last_write.zip(last_write).map_or(stored.settled, |(stored, known)| stored == known)
}

#[cfg(test)]
mod tests {
    use super::*;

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
