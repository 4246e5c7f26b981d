//! The topic configs that decide when a broker deletes records.

use tain_connector::config::split_list;

use super::changelogs::is_our_lag;
use super::configs::TopicConfigs;

const POLICY: &str = "cleanup.policy";
const DAY: &str = "86400000";
const WEEK: &str = "604800000";

/// Whether `key` decides how long this topic keeps its records.
pub(super) fn is_governed_by(topic: &TopicConfigs, key: &str) -> bool {
    match key {
        POLICY | "retention.ms" | "retention.bytes" => true,
        // A reader that misses a tombstone keeps its key for ever.
        "delete.retention.ms" | "min.compaction.lag.ms" => {
            topic.get(POLICY).and_then(|policy| policy.value.as_deref()).is_some_and(|it| is_compaction(POLICY, it))
        }
        _ => false,
    }
}

/// Whether a copy of `topic` that lacks this config would lose records that its source keeps. `otherwise` is what the copy
/// has instead, if the target says so.
pub(super) fn is_needed(topic: &TopicConfigs, key: &str, value: &str, otherwise: Option<&str>) -> bool {
    let policy = topic.get(POLICY).and_then(|policy| policy.value.as_deref()).unwrap_or("delete");
    let deletes = split_list(policy).any(|policy| policy == "delete");
    let of_kafka = match key {
        "retention.ms" if deletes => WEEK,
        "retention.bytes" if deletes => "-1",
        "delete.retention.ms" => DAY,
        "min.compaction.lag.ms" => "0",
        POLICY => return is_compaction(key, value) || otherwise.is_some_and(|it| keeps_less(key, it, value)),
        _ => return false,
    };
    is_governed_by(topic, key) && !is_our_lag(key, value) && keeps_less(key, otherwise.unwrap_or(of_kafka), value)
}

/// Values that lose no record which `value` keeps, for a target that refuses it. The nearest come first.
pub(super) fn keeping_more(key: &str, value: &str) -> Vec<&'static str> {
    let values: &[_] = match key {
        POLICY if is_compaction(key, value) => &["compact"],
        "retention.ms" => &[DAY, WEEK],
        _ => &[],
    };
    values.iter().copied().filter(|more| keeps_less(key, value, more)).collect()
}

fn is_compaction(key: &str, value: &str) -> bool {
    key == POLICY && split_list(value).any(|policy| policy == "compact")
}

/// Whether a topic with the value `copy` may delete a record that one with `source` keeps.
pub(super) fn keeps_less(key: &str, copy: &str, source: &str) -> bool {
    if key == POLICY {
        return split_list(copy).any(|policy| !split_list(source).any(|other| other == policy));
    }
    // A negative limit is none.
    let limit = |text: &str| text.parse().unwrap_or(u64::MAX);
    limit(copy) < limit(source)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lower_limit_or_a_further_policy_keeps_less() {
        let times = [("9", "10"), ("10", "9"), ("9", "-1"), ("-1", "9"), ("9", "9")];
        assert_eq!(
            times.map(|(copy, source)| keeps_less("retention.ms", copy, source)),
            [true, false, true, false, false]
        );
        let policies = [("delete", "compact"), ("compact", "delete"), ("compact", "delete, compact")];
        assert_eq!(policies.map(|(copy, source)| keeps_less(POLICY, copy, source)), [true, true, false]);
    }
}
