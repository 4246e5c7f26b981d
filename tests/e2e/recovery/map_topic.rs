//! What the map topic is made to hold, and what it says once it is compacted.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

fn map_topic(flow: &Flow) -> String {
    format!("mm2-offset-map.{}.internal", flow.source_alias)
}

#[test]
fn a_former_owners_late_records_change_nothing_even_once_they_are_compacted() {
    let flow = Flow::shared();
    let (topic, group, map) = (flow.topic("orders", 1, &[]), flow.name("billing"), map_topic(&flow));
    flow.source.produce(&topic, named("first", 10));
    let tain = Tain.mirror(&flow.settings());
    flow.assert_mirrored(&topic);
    assert_eq!(tain.terminate(), 0);
    let late = flow.target.read(&map);

    flow.source.produce(&topic, named("second", 10));
    tain.start_again();
    flow.assert_mirrored(&topic);
    assert_eq!(tain.terminate(), 0);
    flow.target.produce(&map, &late);

    flow.source.commit(&group, &topic, &[(0, 15)]);
    let translated = || {
        let mut command = tain_rig::tain(&["translate"]);
        let name = format!("{}->{}", flow.source_alias, flow.target_alias);
        let output =
            run(command.arg(tain.settings_file()).args(["--flow", &name, "--group", &group, "--json"])).success();
        let report: Value = serde_json::from_str(&output).unwrap();
        let placed = &report["partitions"][0];
        (placed["new_offset"].clone(), placed["exact"].clone())
    };
    assert_eq!(translated(), (15.into(), true.into()));

    for (key, value) in [("segment.ms", "100"), ("min.cleanable.dirty.ratio", "0.01")] {
        flow.target.set_topic_config(&map, key, Some(value));
    }
    wait_until("the map topic to be compacted", || {
        flow.target.produce(&map, [Record::default().with_key(r#"{"mark":{"group":"roll"}}"#)]);
        let keys =
            Vec::from_iter(flow.target.read(&map).iter().map(Record::key_text).filter(|it| !it.contains("roll")));
        BTreeSet::from_iter(&keys).len() == keys.len()
    });
    assert_eq!(translated(), (15.into(), true.into()));

    flow.source.produce(&topic, named("third", 10));
    tain.start_again();
    flow.assert_mirrored(&topic);
}

#[test]
fn blocked_partitions_are_retried_without_a_write_to_the_map_topic() {
    const PARTITIONS: usize = 20;
    const MARKER: &[u8] = b"oversized";
    let flow = Flow::shared();
    let (refused, overtaken) = (flow.topic("refused", PARTITIONS, &[]), flow.topic("overtaken", 1, &[]));
    let (remote, map) = (flow.remote(&refused), map_topic(&flow));
    let in_each = |record: Record| (0..PARTITIONS as i32).map(move |partition| record.clone().in_partition(partition));
    flow.target.create_topic(&remote, PARTITIONS, &[("max.message.bytes", "1000")]);
    flow.source.produce(&overtaken, named("copied", 2));
    let target = Proxy::to_cluster(flow.target);
    let tain = Tain.mirror(
        &flow
            .settings()
            .with(flow.target_key("bootstrap.servers"), target.bootstrap())
            .with("sync.topic.configs.enabled", false)
            .with("tain.on.data.loss", "block"),
    );
    flow.assert_mirrored(&overtaken);
    assert_eq!(tain.terminate(), 0);

    // One topic is blocked as it is opened, and the other by a write.
    flow.source.produce(&overtaken, named("lost", 2));
    flow.source.delete_records(&overtaken, 0, 4);
    flow.source.produce(&refused, in_each(Record::new("small")));
    flow.source.produce(&refused, in_each(Record::new([MARKER, &[b'x'; 2000]].concat())));
    let attempts = Arc::new(AtomicUsize::new(0));
    let counted = attempts.clone();
    target.intercept(move |exchange| {
        let sent = exchange.request.windows(MARKER.len()).filter(|bytes| *bytes == MARKER).count();
        counted.fetch_add(sent, Ordering::Relaxed);
        Verdict::Deliver
    });
    let await_retries = |rounds: usize| {
        let wanted = attempts.load(Ordering::Relaxed) + rounds * PARTITIONS;
        wait_until("the partitions to be retried", || attempts.load(Ordering::Relaxed) >= wanted);
    };
    tain.start_again();
    wait_for_problem(&tain, "data_lost");
    await_retries(5);

    // The connectors' observations go by the clock, however many partitions are retried.
    let is_timed = |record: &Record| {
        [r#"{"observer""#, r#"{"watermarks""#, r#"{"no_groups""#].iter().any(|it| record.key_text().starts_with(it))
    };
    let last_of_tasks = || flow.target.read(&map).into_iter().rfind(|record| !is_timed(record)).map(|it| it.offset);
    let before = last_of_tasks();
    flow.target.produce(&remote, in_each(Record::new("local")));
    await_retries(2);
    assert_eq!(last_of_tasks(), before);

    flow.target.set_topic_config(&remote, "max.message.bytes", None);
    let mut copies = flow.target.wait_for_records(&remote, 3 * PARTITIONS);
    copies.retain(|record| record.value_text() != "local");
    assert_same_records(&flow.source.read(&refused), &copies);
}
