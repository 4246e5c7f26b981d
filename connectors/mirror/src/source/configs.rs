//! Decides which topic configs a copy gets when it is created, and which to change later.

use std::collections::{BTreeMap, BTreeSet};

use tain_connector::Props;
use tain_kafka::admin::{ConfigEntry, ConfigSource};
use tain_kafka::{Error, ErrorCode};

use super::SourceSettings;

pub(super) type TopicConfigs = BTreeMap<String, ConfigEntry>;

/// A value to set, or `None` to fall back to the target's default.
pub(super) type Changes = BTreeMap<String, Option<String>>;

/// A topic's configs take some 2 KB on the wire, which keeps a reply near 1 MB.
pub(super) const TOPICS_PER_CALL: usize = 500;
pub(super) const REMEDY: &str = "add a config that the target does not accept to config.properties.exclude";

const MAX_MESSAGE_BYTES: &str = "max.message.bytes";
const KAFKA_MAX_MESSAGE_BYTES: i64 = 1_048_588;
/// From Kafka 3.6 on (KIP-937).
const TIMESTAMP_BOUNDS: [&str; 2] = ["message.timestamp.before.max.ms", "message.timestamp.after.max.ms"];
const OLD_TIMESTAMP_BOUND: &str = "message.timestamp.difference.max.ms";

/// What the source's entry asks of the copy.
#[derive(PartialEq, Eq)]
enum Wish<'a> {
    Set(&'a str),
    UseDefault,
    LeaveAlone,
}

fn wish<'a>(settings: &SourceSettings, key: &str, entry: &'a ConfigEntry) -> Wish<'a> {
    if entry.read_only || entry.sensitive || is_timestamp_bound(key) || is_excluded(settings, key) {
        return Wish::LeaveAlone;
    }
    match (entry.source, entry.value.as_deref()) {
        (ConfigSource::StaticBroker, _) => Wish::LeaveAlone,
        (ConfigSource::Default, _) if !settings.copy_default_configs => Wish::UseDefault,
        (_, value) => value.map_or(Wish::UseDefault, Wish::Set),
    }
}

/// A pattern that gives up on a key leaves that key alone.
fn is_excluded(settings: &SourceSettings, key: &str) -> bool {
    settings.excluded_configs.matches(key).unwrap_or(true)
}

pub(super) fn is_timestamp_bound(key: &str) -> bool {
    TIMESTAMP_BOUNDS.contains(&key) || key == OLD_TIMESTAMP_BOUND
}

pub(super) fn at_creation(settings: &SourceSettings, source: &TopicConfigs) -> Props {
    let set = |(key, entry): (&String, _)| match wish(settings, key, entry) {
        Wish::Set(value) => Some((key.clone(), value.to_owned())),
        _ => None,
    };
    let mut configs: Props = source.iter().filter_map(set).collect();
    let raised = raised_size_limit(settings, source, KAFKA_MAX_MESSAGE_BYTES);
    configs.extend(raised.map(|limit| (MAX_MESSAGE_BYTES.to_owned(), limit)));
    configs
}

/// A copy must accept every timestamp that its source did, however late it is copied.
pub(super) fn unbounded_timestamps(settings: &SourceSettings, unknown_keys: &BTreeSet<String>) -> Props {
    let mut keys: Vec<_> = TIMESTAMP_BOUNDS.into_iter().filter(|key| !is_excluded(settings, key)).collect();
    if keys.iter().any(|key| unknown_keys.contains(*key)) {
        keys = vec![OLD_TIMESTAMP_BOUND];
    }
    keys.into_iter().map(|key| (key.to_owned(), i64::MAX.to_string())).collect()
}

/// What makes the copy follow its source. A key that the target does not list cannot be set there.
pub(super) fn changes(settings: &SourceSettings, source: &TopicConfigs, copy: &TopicConfigs) -> Changes {
    let mut changes = Changes::new();
    for (key, entry) in source.iter().filter(|(key, _)| *key != MAX_MESSAGE_BYTES) {
        let Some(present) = copy.get(key).filter(|present| !present.read_only) else { continue };
        let change = match wish(settings, key, entry) {
            Wish::Set(value) if present.value.as_deref() != Some(value) => Some(value.to_owned()),
            Wish::UseDefault if present.source == ConfigSource::Topic => None,
            _ => continue,
        };
        changes.insert(key.clone(), change);
    }
    let raised = size_limit(copy).and_then(|present| raised_size_limit(settings, source, present));
    changes.extend(raised.map(|limit| (MAX_MESSAGE_BYTES.to_owned(), Some(limit))));
    changes
}

/// The source's limit, wherever it was set, if it is above `present`. Lowering one could block a partition.
fn raised_size_limit(settings: &SourceSettings, source: &TopicConfigs, present: i64) -> Option<String> {
    let limit = size_limit(source).filter(|limit| *limit > present)?;
    (!is_excluded(settings, MAX_MESSAGE_BYTES)).then(|| limit.to_string())
}

fn size_limit(configs: &TopicConfigs) -> Option<i64> {
    configs.get(MAX_MESSAGE_BYTES)?.value.as_deref()?.parse().ok()
}

/// The key among those `sent` that a broker's message says it does not know.
pub(super) fn called_unknown<'a>(message: &str, sent: &'a Props) -> Option<&'a str> {
    let lower = message.to_ascii_lowercase();
    let words = message.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '.');
    let mut named = words.filter_map(|word| sent.get_key_value(word.trim_end_matches('.')));
    named.next().filter(|_| lower.contains("unknown") || lower.contains("unrecognized")).map(|(key, _)| key.as_str())
}

/// A topic that was deleted after the listing is no problem: the next listing drops or restores it.
pub(super) fn is_gone(error: &Error) -> bool {
    error.code() == Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
}

#[cfg(test)]
mod tests {
    use ConfigSource::{Broker, Default, StaticBroker, Topic};

    use super::*;
    use crate::flow::tests::props;
    use crate::source::settings::tests::settings;

    fn configs(entries: &[(&str, &str, ConfigSource)]) -> TopicConfigs {
        let entry = |&(key, value, source): &(&str, &str, _)| {
            (key.to_owned(), ConfigEntry { value: Some(value.to_owned()), source, read_only: false, sensitive: false })
        };
        entries.iter().map(entry).collect()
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
    fn an_old_target_gets_the_one_timestamp_bound_that_it_has() {
        let sent = unbounded_timestamps(&settings(&[]), &BTreeSet::new());
        let unknown = called_unknown("Unknown topic config name: message.timestamp.after.max.ms", &sent).unwrap();
        let instead = unbounded_timestamps(&settings(&[]), &[unknown.to_owned()].into());
        assert!(instead.keys().eq([OLD_TIMESTAMP_BOUND]));
        assert_eq!(called_unknown("Invalid value for message.timestamp.after.max.ms", &sent), None);
    }
}
