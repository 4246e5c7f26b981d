//! What the map topic says of a route under `tain.offsets=same`.

use serde::{Deserialize, Serialize};
use tain_kafka::TopicId;
use tain_kafka::batch::Fields;

use super::contents::{MapState, PartitionMap};
use super::records::Route;
use crate::flow::differ;

/// The header on each tombstone that only fills an offset. It has no value.
pub const FILLER_HEADER: &str = "tain.filler";

/// A transform may have given it other headers too.
pub fn is_filler_tombstone(fields: &Fields<'_>) -> bool {
    fields.value.is_none() && fields.headers.iter().any(|(name, _)| *name == FILLER_HEADER.as_bytes())
}

/// In the map of a route that keeps its offsets. Its runs span the filler too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeptOffsets {
    /// The offset of the newest filler tombstone. Once the cleaner has taken that one, it has taken all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_tombstone: Option<i64>,
    /// All below it is padding, and has been deleted. A broker that crashes within a minute may bring it back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub padded_to: Option<i64>,
}

/// How the latest failback left the two logs of a route that kept its offsets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EqualAtFailback {
    pub source_id: Option<TopicId>,
    pub target_id: Option<TopicId>,
    /// Below it, both logs have the same record at each offset, whoever wrote it.
    pub until: i64,
    /// Otherwise the logs differ from there on, and the mirror goes on with translated offsets.
    pub goes_on: bool,
}

impl PartitionMap {
    /// The first target offset, from `from` on, of a copy whose original has another.
    pub fn first_shifted(&self, from: i64) -> Option<i64> {
        let mut shifted = self.each_run().filter(|run| run.len > 0 && run.source != run.target);
        shifted.find(|run| run.target_end() > from).map(|run| run.target.max(from))
    }

    /// The lowest offset, in either log, of a record whose copy has another.
    pub fn lowest_shifted(&self) -> Option<i64> {
        self.each_run().find(|run| run.len > 0 && run.source != run.target).map(|run| run.source.min(run.target))
    }

    /// The target offset after the newest copy.
    pub fn copies_end(&self) -> Option<i64> {
        let newest = self.runs.tail.iter().rfind(|run| run.len > 0).copied();
        newest.or_else(|| self.each_run().filter(|run| run.len > 0).last()).map(|run| run.target_end())
    }
}

impl MapState {
    /// Unless it is of an earlier topic than the one with `target_id`.
    pub fn equal_at_failback(&self, route: &Route, target_id: Option<TopicId>) -> Option<EqualAtFailback> {
        self.equal_at_failbacks().get(route).copied().filter(|it| !differ(it.target_id, target_id))
    }
}

#[cfg(test)]
mod tests {
    use tain_kafka::{LogRecord, TopicPartition};

    use super::*;
    use crate::state::map::Run;

    #[test]
    fn a_head_that_keeps_offsets_keeps_its_bytes() {
        const KEY: &str = r#"{"head":{"topic":"t","partition":0,"target":"A.t","round":1}}"#;
        const VALUE: &str = concat!(
            r#"{"version":1,"round":1,"source_id":null,"target_id":null,"next_chunk":0,"runs":[[0,300,300,50]],"#,
            r#""repeats":[],"seek":null,"kept_offsets":{"last_tombstone":320,"padded_to":300}}"#
        );
        let (route, mut state) =
            (Route { source: TopicPartition::new("t", 0), target: "A.t".into() }, MapState::default());
        let kept_offsets = Some(KeptOffsets { last_tombstone: Some(320), padded_to: Some(300) });
        let mut map = PartitionMap { kept_offsets, ..PartitionMap::default() };
        map.runs.copy(Run { scanned_from: 0, source: 300, target: 300, len: 50 });
        assert_eq!(state.changes(&route, 1, &map), [LogRecord::new(KEY, VALUE)]);
        state.apply(&LogRecord::new(KEY, VALUE)).unwrap();
        assert_eq!(state.map(&route), Some(&map));
    }

    #[test]
    fn a_filler_is_known_also_where_a_transform_has_added_a_header() {
        let is_filler = |value, names: &[&'static str]| {
            let headers = names.iter().map(|name| (name.as_bytes(), None)).collect();
            is_filler_tombstone(&Fields { key: Some(b"k"), value, headers })
        };
        assert!(is_filler(None, &[FILLER_HEADER]) && is_filler(None, &[FILLER_HEADER, "origin"]));
        assert!(!is_filler(None, &["origin"]) && !is_filler(Some(b"v"), &[FILLER_HEADER]));
    }

    #[test]
    fn only_a_copy_that_is_still_there_counts_as_shifted() {
        let mut map = PartitionMap::default();
        map.runs.copy(Run { scanned_from: 0, source: 5, target: 0, len: 10 });
        map.runs.copy(Run { scanned_from: 15, source: 20, target: 20, len: 10 });
        map.runs.skip(30..31, 30);
        assert_eq!([0, 9, 10].map(|from| map.first_shifted(from)), [Some(0), Some(9), None]);
        assert_eq!(map.copies_end(), Some(30));
    }
}
