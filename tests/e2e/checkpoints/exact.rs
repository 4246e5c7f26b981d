//! Logs of every shape, on which translation must be exact.

use super::*;

fn commit_each(flow: &Flow, topic: &str, commits: &[i64]) {
    commits.iter().for_each(|&commit| _ = group_at(flow, topic, commit));
}

#[test]
fn a_long_log_translates_anywhere_whenever_the_commit_came_and_after_a_restart() {
    let flow = Flow::shared();
    let topic = shifted_topic(&flow, "long", &[]);
    flow.source.produce(&topic, numbered(0..50_000, 1));
    let (before, after, after_restart) = ([0, 1, 31_337], [4_999, 50_001], [2, 49_999]);
    commit_each(&flow, &topic, &before);

    let tain = Tain.mirror(&syncing(&flow));

    assert_resume_exactly(&flow, &tain, &topic, &before);
    commit_each(&flow, &topic, &after);
    assert_resume_exactly(&flow, &tain, &topic, &after);
    assert_eq!(tain.terminate(), 0);
    commit_each(&flow, &topic, &after_restart);
    tain.start_again();
    assert_resume_exactly(&flow, &tain, &topic, &after_restart);
    assert_eq!(checkpoints(&flow, &format!("{topic}-at-31337")).last(), Some(&(31_337, 31_337 + SHIFT)));
}

#[test]
fn a_commit_in_a_compacted_gap_lands_on_the_next_record() {
    let flow = Flow::shared();
    let compact = [("cleanup.policy", "compact"), ("segment.ms", "100"), ("min.cleanable.dirty.ratio", "0.01")];
    let topic = shifted_topic(&flow, "compacted", &compact);
    let producer = flow.source.producer(&[]);
    producer.send(&topic, numbered(0..100, 1));
    producer.send(&topic, [numbered(0..10, 1), numbered(40..60, 1), numbered(99..100, 1)].concat());
    wait_until("the log to be compacted", || {
        producer.send(&topic, [Record::new("roll").with_key(unique("roll"))]);
        flow.source.read(&topic).iter().filter(|record| record.offset < 100).count() == 69
    });
    let commits = [0, 10, 39, 40, 55, 60, 99, 115];
    commit_each(&flow, &topic, &commits);

    let tain = Tain.mirror(&syncing(&flow));

    assert_resume_exactly(&flow, &tain, &topic, &commits);
}

#[test]
fn markers_and_aborted_ranges_are_stepped_over_in_the_middle_and_at_the_end() {
    let flow = Flow::shared();
    let topic = shifted_topic(&flow, "payments", &[]);
    let producer = flow.source.producer(&[("transactional.id", &topic)]);
    // Three records and a marker each.
    for (start, commits) in [(0, true), (3, false), (6, true), (9, false)] {
        producer.begin();
        producer.send(&topic, numbered(start..start + 3, 1));
        if commits { producer.commit() } else { producer.abort() }
    }
    wait_for_eq("the last marker", [16], || flow.source.end_offsets(&topic));
    let commits = [2, 3, 4, 6, 8, 9, 11, 13, 16];
    commit_each(&flow, &topic, &commits);

    let tain = Tain.mirror(&syncing(&flow));

    assert_resume_exactly(&flow, &tain, &topic, &commits);
}

#[test]
fn a_source_whose_start_was_deleted_translates_from_before_its_start() {
    let flow = Flow::shared();
    let topic = shifted_topic(&flow, "trimmed", &[]);
    flow.source.produce_batches(&topic, Codec::Lz4, 100, numbered(0..300, 1));
    let commits = [20, 150, 151, 300];
    commit_each(&flow, &topic, &commits);
    flow.source.delete_records(&topic, 0, 150);

    let tain = Tain.mirror(&syncing(&flow));

    assert_resume_exactly(&flow, &tain, &topic, &commits);
}

#[test]
fn merged_and_split_batches_translate_record_by_record() {
    let flow = Flow::shared();
    let topic = shifted_topic(&flow, "reshaped", &[]);
    flow.target.set_topic_config(&flow.remote(&topic), "max.message.bytes", Some("20000"));
    flow.source.produce_batches(&topic, Codec::None, 1, numbered(0..100, 1));
    flow.source.produce_batches(&topic, Codec::None, 200, events(100..300, 1));
    let commits = [1, 57, 100, 163, 299];
    commit_each(&flow, &topic, &commits);

    let tain = Tain.mirror(&syncing(&flow));

    assert_resume_exactly(&flow, &tain, &topic, &commits);
    let copied = flow.target.batches(&flow.remote(&topic), 0).len();
    assert!((6..50).contains(&copied), "101 batches became {copied}, so they were not both merged and split");
}

/// KAFKA-10048.
#[test]
fn a_group_on_an_empty_or_emptied_partition_reads_the_first_record_that_comes() {
    let flow = Flow::shared();
    let [empty, emptied] = ["empty", "emptied"].map(|stem| shifted_topic(&flow, stem, &[]));
    flow.source.produce(&emptied, numbered(0..40, 1));
    flow.source.delete_records(&emptied, 0, 40);
    commit_each(&flow, &empty, &[0]);
    commit_each(&flow, &emptied, &[0, 40]);

    let tain = Tain.mirror(&syncing(&flow));

    assert_resume_exactly(&flow, &tain, &empty, &[0]);
    assert_resume_exactly(&flow, &tain, &emptied, &[0, 40]);
}

#[test]
fn a_group_ahead_of_the_copy_waits_at_its_end_and_then_becomes_exact() {
    let flow = Flow::shared();
    let topic = shifted_topic(&flow, "held", &[]);
    flow.source.produce(&topic, numbered(0..10, 1));
    // The copy stops at an open transaction, though a group that reads uncommitted does not.
    let producer = flow.source.producer(&[("transactional.id", &topic), ("transaction.timeout.ms", "600000")]);
    producer.begin();
    producer.send(&topic, numbered(10..30, 1));
    let group = group_at(&flow, &topic, 25);

    let tain = Tain.mirror(&syncing(&flow));

    wait_for_sync(&flow, &group, &topic, SHIFT + 10);
    let report = report_when(&tain, &group, |report| report["exact"] == false);
    assert_eq!(report["partitions"][0]["reason"], "the group is ahead of the copy");
    producer.commit();
    flow.source.wait_for_records(&topic, 30);
    assert_resume_exactly(&flow, &tain, &topic, &[25]);
}

#[test]
fn a_group_behind_the_targets_retention_starts_at_what_is_left() {
    let flow = Flow::shared();
    let topic = shifted_topic(&flow, "expired", &[]);
    flow.source.produce(&topic, numbered(0..30, 1));
    let tain = Tain.mirror(&syncing(&flow));
    flow.assert_mirrored(&topic);
    flow.target.delete_records(&flow.remote(&topic), 0, SHIFT + 20);

    let group = group_at(&flow, &topic, 5);

    wait_for_sync(&flow, &group, &topic, SHIFT + 20);
    assert_eq!(report_when(&tain, &group, |_| true)["exact"], false);
    assert_eq!(next_record(&join_on_target(&flow, &group, &topic, "classic")).value_text(), "value-20");
}
