//! A record that the target refuses holds back its own partition, and no other.

use super::*;

/// Sets `config` on the copy, writes `poison` in the middle of a batch, and lifts `config` again.
fn assert_blocks_until_lifted(config: (&str, &str), poison: Record, kind: &str) {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 2, &[]);
    let remote = flow.remote(&topic);
    flow.target.create_topic(&remote, 2, &[config]);
    let mut records: Vec<_> = named("r", 9).into_iter().map(|record| record.with_key("k")).collect();
    records[6] = poison;
    flow.source.produce_batches(&topic, Codec::Lz4, records.len(), records);

    let tain = Tain.mirror(&flow.settings().with("sync.topic.configs.enabled", false));

    let problem = wait_for_problem(&tain, kind);
    assert_eq!(problem["subject"], format!("partition {topic}-0"));
    assert!(problem["cause"].as_str().unwrap().contains("offset 6"), "{problem}");
    assert!(problem["remedy"].as_str().unwrap().contains(config.0), "{problem}");
    flow.source.produce(&topic, [Record::new("elsewhere").with_key("k").in_partition(1)]);
    wait_for_eq("all before the refused record", [6, 1], || flow.target.end_offsets(&remote));

    flow.target.set_topic_config(&remote, config.0, None);
    flow.assert_mirrored(&topic);
    wait_until("the problem to end", || problems(&tain).is_some_and(|problems| problems.is_empty()));
}

#[test]
fn a_null_key_bound_for_a_compacted_topic_blocks_its_partition() {
    assert_blocks_until_lifted(("cleanup.policy", "compact"), Record::new("keyless"), "invalid_record");
}

#[test]
fn a_timestamp_that_the_target_refuses_blocks_its_partition() {
    let ancient = Record::new("ancient").with_timestamp(1);
    assert_blocks_until_lifted(("message.timestamp.before.max.ms", "86400000"), ancient, "invalid_timestamp");
}
