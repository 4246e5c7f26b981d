//! Decides which topic configs a copy gets when it is created, and which to change later.

use std::collections::BTreeMap;
use std::sync::Arc;

use tain_connector::Props;
use tain_kafka::admin::{ConfigEntry, ConfigSource, Fallback, NewTopic};
use tain_kafka::{Client, Error, ErrorCode};

use super::{changelogs, retention};
use crate::flow::SourceSettings;
use crate::state::map::AppliedConfigs;

pub type TopicConfigs = BTreeMap<String, ConfigEntry>;

/// A value to set, or `None` to fall back to the target's default.
pub(super) type Changes = BTreeMap<String, Option<String>>;

/// A topic's configs take some 2 KB on the wire, which keeps a reply near 1 MB.
pub(super) const TOPICS_PER_CALL: usize = 500;
pub const REMEDY: &str = "let the cluster accept that; or, for a config of a copy that may then lose records which its source \
 keeps, add its key to config.properties.exclude";

const MAX_MESSAGE_BYTES: &str = "max.message.bytes";
const KAFKA_MAX_MESSAGE_BYTES: &str = "1048588";
/// The most that various services allow.
const HOSTED_MAX_MESSAGE_BYTES: [&str; 3] = ["20971520", "8388608", "2097152"];
/// From Kafka 3.6 on (KIP-937).
const TIMESTAMP_BOUNDS: [&str; 2] = ["message.timestamp.before.max.ms", "message.timestamp.after.max.ms"];
const OLD_TIMESTAMP_BOUND: &str = "message.timestamp.difference.max.ms";
const TIMESTAMP_TYPE: &str = "message.timestamp.type";
const CREATE_TIME: &str = "CreateTime";

/// What the source's entry asks of the copy.
#[derive(Clone, Copy)]
enum Wish<'a> {
    Set(&'a str),
    /// The source keeps its records this long by its brokers' default, which the target's need not share.
    KeepAsLong(&'a str),
    /// The limit on a batch's size. Lowering it could block a partition.
    RaiseTo(&'a str),
    /// A target whose brokers default to `LogAppendTime` would replace the records' timestamps.
    KeepTimestamps,
    UseDefault,
    LeaveAlone,
}

fn wish<'a>(settings: &SourceSettings, source: &'a TopicConfigs, key: &str) -> Wish<'a> {
    let entry = &source[key];
    if key == TIMESTAMP_TYPE && entry.value.as_deref() == Some(CREATE_TIME) {
        return Wish::KeepTimestamps;
    }
    if entry.read_only || entry.sensitive || is_timestamp_bound(key) || is_excluded(settings, key) {
        return Wish::LeaveAlone;
    }
    match (entry.source, entry.value.as_deref()) {
        (_, Some(value)) if key == MAX_MESSAGE_BYTES => Wish::RaiseTo(value),
        (_, Some(value)) if is_copied(settings, entry) => Wish::Set(value),
        (_, Some(value)) if retention::is_governed_by(source, key) => Wish::KeepAsLong(value),
        _ => Wish::UseDefault,
    }
}

/// MirrorMaker's rule.
fn is_copied(settings: &SourceSettings, entry: &ConfigEntry) -> bool {
    match entry.source {
        ConfigSource::StaticBroker => false,
        ConfigSource::Default => settings.copy_default_configs,
        _ => true,
    }
}

/// A pattern that gives up on a key leaves that key alone.
fn is_excluded(settings: &SourceSettings, key: &str) -> bool {
    settings.excluded_configs.matches(key).unwrap_or(true)
}

pub(super) fn is_timestamp_bound(key: &str) -> bool {
    TIMESTAMP_BOUNDS.contains(&key) || key == OLD_TIMESTAMP_BOUND
}

/// The topic to create for a source with that shape and those configs, and how each config gives way on a strict target.
pub fn new_copy(
    settings: &SourceSettings,
    name: Arc<str>,
    partitions: i32,
    replicas: usize,
    source: &TopicConfigs,
    target_defaults: &Props,
) -> NewTopic {
    let (source, mut configs) = (&*changelogs::for_copy(&name, source), for_timestamps(settings));
    configs.extend(at_creation(settings, source));
    let fallbacks =
        configs.iter().map(|(key, value)| (key.clone(), fallback(source, key, value, target_defaults))).collect();
    NewTopic { fallbacks, ..settings.replication_factor.for_copy_of(replicas).topic(name, partitions, configs) }
}

