//! The steps of opening a partition that depend on what it is copied for.

use std::ops::Range;

use tain_connector::problems::Diagnosis;

use super::progress::CopyProgress;
use crate::flow::SourceSettings;
use crate::state::loops::EchoRules;
use crate::state::map::{EqualAtFailback, Lineage, Route};
use crate::state::origins::Echoes;

/// A restore may have brought a whole log back. Its last offsets show whether the source still has it.
const COMPARED_AFTER_FAILBACK: i64 = 1000;

/// A mirror copies for ever, under a connector. A restore copies once, and has rules of its own.
pub trait Purpose: Send + Sync {
    /// Whether to go on from the map where another connector has copied further than our own offset says.
    fn takes_over(&self) -> bool;

    /// The source offset before which all that the map shows counts as copied, whatever the position is.
    fn restored_to(&self, progress: &CopyProgress) -> Option<i64>;

    /// Which of the route's batches are not to be copied.
    fn echoes(&self, rules: &EchoRules<'_>, route: &Route) -> Result<Echoes, Diagnosis>;

    /// The offsets whose records may be such echoes and look local, as Java's copies do.
    fn unmarked_echoes(&self, rules: &EchoRules<'_>, route: &Route) -> Vec<Range<i64>>;

    /// What the map topic is to say of a feed that has this lineage.
    fn lineage(&self, lineage: Lineage) -> Lineage;

    /// The terms on which the route keeps its offsets, if it does. `failback` is what the latest one said of it.
    fn equal_offsets(
        &self,
        settings: &SourceSettings,
        route: &Route,
        failback: Option<EqualAtFailback>,
    ) -> Option<Terms>;
}

/// What is known from elsewhere of the two logs of a route that keeps its offsets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Terms {
    /// Below it they need not be compared.
    pub equal_below: i64,
    /// Below it the target may hold others' records, since a restore has brought those to the source.
    pub shared_below: i64,
    /// The flow the other way is stopped for it, so the topic does not count as two-way.
    pub is_restore: bool,
}

/// What a source connector copies for.
pub struct Mirroring;

impl Purpose for Mirroring {
    fn takes_over(&self) -> bool {
        true
    }

    /// A restore's runs count until the flow's own position has passed them, or a seek has overruled them.
    fn restored_to(&self, CopyProgress { map, position, seek, .. }: &CopyProgress) -> Option<i64> {
        let end = map.runs.last().map_or(0, |last| last.source_end());
        map.restored_to.map(|to| to.min(end)).filter(|to| position.offset < *to && *seek == map.seek)
    }

    fn echoes(&self, rules: &EchoRules<'_>, route: &Route) -> Result<Echoes, Diagnosis> {
        rules.echoes(route, rules.drops(route))
    }

    fn unmarked_echoes(&self, rules: &EchoRules<'_>, route: &Route) -> Vec<Range<i64>> {
        rules.authors(route).unmarked_where(rules.drops(route))
    }

    fn lineage(&self, lineage: Lineage) -> Lineage {
        lineage
    }

    fn equal_offsets(
        &self,
        settings: &SourceSettings,
        route: &Route,
        failback: Option<EqualAtFailback>,
    ) -> Option<Terms> {
        let keeps_them = settings.keeps_offsets(&route.source.topic) && failback.is_none_or(|it| it.goes_on);
        let shared_below = failback.map_or(0, |it| it.until);
        keeps_them.then_some(Terms {
            equal_below: shared_below - COMPARED_AFTER_FAILBACK,
            shared_below,
            is_restore: false,
        })
    }
}
