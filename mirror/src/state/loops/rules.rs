//! Decides from a topic's origins whether it may be copied, and what to record of it. It does no I/O.

use tain_connector::problems::{Diagnosis, ProblemKind};
use tain_kafka::Metadata;

use crate::flow::SourceSettings;
use crate::state::map::{Feed, Lineage, MapError, Origin};
use crate::state::origins::{Inflow, Unreadable, UnreadableMaps};

const OR_EXCLUDE: &str = "or exclude the topic from one of the flows";

/// Why others cannot tell this flow's copies from local records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum UnmarkedReason {
    NoMap,
    NoIdempotence,
}

pub struct LoopRules<'a> {
    pub settings: &'a SourceSettings,
    pub source: &'a Metadata,
    pub target: &'a Metadata,
    /// The source's maps that cannot be read.
    pub unreadable: &'a UnreadableMaps,
    pub unmarked_reason: Option<UnmarkedReason>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FeedVerdict {
    pub two_way: bool,
    pub lineage: Lineage,
}

impl LoopRules<'_> {
    /// `inflows` are those of the feed's source topic.
    pub fn judge(&self, feed: &Feed, inflows: &[Inflow]) -> Result<FeedVerdict, Diagnosis> {
        if let Some(origin) =
            inflows.iter().flat_map(origins).find(|it| self.is_on_target(it) && it.topic != feed.target)
        {
            return Err(self.cycle(feed, origin));
        }
        let comes_back = |inflow: &Inflow| self.is_original(feed, &inflow.lineage.origin);
        let in_file =
            self.settings.opposite.as_ref().is_some_and(|opposite| opposite.copies_back(&feed.topic, &feed.target));
        let two_way = in_file || inflows.iter().any(comes_back);
        self.require_maps(feed)?;
        if !self.settings.has_filter_transform {
            self.rule_out_loops(feed, inflows, two_way)?;
        }

        let origin = Origin::of(&feed.topic, self.source);
        // Dropped copies go no further. A topic's name does, and may grow at each hop.
        let travels = |it: &&Origin| **it != origin && !(self.settings.local_only && it.topic == feed.topic);
        let upstream = inflows.iter().filter(|it| !comes_back(it)).flat_map(origins).filter(travels).cloned().collect();
        let (target_id, connector) = (self.target.topic_id(&feed.target), self.settings.name.clone());
        let lineage = Lineage { target_id, origin, upstream, connector, ended: false };
        Ok(FeedVerdict { two_way, lineage })
    }

    /// Test clusters are often formatted with one cluster id, and then only topic ids tell.
    fn is_on_target(&self, origin: &Origin) -> bool {
        let ids_differ = self.source.cluster_id != self.target.cluster_id;
        origin.is(self.target.topic_id(&origin.topic)) || (ids_differ && *origin.cluster == self.target.cluster_id)
    }

    fn is_original(&self, feed: &Feed, origin: &Origin) -> bool {
        origin.topic == feed.target && self.is_on_target(origin)
    }

    fn cycle(&self, feed: &Feed, origin: &Origin) -> Diagnosis {
        let cause = format!("it holds copies of {} on {}", origin.topic, self.settings.flow.target_alias);
        // Under its old name it is likely to have producers of its own, whose records someone expects.
        if origin.topic == feed.topic {
            let cause = format!("{cause}, which would return there as {}", feed.target);
            return looping(cause, format!("give both flows the same replication policy, {OR_EXCLUDE}"));
        }
        Diagnosis::new(ProblemKind::Cycle, cause)
    }

    fn rule_out_loops(&self, feed: &Feed, inflows: &[Inflow], two_way: bool) -> Result<(), Diagnosis> {
        let SourceSettings { flow, local_only, .. } = self.settings;
        let must_tell = |inflow: &&Inflow| *local_only || self.is_original(feed, &inflow.lineage.origin);
        if let Some(Inflow { map, .. }) = inflows.iter().filter(must_tell).find(|inflow| inflow.anonymous) {
            let cause =
                format!("the flow that keeps {map} copies into it without idempotence, so its copies look local");
            let remedy = format!("give that flow's producer enable.idempotence=true and acks=all, {OR_EXCLUDE}");
            return Err(looping(cause, remedy));
        }

        // Copies of an earlier topic of that name go back once, as that topic's own.
        let is_target = |origin: &Origin| {
            origin.is(self.target.topic_id(&feed.target)) || (origin.id.is_none() && self.is_original(feed, origin))
        };
        let in_ring = inflows.iter().any(|inflow| inflow.lineage.upstream.iter().any(is_target));
        if in_ring && !local_only {
            let cause = format!("records from {} reach it through a third cluster, and would loop", flow.target_alias);
            return Err(looping(cause, format!("set tain.copy=local on each flow of a full mesh, {OR_EXCLUDE}")));
        }
        if two_way || in_ring { self.check_recognition(feed) } else { Ok(()) }
    }

    pub fn require_maps(&self, feed: &Feed) -> Result<(), Diagnosis> {
        let hiding = self.unreadable.iter().find(|(map, it)| self.may_hide_echoes(map, it, feed));
        let Some((map, unreadable)) = hiding else { return Ok(()) };
        let source = &self.settings.flow.source_alias;
        let grant = format!("grant Tain's principal Read on {map} on {source}");
        let otherwise = if unreadable.has_written(&feed.topic) { OR_EXCLUDE.to_owned() } else { or_unrelated(map) };
        let (why, remedy) = match &unreadable.error {
            None => (
                format!("a restore registered its records there, and {source} does not list it"),
                format!(
                    "{grant}; if it was deleted, create it empty, and restored records not yet passed go back once"
                ),
            ),
            Some(error) if unreadable.outage().is_some() => {
                (error.to_string(), format!("bring {map} on {source} back online; copying then resumes by itself"))
            }
            Some(error @ MapError::NewerFormat { .. }) => (error.to_string(), format!("upgrade Tain, {otherwise}")),
            Some(error) => (error.to_string(), format!("{grant}, {otherwise}")),
        };
        Err(looping(format!("copies in it cannot be told from local records without {map}: {why}"), remedy))
    }

    /// Any map may be the opposite flow's, whatever its alias.
    fn may_hide_echoes(&self, map: &str, unreadable: &Unreadable, feed: &Feed) -> bool {
        let SourceSettings { local_only, has_filter_transform, .. } = self.settings;
        let is_suspect = (*local_only || self.settings.flow.hides_origin(&feed.topic, &feed.target))
            && !self.settings.is_unrelated(map);
        let is_trusted = *has_filter_transform && unreadable.outage().is_none();
        unreadable.has_written(&feed.topic) || (is_suspect && unreadable.error.is_some() && !is_trusted)
    }

    fn check_recognition(&self, feed: &Feed) -> Result<(), Diagnosis> {
        let SourceSettings { flow, local_only, .. } = self.settings;
        let lacks_ids = |listing: &Metadata| listing.topics.values().any(|it| it.id.is_none() && it.error.is_none());
        let old = [(self.source, &flow.source_alias), (self.target, &flow.target_alias)];
        let old = old.into_iter().find(|(listing, _)| lacks_ids(listing) && !local_only);
        let (why, remedy) = match (self.unmarked_reason, old) {
            (Some(UnmarkedReason::NoMap), _) => (
                "this flow has no offset map to register its copies in".to_owned(),
                format!("let Tain create, read and write {} on {}", flow.map_topic(), flow.target_alias),
            ),
            (Some(UnmarkedReason::NoIdempotence), _) => (
                "this flow writes without idempotence, so its copies look local".to_owned(),
                "give its producer enable.idempotence=true, acks=all and the IdempotentWrite right".to_owned(),
            ),
            (None, Some((_, alias))) => {
                (format!("{alias} has no topic ids to tell echoes by"), "set tain.copy=local on both flows".to_owned())
            }
            (None, None) => return Ok(()),
        };
        let cause = format!("{} is copied back into it, and would loop: {why}", feed.target);
        Err(looping(cause, format!("{remedy}, {OR_EXCLUDE}")))
    }
}

pub fn looping(cause: impl ToString, remedy: impl Into<String>) -> Diagnosis {
    Diagnosis::new(ProblemKind::Loop, cause).remedy(remedy)
}

/// The other remedy for an internal topic that cannot be read.
pub fn or_unrelated(topic: &str) -> String {
    format!("or, if that flow writes none of the mirrored topics, add {topic} to tain.unrelated.topics")
}

fn origins(inflow: &Inflow) -> impl Iterator<Item = &Origin> {
    std::iter::once(&inflow.lineage.origin).chain(&inflow.lineage.upstream)
}
