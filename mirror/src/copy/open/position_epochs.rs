//! Gives a leader epoch to each position that has none: after a seek, a truncation, `auto.offset.reset` or Java.
//!
//! Without one, a source that is cut below the position and grows past it again looks unchanged, and its new records
//! are never copied. An idle partition would stay open to that for ever, since only a fetched batch brings an epoch.

use std::collections::BTreeMap;

use tain_kafka::reader::Position;
use tain_kafka::{Client, Metadata};

use super::OpenedPartition;
use super::loop_check::Candidate;
use crate::state::map::Route;

/// A binary search for the earliest epoch that ends at or past a position.
#[derive(Debug)]
pub struct EpochSearch {
    offset: i64,
    /// Every earlier epoch ends before the offset.
    low: i32,
    /// The answer so far. No later epoch than the leader's is considered, so an election meanwhile is seen later.
    high: i32,
}

impl EpochSearch {
    /// `None` if the position has its epoch, or no record before it.
    pub fn for_position(opened: &OpenedPartition, leader_epoch: i32) -> Option<Self> {
        let Position { offset, epoch } = opened.progress.position;
        (epoch < 0 && leader_epoch >= 0 && offset > opened.bounds.start).then_some(Self {
            offset,
            low: 0,
            high: leader_epoch,
        })
    }

    /// The epoch whose end is wanted next.
    pub fn question(&self) -> Option<i32> {
        (self.low < self.high).then(|| self.low.midpoint(self.high))
    }

    pub fn answer(&mut self, asked: i32, end: Position) {
        match end.offset >= self.offset {
            true => self.high = end.epoch.min(asked),
            false => self.low = asked + 1,
        }
    }

    pub fn finish(self, opened: &mut OpenedPartition) {
        opened.progress.move_to(Position { offset: self.offset, epoch: self.high });
        opened.is_stored = false;
    }
}

/// A partition whose leader does not answer opens without an epoch, and gets one with its next batch.
pub(super) async fn find(source: &Client, metadata: &Metadata, candidates: &mut [Candidate]) {
    search(source, metadata, candidates.iter_mut().map(|it| (&it.route, &mut it.opened)).collect()).await;
}

pub async fn find_epoch(source: &Client, metadata: &Metadata, route: &Route, opened: &mut OpenedPartition) {
    search(source, metadata, vec![(route, opened)]).await;
}

async fn search(source: &Client, metadata: &Metadata, partitions: Vec<(&Route, &mut OpenedPartition)>) {
    let mut searches = BTreeMap::new();
    for (route, opened) in &partitions {
        let leader_epoch = metadata.partition(&route.source).map_or(-1, |it| it.leader_epoch);
        searches.extend(EpochSearch::for_position(opened, leader_epoch).map(|search| (route.source.clone(), search)));
    }
    loop {
        let questions = searches.iter().filter_map(|(partition, it)| Some((partition.clone(), it.question()?)));
        let questions = BTreeMap::from_iter(questions);
        if questions.is_empty() {
            break;
        }
        let mut ends = source.epoch_ends(&questions).await;
        for (partition, asked) in questions {
            match ends.remove(&partition).transpose().map(Option::flatten) {
                Ok(Some(end)) => _ = searches.entry(partition).and_modify(|search| search.answer(asked, end)),
                unanswered => {
                    tracing::debug!("partition {partition}: the end of epoch {asked} is not known: {unanswered:?}");
                    searches.remove(&partition);
                }
            }
        }
    }
    for (route, opened) in partitions {
        searches.remove(&route.source).into_iter().for_each(|search| search.finish(opened));
    }
}
