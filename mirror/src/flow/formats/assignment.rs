//! The keys through which a connector tells each task its share.

use tain_connector::Props;
use tain_connector::config::{ConfigError, split_list};
use tain_kafka::TopicPartition;

pub const TASK_INDEX: &str = "task.index";
/// Only where the tasks share a rate limit.
pub const TASK_COUNT: &str = "tain.task.count";
/// The task's part of the rate limit, in millionths. Without it the tasks have equal parts.
pub const RATE_SHARE: &str = "tain.task.rate.share";
pub const ASSIGNED_PARTITIONS: &str = "task.assigned.partitions";
pub const ASSIGNED_GROUPS: &str = "task.assigned.groups";

/// The partitions in a source task's config, such as `orders-0,orders-1`.
pub fn assigned_partitions(config: &Props) -> Result<Vec<TopicPartition>, ConfigError> {
    let parse = |entry: &str| {
        let (topic, number) = entry.rsplit_once('-').filter(|(topic, _)| !topic.is_empty())?;
        Some(TopicPartition::new(topic, number.parse().ok()?))
    };
    let invalid = |entry| ConfigError::invalid(ASSIGNED_PARTITIONS, Some(entry), "Expected <topic>-<partition>");
    entries(config, ASSIGNED_PARTITIONS).map(|entry| parse(entry).ok_or_else(|| invalid(entry))).collect()
}

pub fn print_partitions<'a>(partitions: impl IntoIterator<Item = &'a TopicPartition>) -> String {
    partitions.into_iter().map(TopicPartition::to_string).collect::<Vec<_>>().join(",")
}

/// The groups in a checkpoint task's config.
pub fn assigned_groups(config: &Props) -> Vec<String> {
    let decode = |entry| percent_encoding::percent_decode_str(entry).decode_utf8_lossy().into_owned();
    entries(config, ASSIGNED_GROUPS).map(decode).collect()
}

/// A group id may hold anything, so what the list would lose is percent-encoded.
pub fn print_groups<'a>(groups: impl IntoIterator<Item = &'a String>) -> String {
    // `${` would be taken for a config provider's reference.
    const RESERVED: &percent_encoding::AsciiSet = &percent_encoding::CONTROLS.add(b',').add(b'%').add(b' ').add(b'$');
    let encode = |group: &'a String| percent_encoding::utf8_percent_encode(group, RESERVED).to_string();
    groups.into_iter().map(encode).collect::<Vec<_>>().join(",")
}

fn entries<'a>(config: &'a Props, key: &str) -> impl Iterator<Item = &'a str> {
    split_list(config.get(key).map_or("", String::as_str))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::flow::tests::props;

    #[test]
    fn an_entry_splits_at_its_last_dash() {
        let partitions = assigned_partitions(&props(&[(ASSIGNED_PARTITIONS, "a-b-0, t--12")])).unwrap();
        assert_eq!(partitions, [TopicPartition::new("a-b", 0), TopicPartition::new("t-", 12)]);
        assert_eq!(print_partitions(&partitions), "a-b-0,t--12");
        assert_eq!(assigned_partitions(&Props::new()), Ok(Vec::new()));
        for bad in ["t", "t-", "-1", "t-x", "t-0,,t-1", "t-99999999999"] {
            assert!(assigned_partitions(&props(&[(ASSIGNED_PARTITIONS, bad)])).is_err(), "{bad}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_group_id_survives_the_list(groups in prop::collection::vec("[a, %2C$é\u{a0}\t]{1,6}", 0..4)) {
            prop_assert_eq!(assigned_groups(&props(&[(ASSIGNED_GROUPS, &print_groups(&groups))])), groups);
        }
    }
}