/// What a copy of that name would have for the configs that it goes without.
pub async fn target_defaults(settings: &SourceSettings, target: &Client, name: &Arc<str>, replicas: usize) -> Props {
    target
        .default_configs(&settings.replication_factor.for_copy_of(replicas).topic(name.clone(), 1, Props::new()))
        .await
}

fn at_creation(settings: &SourceSettings, source: &TopicConfigs) -> Props {
    let value = |key: &str| match wish(settings, source, key) {
        Wish::Set(value) | Wish::KeepAsLong(value) => Some(value),
        Wish::RaiseTo(value) if is_copied(settings, &source[key]) || is_below(KAFKA_MAX_MESSAGE_BYTES, value) => {
            Some(value)
        }
        _ => None,
    };
    source.keys().filter_map(|key| Some((key.clone(), value(key)?.to_owned()))).collect()
}

/// A copy must accept and keep every timestamp that its source has, however late it is copied.
fn for_timestamps(settings: &SourceSettings) -> Props {
    let keys = TIMESTAMP_BOUNDS.into_iter().filter(|key| !is_excluded(settings, key));
    let bounds = keys.map(|key| (key.to_owned(), i64::MAX.to_string()));
    bounds.chain([(TIMESTAMP_TYPE.to_owned(), CREATE_TIME.to_owned())]).collect()
}

fn fallback(source: &TopicConfigs, key: &str, value: &str, target_defaults: &Props) -> Fallback {
    let (other_key, values) = match key {
        MAX_MESSAGE_BYTES => (key, HOSTED_MAX_MESSAGE_BYTES.into_iter().filter(|cap| is_below(cap, value)).collect()),
        _ if TIMESTAMP_BOUNDS.contains(&key) => (OLD_TIMESTAMP_BOUND, vec![value]),
        _ => (key, retention::keeping_more(key, value)),
    };
    let instead = values.into_iter().map(|value| (other_key.to_owned(), value.to_owned())).collect();
    Fallback {
        instead,
        is_needed: retention::is_needed(source, key, value, target_defaults.get(key).map(String::as_str)),
    }
}

/// What one sync of one copy comes to.
#[derive(Debug, Default)]
pub(super) struct ConfigDiff {
    /// What makes the copy follow its source.
    pub changes: Changes,
    /// The values that someone else set on the copy, each with the source's, which it stands in the way of.
    pub kept: BTreeMap<String, (String, String)>,
    /// What counts as set by Tain, whether or not the changes have been made.
    pub applied: AppliedConfigs,
}

impl ConfigDiff {
    /// `before` is `None` at the first sync of a copy that someone else made, such as MirrorMaker. There a value that
    /// sync would have set counts as set by it. A key that the target does not list cannot be set there.
    pub fn new(
        settings: &SourceSettings,
        source: &TopicConfigs,
        copy: &TopicConfigs,
        before: Option<&AppliedConfigs>,
    ) -> Self {
        let mut diff = Self { applied: before.cloned().unwrap_or_default(), ..Self::default() };
        for (key, entry) in source {
            let Some(present) = copy.get(key).filter(|present| !present.read_only) else { continue };
            let [value, of_source] = [present, entry].map(|entry| entry.value.as_deref().unwrap_or_default());
            let (wish, is_overridden) = (wish(settings, source, key), present.source == ConfigSource::Topic);
            let is_ours = match before {
                Some(before) => before.holds(key, value),
                None => matches!(wish, Wish::Set(wanted) | Wish::RaiseTo(wanted) if wanted == value),
            };
            if is_overridden && is_ours {
                diff.applied.values.insert(key.clone(), [value.to_owned()].into());
            }
            let wanted = match wish {
                Wish::Set(wanted) if value != wanted => Some(wanted),
                Wish::KeepAsLong(wanted) if is_overridden && value != wanted => Some(wanted),
                Wish::KeepAsLong(wanted) if retention::keeps_less(key, value, wanted) => Some(wanted),
                Wish::RaiseTo(wanted) if is_below(value, wanted) => Some(wanted),
                Wish::KeepTimestamps if value != CREATE_TIME && (is_ours || !is_overridden) => Some(CREATE_TIME),
                Wish::UseDefault if is_overridden && (is_ours || value != of_source) => None,
                _ => continue,
            };
            if is_overridden && !is_ours {
                diff.kept.insert(key.clone(), (value.to_owned(), of_source.to_owned()));
            } else {
                wanted.inspect(|wanted| diff.applied.add(key, wanted));
                diff.changes.insert(key.clone(), wanted.map(str::to_owned));
            }
        }
        diff
    }

