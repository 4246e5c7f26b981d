//! `tain seek` moves the place from which a mirror copies.

use super::*;

#[test]
fn a_seek_passes_a_poison_record_once_and_verify_then_misses_it() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 2, &[]);
    let copy = flow.remote(&topic);
    flow.target.create_topic(&copy, 2, &[("max.message.bytes", "10000")]);
    flow.source
        .produce(&topic, numbered(0..3, 1).into_iter().chain([Record::new(vec![0; 20_000])]).chain(numbered(3..6, 1)));
    let settings = brisk(&flow).with("sync.topic.configs.enabled", false);
    let (worker, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    worker.wait_for_log(&[&format!("{topic}-0"), "max.message.bytes"]);
    let past_it = ["--topic", &topic, "--partition", "0", "--to", "4"];

    operator.says("seek", &[&past_it[..], &["--dry-run"]].concat(), 0, &["dry run"]);
    assert!(flow.target.read(&map_topic(&flow)).iter().all(|record| !record.key_text().contains("seek")));
    operator.says("seek", &[&past_it[..], &["--timeout", "2m"]].concat(), 0, &["obeyed"]);

    assert_each_once(&flow.target.wait_for_records(&copy, 6), 0..6);
    assert_eq!(worker.terminate(), 0);
    worker.start_again();
    flow.source.produce(&topic, numbered(6..8, 1));
    assert_each_once(&flow.target.wait_for_records(&copy, 8), 0..8);
    let missing = format!("{topic}-0: offset 3 has no copy");
    operator.says("verify", &["--timeout", "2m"], 1, &[&missing, "1 of 2 partitions; 8 records matched"]);
}

#[test]
fn a_mirror_can_start_from_a_time_or_from_a_group() {
    const START_OF_2020: i64 = 1_577_836_800_000;
    let flow = Flow::shared();
    let [by_time, by_group] = ["by-time", "by-group"].map(|name| flow.topic(name, 2, &[("retention.ms", "-1")]));
    let stamped = (0..).zip(numbered(0..20, 2)).map(|(second, it)| it.with_timestamp(START_OF_2020 + second * 1000));
    flow.source.produce(&by_time, stamped);
    flow.source.produce(&by_group, numbered(0..20, 2));
    flow.source.commit(&flow.name("old"), &by_group, &[(0, 8), (1, 8)]);
    let settings = brisk(&flow);
    let operator = Operator::new(&flow, &settings);

    let report = operator.json("seek", &["--topic", &by_time, "--to", "2020-01-01T00:00:13Z", "--timeout", "0"], 0);
    assert_eq!(column(&report["partitions"], "offset"), json!([7, 6]));
    let group = format!("group:{}", flow.name("old"));
    operator.says("seek", &["--topic", &by_group, "--to", &group, "--timeout", "1s"], 1, &["when a task next runs"]);
    let _worker = Tain.mirror(&settings);

    assert_each_once(&flow.target.wait_for_records(&flow.remote(&by_time), 7), 13..20);
    assert_each_once(&flow.target.wait_for_records(&flow.remote(&by_group), 4), 16..20);
}
