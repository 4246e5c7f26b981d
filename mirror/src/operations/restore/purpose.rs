//! How a restore's copying differs from a mirror's.

use std::collections::BTreeMap;
use std::ops::Range;

use tain_connector::problems::Diagnosis;
use tain_kafka::{LogRecord, Metadata, TopicPartition};

use crate::copy::{CopyProgress, Purpose, Terms};
use crate::flow::{SourceSettings, map_topic};
use crate::state::loops::{EchoRules, FeedVerdict};
use crate::state::map::{EqualAtFailback, Feed, Lineage, MapState, Origin, Route};
use crate::state::origins::Echoes;
use crate::topics::lineage_change;

pub(super) struct Restoring {
    /// The offsets from which copies have lost their originals, and so are no echoes.
    pub lost_from: BTreeMap<TopicPartition, i64>,
    /// Those that keep their offsets on the way back, each with the offset below which the two logs are equal.
    pub equal_below: BTreeMap<TopicPartition, i64>,
}

impl Restoring {
    /// Its [`LineageChanges`](crate::topics::LineageChanges).
    pub fn lineages(
        _: &SourceSettings,
        state: &MapState,
        verdicts: &[(Feed, FeedVerdict)],
        _: &Metadata,
    ) -> Vec<LogRecord> {
        verdicts.iter().filter_map(|(feed, it)| lineage_change(state, feed, &ended(it.lineage.clone()))).collect()
    }
}

impl Purpose for Restoring {
    /// It is given its start.
    fn takes_over(&self) -> bool {
        false
    }

    fn restored_to(&self, _: &CopyProgress) -> Option<i64> {
        Some(i64::MAX)
    }

    fn echoes(&self, rules: &EchoRules<'_>, route: &Route) -> Result<Echoes, Diagnosis> {
        let (drops, original) = (drops(rules, route), rules.target.topic_id(&route.target));
        let echoes = rules.echoes(route, &drops)?;
        let Some(&lost_from) = self.lost_from.get(&route.source) else { return Ok(echoes) };
        let of_others = rules.echoes(route, |origin| drops(origin) && !origin.is(original))?;
        Ok(echoes.until(Some(lost_from)).keeping_out(of_others))
    }

    fn unmarked_echoes(&self, rules: &EchoRules<'_>, route: &Route) -> Vec<Range<i64>> {
        rules.authors(route).unmarked_where(drops(rules, route))
    }

    fn lineage(&self, lineage: Lineage) -> Lineage {
        ended(lineage)
    }

    fn equal_offsets(&self, _: &SourceSettings, route: &Route, _: Option<EqualAtFailback>) -> Option<Terms> {
        self.equal_below.get(&route.source).map(|&equal_below| Terms { equal_below, shared_below: 0, is_restore: true })
    }
}

/// Running once does not make a topic two-way.
fn ended(lineage: Lineage) -> Lineage {
    Lineage { ended: true, ..lineage }
}

/// Even under `tain.copy=local`, a restore takes back the copies of a lost topic that the undone flow has made.
fn drops(rules: &EchoRules<'_>, route: &Route) -> impl Fn(&Origin) -> bool + use<> {
    let (map, id) = (map_topic(&rules.settings.flow.target_alias), rules.source.topic_id(&route.source.topic));
    let undone = rules.origins.authors_in(&map, &route.source, id);
    let (as_a_mirror, original) = (rules.drops(route), rules.target.topic_id(&route.target));
    move |origin| if undone.carry(origin) { origin.is(original) } else { as_a_mirror(origin) }
}
