//! Which topics keep their offsets, and what rules that out.

use std::ops::Range;

use tain_connector::config::{ConfigError, Definition, Importance, Setting};
use tain_connector::problems::{Diagnosis, ProblemKind};
use tain_connector::regex::PatternList;
use tain_connector::{Plan, Props};

use super::SourceSettings;
use super::filter::{compile, patterns};
use super::streams::is_repartition;

const OFFSETS: Setting<String> = Setting::new(
    "tain.offsets",
    "translated",
    "Whether a copy has offsets of its own, which are `translated`, or the `same` as its original.",
)
.one_of(&["translated", "same"]);
const TOPICS: Setting<String> = patterns(
    "tain.offsets.topics",
    ".*(?<!-changelog)",
    "The source topics for which `tain.offsets=same` holds, as Java regular expressions that match a whole name. The default \
     leaves out Kafka Streams' changelogs, which every failover writes.",
)
.importance(Importance::Low);

/// The way out of every refusal.
pub const GIVE_UP_EQUAL_OFFSETS: &str = "take the topic out of tain.offsets.topics, and have its offsets translated";

/// The other way out. What only the copy has would go with it.
pub const COPY_AFRESH: &str =
    "restore or save any records that only the copy has, and delete it, so that it is made afresh";
/// They take 78 MB.
const MOST_MARKERS: i64 = 1_000_000;

/// How a topic is copied, beyond what its connector's settings say.
#[derive(Clone, Copy, Debug)]
pub struct TopicCopying<'a> {
    pub plan: &'a Plan,
    pub is_two_way: bool,
    pub is_idempotent: bool,
    pub is_exactly_once: bool,
}

/// Refuses to fill `offsets`, for which the source has no batches, with more markers than a copy should bear.
pub fn check_markers(offsets: &Range<i64>) -> Result<(), Diagnosis> {
    if offsets.end - offsets.start <= MOST_MARKERS {
        return Ok(());
    }
    let (first, last) = (offsets.start, offsets.end - 1);
    let cause =
        format!("there is nothing to copy at offsets {first} to {last}, and they are too many to fill behind copies");
    Err(Diagnosis::new(ProblemKind::UnequalOffsets, cause).remedy(format!("{COPY_AFRESH}; or {GIVE_UP_EQUAL_OFFSETS}")))
}

pub(super) fn definitions() -> [Definition; 2] {
    [OFFSETS.definition, TOPICS.definition]
}

/// The topics that keep their offsets, if any do.
pub(super) fn parse(config: &Props) -> Result<Option<PatternList>, ConfigError> {
    OFFSETS.get(config)?.eq_ignore_ascii_case("same").then(|| compile(&TOPICS, config)).transpose()
}

/// The key of a pattern that selects nothing, and why.
pub(super) fn warning(config: &Props) -> Option<(&'static str, String)> {
    let is_idle = TOPICS.is_set(config) && parse(config).is_ok_and(|topics| topics.is_none());
    is_idle.then(|| (TOPICS.key(), format!("is ignored, because {} is not same", OFFSETS.key())))
}

impl SourceSettings {
    pub fn keeps_any_offsets(&self) -> bool {
        self.equal_offsets.is_some()
    }

    /// Whether the source's `topic` is to keep its offsets. Nobody stores a position in a heartbeats topic, and Kafka
    /// Streams deletes a repartition topic's records faster than their offsets could be filled.
    pub fn keeps_offsets(&self, topic: &str) -> bool {
        // A pattern that gives up on a name must not take the promise away unseen.
        self.equal_offsets.as_ref().is_some_and(|topics| topics.matches(topic).unwrap_or(true))
            && !self.flow.policy.is_heartbeats(topic)
            && !is_repartition(topic)
    }

    /// Refuses a way of copying that would leave records out, or put others between them.
    pub fn check_equal_offsets(&self, copying: TopicCopying<'_>) -> Result<(), Diagnosis> {
        let may_drop = self.has_filter_transform && matches!(copying.plan, Plan::PerRecord { .. });
        let obstacles = [
            (copying.is_exactly_once, "exactly-once puts markers of its own between the copies"),
            (!copying.is_idempotent, "without idempotence and acks=all a retry may repeat records"),
            (copying.is_two_way, "the topic is written on both clusters"),
            (*copying.plan == Plan::Scatter, "a transform picks a topic for each record"),
            (may_drop, "a Filter transform drops records"),
            (self.local_only, "tain.copy=local drops records"),
        ];
        obstacles.into_iter().find(|(applies, _)| *applies).map_or(Ok(()), |(_, why)| {
            let cause = format!("tain.offsets=same cannot hold, since {why}");
            Err(Diagnosis::new(ProblemKind::UnequalOffsets, cause)
                .remedy(format!("change that, or {GIVE_UP_EQUAL_OFFSETS}")))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flow::source_settings::tests::settings;

    #[test]
    fn the_pattern_counts_only_with_the_mode_and_never_takes_heartbeats_or_repartition_topics() {
        let kept = |entries: &[_]| {
            let settings = settings(entries);
            ["orders", "logs", "heartbeats", "app-x-repartition"].map(|topic| settings.keeps_offsets(topic))
        };
        let (same, orders) = (("tain.offsets", "same"), ("tain.offsets.topics", "ord.*"));
        assert_eq!([kept(&[]), kept(&[orders])], [[false; 4]; 2]);
        assert_eq!(kept(&[same]), [true, true, false, false]);
        let changelog = |entries: &[_]| settings(entries).keeps_offsets("app-x-changelog");
        assert_eq!([changelog(&[same]), changelog(&[same, ("tain.offsets.topics", ".*")])], [false, true]);
        assert_eq!(kept(&[same, orders]), [true, false, false, false]);
    }

    #[test]
    fn a_filter_stands_in_the_way_only_of_the_topics_that_it_may_apply_to() {
        let filtered =
            settings(&[("transforms", "f"), ("transforms.f.type", "org.apache.kafka.connect.transforms.Filter")]);
        let passes = |settings: &SourceSettings, plan| {
            let copying = TopicCopying { plan: &plan, is_two_way: false, is_idempotent: true, is_exactly_once: false };
            settings.check_equal_offsets(copying).is_ok()
        };
        let (unchanged, changed) = (Plan::Unchanged { topic: "t".into() }, Plan::PerRecord { topic: "t".into() });
        assert!(passes(&filtered, unchanged) && passes(&settings(&[]), changed.clone()));
        assert!(!passes(&filtered, changed) && !passes(&settings(&[]), Plan::Scatter));
    }
}
