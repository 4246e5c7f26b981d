//! Finds where a leader epoch ends by a binary search of the log, for a broker that will not say (before Kafka 2.3).

use std::collections::BTreeMap;
use std::ops::Range;

use futures::{StreamExt, stream};

use super::offsets::{list, list_log_ends};
use super::{OffsetAt, Outcomes};
use crate::batch::{Batches, Header};
use crate::reader::{Fetch, PartitionFetch, Position};
use crate::settings::Isolation;
use crate::{Connection, ErrorCode, Result, TopicPartition};

/// Each holds one batch.
const SEARCHES_AT_ONCE: usize = 8;

/// A search for the first batch of a later epoch than `epoch`.
#[derive(Debug)]
struct EpochSearch {
    epoch: i32,
    /// The offsets at which it may yet begin.
    open: Range<i64>,
    /// The latest epoch met that is no later than the one asked for.
    last: Option<i32>,
    later_from: Option<i64>,
    is_begun: bool,
}

impl EpochSearch {
    fn new(epoch: i32, log: Range<i64>) -> Self {
        Self { epoch, open: log, last: None, later_from: None, is_begun: false }
    }

    /// The log's last batch comes first, since with no election that one settles it.
    fn question(&self) -> Option<i64> {
        let Range { start, end } = self.open;
        (start < end).then(|| if self.is_begun { start.midpoint(end) } else { end - 1 })
    }

    /// `batch` is the first that ends after the offset that was `asked`.
    fn answer(&mut self, asked: i64, batch: Option<&Header>) {
        self.is_begun = true;
        match batch {
            Some(it) if it.leader_epoch <= self.epoch => {
                (self.open.start, self.last) = (it.end_offset().max(asked + 1), Some(it.leader_epoch));
            }
            Some(it) => (self.open.end, self.later_from) = (it.base_offset.min(asked), Some(it.base_offset)),
            None => self.open.end = asked,
        }
    }

    /// As a newer broker would answer.
    fn end(&self, log_end: i64) -> Position {
        Position { offset: self.later_from.unwrap_or(log_end), epoch: self.last.unwrap_or(self.epoch) }
    }
}

pub(super) async fn find_ends(
    leader: Connection,
    partitions: Vec<TopicPartition>,
    epochs: &BTreeMap<TopicPartition, i32>,
) -> Result<Outcomes<TopicPartition, Option<Position>>> {
    let listed = |at| list(leader.clone(), partitions.clone(), at, Isolation::ReadUncommitted);
    let (starts, mut watermarks, mut ends) = tokio::try_join!(
        listed(OffsetAt::Earliest),
        listed(OffsetAt::Latest),
        list_log_ends(leader.clone(), partitions.clone())
    )?;
    let searches = starts.into_iter().filter_map(|(partition, start)| {
        let (watermark, end, epoch) =
            (watermarks.remove(&partition)?, ends.remove(&partition)?, *epochs.get(&partition)?);
        let leader = leader.clone();
        Some(async move {
            let found = async {
                let mut search = EpochSearch::new(epoch, start?.offset..watermark?.offset);
                while let Some(offset) = search.question() {
                    search.answer(offset, batch_at(&leader, &partition, offset).await?.as_ref());
                }
                Ok(Some(search.end(end?.offset)))
            };
            let found = found.await;
            (partition, found)
        })
    });
    Ok(stream::iter(Vec::from_iter(searches)).buffer_unordered(SEARCHES_AT_ONCE).collect().await)
}

async fn batch_at(leader: &Connection, partition: &TopicPartition, offset: i64) -> Result<Option<Header>> {
    // A broker sends the first batch whole, whatever the limit.
    let (position, max_bytes) = (Position::at(offset), 1);
    let wanted = PartitionFetch { partition: partition.clone(), topic_id: None, position, leader_epoch: -1, max_bytes };
    let fetch = Fetch { partitions: vec![wanted], ..Fetch::new(-1, Isolation::ReadUncommitted, max_bytes) };
    let reply = fetch.send(leader, leader.request_timeout(), None).await?.partitions.pop();
    let code = match reply {
        Some(reply) if reply.error.is_none() => {
            return Ok(Batches::new(&reply.batches).next().and_then(Result::ok).map(|batch| batch.header));
        }
        // A throttled reply is empty, and retention may have overtaken the search. Both are worth another try.
        reply => reply.and_then(|it| it.error).filter(|code| *code != ErrorCode::OFFSET_OUT_OF_RANGE),
    };
    Err(leader.refusal(format!("read {partition} for its leader epochs"), code.unwrap_or(ErrorCode::REQUEST_TIMED_OUT)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::batch::{BatchBuilder, Codec, Producer};

    proptest! {
        #![proptest_config(crate::seeded())]

        /// Each batch has a gap before it, a length, and a step in its epoch.
        #[test]
        fn the_search_finds_what_a_scan_does(
            shape in prop::collection::vec((0..3i64, 0..4i32, prop_oneof![4 => Just(0), 1 => 1..3i32]), 0..40),
            asked in 0..8i32,
        ) {
            let mut builder = BatchBuilder::default();
            builder.push_fields(0, None, None, std::iter::empty());
            let blank = builder.build(Codec::None, None).unwrap().header(Producer::ANONYMOUS, -1);
            let (mut log, mut end, mut leader_epoch) = (Vec::new(), 0, 0);
            for (gap, last_offset_delta, step) in shape {
                leader_epoch += step;
                log.push(Header { base_offset: end + gap, last_offset_delta, leader_epoch, ..blank });
                end += gap + i64::from(last_offset_delta) + 1;
            }
            let (mut search, mut fetches) = (EpochSearch::new(asked, 0..end), 0);
            while let Some(offset) = search.question() {
                search.answer(offset, log.iter().find(|it| it.end_offset() > offset));
                fetches += 1;
            }
            let offset = log.iter().find(|it| it.leader_epoch > asked).map_or(end, |it| it.base_offset);
            let epoch = log.iter().map(|it| it.leader_epoch).rfind(|epoch| *epoch <= asked).unwrap_or(asked);
            prop_assert_eq!(search.end(end), Position { offset, epoch });
            let most = if leader_epoch <= asked { 1 } else { 10 };
            prop_assert!(fetches <= most);
        }
    }
}