    /// Once the changes are made, an old value that comes back is somebody's choice.
    pub fn applied_afterwards(&self) -> AppliedConfigs {
        let mut applied = self.applied.clone();
        for (key, value) in &self.changes {
            applied.values.remove(key);
            value.iter().for_each(|value| applied.add(key, value));
        }
        applied
    }
}

fn is_below(limit: &str, other: &str) -> bool {
    matches!((limit.parse::<i64>(), other.parse()), (Ok(limit), Ok(other)) if limit < other)
}

/// A topic that was deleted after the listing is no problem: the next listing drops or restores it.
pub(super) fn is_gone(error: &Error) -> bool {
    error.code() == Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
}

#[cfg(test)]
mod tests {
    use ConfigSource::{Broker, Default, StaticBroker, Topic};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::flow::source_settings::tests::settings;
    use crate::flow::tests::props;

    fn configs(entries: &[(&str, &str, ConfigSource)]) -> TopicConfigs {
        let entry = |&(key, value, source): &(&str, &str, _)| {
            (key.to_owned(), ConfigEntry { value: Some(value.to_owned()), source, read_only: false, sensitive: false })
        };
        entries.iter().map(entry).collect()
    }

    /// With every override on the copy counted as Tain's.
    fn changes(settings: &SourceSettings, source: &TopicConfigs, copy: &TopicConfigs) -> Changes {
        let mut applied = AppliedConfigs::default();
        copy.iter().for_each(|(key, entry)| applied.add(key, entry.value.as_deref().unwrap()));
        ConfigDiff::new(settings, source, copy, Some(&applied)).changes
    }

    #[test]
    fn a_new_copy_gets_overrides_and_dynamic_settings_only() {
        let source = configs(&[
            ("cleanup.policy", "compact", Topic),
            ("retention.ms", "5", Broker),
            ("segment.ms", "6", StaticBroker),
            ("flush.ms", "7", Default),
            ("min.insync.replicas", "2", Topic),
            ("message.timestamp.before.max.ms", "1", Topic),
            (MAX_MESSAGE_BYTES, "9000000", StaticBroker),
        ]);
        let expected = [("cleanup.policy", "compact"), ("retention.ms", "5"), (MAX_MESSAGE_BYTES, "9000000")];
        assert_eq!(at_creation(&settings(&[]), &source), props(&expected));
        assert_eq!(at_creation(&settings(&[("use.defaults.from", "source")]), &source)["flush.ms"], "7");
    }

    #[test]
    fn a_new_copy_keeps_records_as_long_as_the_sources_brokers_do() {
        let created = |policy| {
            let source = configs(&[
                ("cleanup.policy", policy, StaticBroker),
                ("delete.retention.ms", "4", Default),
                ("retention.ms", "5", StaticBroker),
            ]);
            at_creation(&settings(&[]), &source).into_values().collect::<Vec<_>>().join(" ")
        };
        assert_eq!([created("delete"), created("compact")], ["delete 5", "compact 4 5"]);
    }

