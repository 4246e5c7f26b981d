//! Works out which records one cluster has and the other lacks.

use std::collections::BTreeMap;

use tain_kafka::{ErrorCode, TopicPartition};

use super::pairs::PartitionPair;
use super::report::Gap;
use crate::flow::differ;
use crate::state::map::{MapState, Run};

impl PartitionPair {
    /// Where the map ends, unless it is of other topics than today's.
    pub fn last_run(&self) -> Option<Run> {
        let map = self.map.as_ref()?;
        let logs = [(&self.source_log, map.source_id), (&self.target_log, map.target_id)];
        let is_current = logs.into_iter().all(|(log, id)| log.iter().all(|log| log.is_of(id)));
        map.runs.last().filter(|_| is_current && !self.has_no_target())
    }

    /// The source has lost its records from `offset` on, so nothing on the target is a copy of what it has there now.
    pub fn cut_source(&mut self, offset: i64) {
        self.map.iter_mut().for_each(|map| map.runs.cut_source(offset));
        self.is_final = true;
    }

    /// Where the source was last seen to part from the map.
    pub fn stored_cut(&self, state: &MapState) -> Option<i64> {
        let (map, stored) = (self.map.as_ref()?, state.observations().topics().get(&self.source.topic)?);
        let cut = stored.cuts.get(&self.source.partition)?;
        (map.source_epoch == Some(cut.epoch) && !differ(map.source_id, stored.topic_id)).then_some(cut.offset)
    }

    /// Where the source's log starts, or did when it was last seen.
    pub fn source_start(&self, state: &MapState) -> Option<i64> {
        self.source_log.as_ref().map(|log| log.start).ok().or_else(|| {
            let (map, stored) = (self.map.as_ref()?, state.observations().topics().get(&self.source.topic)?);
            let start = stored.starts.get(usize::try_from(self.source.partition).ok()?)?;
            (!differ(map.source_id, stored.topic_id)).then_some(*start)
        })
    }

    pub fn has_no_target(&self) -> bool {
        self.target_log.as_ref().is_err_and(|error| error.code() == Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION))
    }

    /// What is known not to have reached the target. Of a dead source we know only how far it had `reached`.
    pub fn not_arrived(&self, reached: Option<i64>) -> Option<Gap> {
        let (start, end) = self.source_log.as_ref().map_or((0, reached), |log| (log.start, Some(log.end)));
        let last = self.last_run().unwrap_or(Run { source: start, ..Run::default() });
        // Until the map is final, what the target holds beyond it may be copies.
        let beyond = self.target_log.as_ref().map_or(0, |log| {
            let mapped = self.map.as_ref().filter(|map| log.is_of(map.target_id)).and_then(|map| map.runs.last());
            (log.end - mapped.map_or(0, |last| last.target_end())).max(0)
        });
        Gap::new(&self.source, last.source_end() + if self.is_final { 0 } else { beyond }, end?)
    }

    /// What the source holds beyond the map. `diverged` is where its log has lost what was copied.
    pub fn stranded(&self, diverged: Option<i64>) -> Option<Gap> {
        let log = self.source_log.as_ref().ok()?;
        let from = diverged.or(self.last_run().map(|last| last.source_end())).unwrap_or(log.start);
        Gap::new(&self.source, from.max(log.start), log.end)
    }
}

/// How far each source partition is known to have reached, by its stored end and by what groups have read.
pub fn known_ends(state: &MapState) -> BTreeMap<TopicPartition, i64> {
    let mut ends = furthest_commits(state);
    for (topic, stored) in state.observations().topics() {
        for (partition, &end) in (0..).map(|number| TopicPartition::new(topic.clone(), number)).zip(&stored.ends) {
            if state.maps_from(&partition).all(|(_, map)| !differ(map.source_id, stored.topic_id)) {
                let known = ends.entry(partition).or_default();
                *known = end.max(*known);
            }
        }
    }
    ends
}

/// The highest stored commit on each source partition.
fn furthest_commits(state: &MapState) -> BTreeMap<TopicPartition, i64> {
    let mut furthest = BTreeMap::new();
    for (topic, commits) in state.groups().commits().values().flatten() {
        for (&partition, commit) in &commits.partitions {
            let offset = furthest.entry(TopicPartition::new(topic.clone(), partition)).or_default();
            *offset = commit.intact_to().max(*offset);
        }
    }
    furthest
}

#[cfg(test)]
pub(crate) mod tests {
    use tain_kafka::Error;

    use super::*;
    use crate::operations::admin::PartitionLog;
    use crate::state::map::PartitionMap;

    /// Source offsets 0 to 99 are at 10 to 109 on the target.
    pub fn pair(source_end: i64, target_end: i64) -> PartitionPair {
        let id = Some(uuid::Uuid::from_u128(1));
        let mut map = PartitionMap { source_id: id, target_id: id, ..PartitionMap::default() };
        map.runs.copy(Run { scanned_from: 0, source: 0, target: 10, len: 100 });
        let (source, target) = (TopicPartition::new("t", 0), TopicPartition::new("A.t", 0));
        let [source_log, target_log] = [source_end, target_end].map(|end| Ok(PartitionLog { id, start: 0, end }));
        PartitionPair { source, target, source_log, target_log, map: Some(map), is_final: true }
    }

    fn range(gap: Option<Gap>) -> Option<(i64, i64)> {
        gap.map(|gap| (gap.from, gap.to))
    }

    #[test]
    fn only_what_cannot_be_on_the_target_counts_as_not_arrived() {
        assert_eq!(range(pair(100, 110).not_arrived(None)), None);
        assert_eq!(range(pair(130, 120).not_arrived(None)), Some((100, 130)));
        assert_eq!(range(PartitionPair { is_final: false, ..pair(130, 120) }.not_arrived(None)), Some((110, 130)));
        let source_log = Err(Error::Unreachable { place: "A".into(), cause: "dead".into() });
        let dead = PartitionPair { source_log, ..pair(0, 110) };
        assert_eq!([range(dead.not_arrived(None)), range(dead.not_arrived(Some(104)))], [None, Some((100, 104))]);
    }

    #[test]
    fn copies_of_an_earlier_topic_or_in_a_deleted_one_have_not_arrived() {
        let source_log = Ok(PartitionLog { id: Some(uuid::Uuid::from_u128(2)), start: 0, end: 40 });
        let recreated = PartitionPair { source_log, is_final: false, ..pair(0, 115) };
        assert_eq!(range(recreated.not_arrived(None)), Some((5, 40)));
        let code = ErrorCode::UNKNOWN_TOPIC_OR_PARTITION;
        let target_log = Err(Error::Refused { place: "B".into(), action: "describe A.t".into(), code, detail: None });
        assert_eq!(range(PartitionPair { target_log, ..pair(100, 0) }.not_arrived(None)), Some((0, 100)));
    }

    #[test]
    fn records_are_stranded_past_the_map_or_where_the_logs_part() {
        let pair = pair(130, 115);
        assert_eq!([range(pair.stranded(None)), range(pair.stranded(Some(90)))], [Some((100, 130)), Some((90, 130))]);
    }
}
