//! Which ledgers have to be committed, and what waits until they are.

use std::time::Instant;

use tain_kafka::TopicPartition;

use super::lane::{Lane, Phase, Storage};
use super::{Blockage, Command, Copier};
use crate::source::commit::Entry;

impl Copier {
    /// Has a closed lane's ledger committed, and lets a lane that is leaving go once it is.
    pub(super) fn tidy(&mut self, partition: &TopicPartition) {
        let Some(lane) = self.lanes.get_mut(partition) else { return };
        if let Some(claim) = lane.ledger.as_mut().and_then(|ledger| ledger.claim.as_mut())
            && lane.leaving
            && !claim.released
        {
            (claim.released, lane.storage.changed) = (true, true);
        }
        // Others may write any amount during a long rest, and the next opening need not look through it.
        let rests = (lane.leaving || lane.marked || self.paused) && self.transactions.is_none();
        if let Some(ledger) = lane.ledger.as_mut().filter(|it| rests && !it.settled && lane.writes.are_settled()) {
            (ledger.settled, lane.storage.changed) = (true, true);
        }
        if lane.storage.changed {
            self.committing.want();
        } else if lane.leaving && lane.is_stored() {
            self.lanes.remove(partition);
            self.syncs.iter_mut().for_each(|syncs| syncs.forget(partition));
        }
    }

    pub(super) fn commit_if_due(&mut self, now: Instant) {
        if !self.committing.begin(now, Some(self.settings.commit_interval)) {
            return;
        }
        self.block_unsound_ledgers(now);
        let entries = self.changed_ledgers();
        if entries.is_empty() {
            self.committing.end(Ok(()), now);
        } else {
            self.commands.push(Command::Commit(entries));
        }
    }

    pub(super) fn changed_ledgers(&mut self) -> Vec<Entry> {
        let mut entries = Vec::new();
        for partition in self.partitions_where(|_, lane| lane.storage.changed) {
            let Some(Lane { route, ledger: Some(ledger), storage, .. }) = self.lanes.get_mut(&partition) else {
                continue;
            };
            *storage = Storage { changed: false, committing: true };
            entries.push(Entry { route: route.clone(), ledger: ledger.clone() });
            self.syncs.iter_mut().for_each(|syncs| syncs.settle(&partition));
        }
        entries
    }

    pub(super) fn on_committed(&mut self, outcome: Result<(), Blockage>, now: Instant) {
        let failed = outcome.is_err();
        self.on_transaction_ended(outcome.as_ref().err());
        self.committing.end(outcome, now);
        self.syncs.iter_mut().filter(|_| !failed).for_each(|syncs| syncs.commit());
        for partition in self.partitions_where(|_, lane| lane.storage.committing) {
            let Some(lane) = self.lanes.get_mut(&partition) else { continue };
            lane.storage =
                Storage { changed: lane.storage.changed || (failed && lane.ledger.is_some()), committing: false };
            match lane.phase {
                Phase::Starting(_) if lane.is_stored() => self.begin_copying(&partition),
                Phase::Closed { .. } => {
                    self.next_opening = Some(now);
                    self.tidy(&partition);
                }
                _ => {}
            }
        }
    }
}