    #[test]
    fn a_copy_that_others_made_is_raised_to_the_sources_default_retention_and_never_lowered_to_it() {
        let synced = |source, copy| {
            let [source, copy] = [source, copy].map(|(value, origin)| configs(&[("retention.ms", value, origin)]));
            let diff = ConfigDiff::new(&settings(&[]), &source, &copy, None);
            (diff.changes.into_values().flatten().collect::<String>(), diff.kept.len(), diff.applied.values.len())
        };
        assert_eq!(synced(("7", Default), ("1", StaticBroker)), ("7".to_owned(), 0, 1));
        assert_eq!(synced(("7", Default), ("30", StaticBroker)), (String::new(), 0, 0));
        assert_eq!(synced(("7", Default), ("7", Topic)), (String::new(), 0, 0));
        assert_eq!(synced(("7", Topic), ("7", Topic)), (String::new(), 0, 1));
        assert_eq!(synced(("7", Topic), ("30", Topic)), (String::new(), 1, 0));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..<_>::default() })]

        /// Each step sets or removes the source's value or the copy's, and then a sync gets some way before it dies.
        #[test]
        fn an_operators_value_stays_and_any_other_follows_the_source(
            steps in prop::collection::vec((any::<bool>(), prop::option::of(1..9_i32), 0..4_u8), 1..20),
        ) {
            const KEY: &str = "retention.ms";
            let topic = |value: Option<i32>, default: i32| {
                configs(&[(KEY, &value.unwrap_or(default).to_string(), value.map_or(Default, |_| Topic))])
            };
            let (settings, mut applied) = (settings(&[]), AppliedConfigs::default());
            let [mut source, mut copy, mut chosen] = [None::<i32>; 3];
            for (on_source, value, progress) in steps {
                if on_source {
                    source = value;
                } else if !value.is_some_and(|value| applied.holds(KEY, &value.to_string())) {
                    (copy, chosen) = (value, value);
                }
                let diff = ConfigDiff::new(&settings, &topic(source, 7), &topic(copy, 0), Some(&applied));
                if progress >= 1 {
                    applied = diff.applied.clone();
                }
                if let Some(value) = diff.changes.get(KEY).filter(|_| progress >= 2) {
                    copy = value.as_ref().map(|value| value.parse().unwrap());
                }
                if progress >= 3 {
                    applied = diff.applied_afterwards();
                    prop_assert_eq!(copy, chosen.or(source).or(Some(7)));
                }
                prop_assert!(chosen.is_none() || copy == chosen);
                prop_assert_eq!(diff.kept.is_empty(), chosen.is_none_or(|value| value == source.unwrap_or(7)));
            }
        }
    }

    #[test]
    fn a_sync_sends_only_what_differs_and_what_the_target_knows() {
        let source = configs(&[
            ("same", "1", Topic),
            ("edited", "1", Topic),
            ("reset", "1", Default),
            ("other.default", "1", Default),
            ("newer.key", "1", Topic),
            ("message.timestamp.after.max.ms", "1", Default),
        ]);
        let copy = configs(&[
            ("same", "1", Topic),
            ("edited", "2", Topic),
            ("reset", "2", Topic),
            ("other.default", "2", StaticBroker),
            ("message.timestamp.after.max.ms", "2", Topic),
        ]);
        let expected = [("edited".to_owned(), Some("1".to_owned())), ("reset".to_owned(), None)];
        assert_eq!(changes(&settings(&[]), &source, &copy), expected.into());
    }

    #[test]
    fn the_size_limit_is_raised_but_never_lowered_or_deleted() {
        let synced = |entries, source, origin| {
            let copy = configs(&[(MAX_MESSAGE_BYTES, "200", Topic)]);
            changes(&settings(entries), &configs(&[(MAX_MESSAGE_BYTES, source, origin)]), &copy)
                .remove(MAX_MESSAGE_BYTES)
        };
        assert_eq!(synced(&[], "300", StaticBroker), Some(Some("300".to_owned())));
        assert_eq!((synced(&[], "100", Topic), synced(&[], "100", Default)), (None, None));
        assert_eq!(synced(&[("config.properties.exclude", "max.*")], "300", Topic), None);
    }

    #[test]
    fn a_config_gives_way_unless_the_copy_would_then_lose_records() {
        let fate = |policy, key, value| {
            let source = configs(&[("cleanup.policy", policy, Topic), (key, value, Topic)]);
            let Fallback { instead, is_needed } = fallback(&source, key, value, &Props::new());
            (is_needed, Vec::from_iter(instead.into_iter().map(|(_, value)| value)).join(" "))
        };
        let cases = [
            (("compact", "cleanup.policy", "compact"), (true, "")),
            (("compact,delete", "cleanup.policy", "compact,delete"), (true, "compact")),
            (("delete", "retention.ms", "-1"), (true, "")),
            (("compact", "retention.ms", "-1"), (false, "")),
            (("delete", "retention.ms", "3600000"), (false, "86400000 604800000")),
            (("compact", "min.compaction.lag.ms", "5"), (true, "")),
            (("compact", "delete.retention.ms", "86400000"), (false, "")),
            (("delete", "max.message.bytes", "10485760"), (false, "8388608 2097152")),
            (("delete", "segment.bytes", "1048576"), (false, "")),
        ];
        for ((policy, key, value), (is_needed, instead)) in cases {
            assert_eq!(fate(policy, key, value), (is_needed, instead.to_owned()), "{key}={value}");
        }
    }
}
