//! Finds that the target has lost copies which the map still shows, as when it did so while no task ran.
//!
//! Others may have written past those offsets since, so the log's end does not tell. A batch of theirs on a mapped
//! offset does, and the log was cut no later than where that batch's leader epoch begins.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures::{StreamExt, stream};
use tain_kafka::admin::Outcomes;
use tain_kafka::batch::{Batches, Header, Producer};
use tain_kafka::settings::Isolation;
use tain_kafka::{Error, LogReader, Metadata, TopicId, TopicPartition};

use super::Groups;
use super::epochs::epoch_of;
use crate::offset_map::{Route, Runs};
use crate::origins::Authors;
use crate::topic_ids::differ;

const READS_AT_ONCE: usize = 16;

/// The topic and leader epoch in which each route's copies were last found whole. Only an election can take any.
/// By map topic too, since a process shares it between its flows.
pub(crate) type FoundWhole = Arc<Mutex<BTreeMap<(String, Route), (Option<TopicId>, i32)>>>;

impl Groups {
    /// For each of the routes whose target has lost mapped copies, the offset from which it has.
    pub(crate) async fn lost_copies(
        &self,
        routes: impl IntoIterator<Item = Route>,
        listing: &Metadata,
    ) -> Outcomes<Route, i64> {
        let found_whole = || self.found_whole.lock().unwrap_or_else(PoisonError::into_inner);
        let key = |route: &Route| (self.map.name().to_owned(), route.clone());
        let doubted = |route: Route| {
            let epoch = epoch_of(listing, &route.target_partition()).filter(|epoch| *epoch > 0)?;
            let (log, state) = ((listing.topic_id(&route.target), epoch), self.map.state());
            let map = state.map(&route).filter(|map| !differ(map.target_id, log.0))?;
            (found_whole().get(&key(&route)) != Some(&log)).then(|| (route, log, map.runs.clone()))
        };
        let doubted = Vec::from_iter(routes.into_iter().filter_map(doubted));
        let targets = Vec::from_iter(doubted.iter().map(|(route, ..)| route.target_partition()));
        let ranges = self.target.log_ranges(&targets).await;
        let looks = doubted.into_iter().map(|(route, log, runs)| {
            let (mut authors, state) = (Authors::default(), self.map.state());
            authors.learn(state.origins(), &route.target_partition(), log.0);
            let owner = state.claim(&route).map(|claim| claim.producer_id);
            let is_ours = move |producer: Producer| Some(producer.id) == owner || authors.origin(producer).is_some();
            let offsets = ranges[&route.target_partition()].clone();
            async move {
                let cut = async { self.find_cut(route.target_partition(), offsets?, &runs, is_ours).await }.await;
                (cut, route, log)
            }
        });
        let looked: Vec<_> = stream::iter(Vec::from_iter(looks)).buffer_unordered(READS_AT_ONCE).collect().await;
        let mut cuts = BTreeMap::new();
        for (cut, route, log) in looked {
            match cut {
                Ok(Some(cut)) => _ = cuts.insert(route, Ok(cut)),
                Err(error) if !error.code().is_some_and(|code| code.is_authorization()) => {
                    _ = cuts.insert(route, Err(error))
                }
                // Most elections lose nothing, so without the right to look, the log's end has to do.
                Ok(None) | Err(_) => _ = found_whole().insert(key(&route), log),
            }
        }
        cuts
    }

    async fn find_cut(
        &self,
        target: TopicPartition,
        log: Range<i64>,
        runs: &Runs,
        is_ours: impl Fn(Producer) -> bool,
    ) -> Result<Option<i64>, Error> {
        let mut cut = None;
        while let Some(copy) = runs.last_copy_before(cut.unwrap_or(log.end)).filter(|copy| *copy >= log.start) {
            // Where compaction has been, a later batch comes, which says nothing.
            let is_foreign = |it: &Header| it.base_offset <= copy && !is_ours(it.producer);
            let Some(header) = self.batch_at(&target, copy).await?.filter(is_foreign) else { break };
            let mut ends = self.target.epoch_ends(&[(target.clone(), (header.leader_epoch - 1).max(0))].into()).await;
            let began = ends.remove(&target).transpose()?.flatten().map(|end| end.offset);
            match began.filter(|began| *began <= copy) {
                Some(began) => cut = Some(began),
                None => break,
            }
        }
        Ok(cut)
    }

    async fn batch_at(&self, target: &TopicPartition, offset: i64) -> Result<Option<Header>, Error> {
        let mut reader = LogReader::new(self.target.clone(), target.clone(), offset, Isolation::ReadUncommitted);
        let reply = reader.next_batches(Duration::ZERO).await?;
        let first = Batches::new(&reply.batches).next().transpose();
        Ok(first.map_err(|error| self.target.damaged(target, offset, &error))?.map(|batch| batch.header))
    }
}
