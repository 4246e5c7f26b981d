//! A copy is as safe as its source, and what someone else set on it stays.

use super::*;

const DAY: i64 = 86_400_000;

fn retention(flow: &Flow, topic: &str) -> Option<i64> {
    flow.target.topic_configs(&flow.remote(topic)).get("retention.ms").map(|value| value.parse().unwrap())
}

fn set_retention(cluster: &Cluster, topic: &str, days: i64) {
    cluster.set_topic_config(topic, "retention.ms", Some(&(days * DAY).to_string()));
}

#[test]
fn a_config_that_someone_else_set_on_a_copy_stays_and_is_reported() {
    let flow = Flow::shared();
    let week = (7 * DAY).to_string();
    let [raised, in_outage, inherited, followed] =
        ["raised", "in-outage", "inherited", "followed"].map(|stem| flow.topic(stem, 1, &[("retention.ms", &week)]));
    flow.source.set_topic_config(&inherited, "retention.ms", None);
    // As MirrorMaker or an earlier Tain left it.
    flow.target.create_topic(&flow.remote(&followed), 1, &[("retention.ms", &week), ("segment.ms", "900000")]);
    let tain = Tain.mirror(&eager(&flow));
    tain.wait_for_log(&["WARN", &followed, "segment.ms=900000"]);
    [&raised, &in_outage, &inherited].iter().for_each(|topic| flow.target.wait_for_topic(&flow.remote(topic)));

    set_retention(flow.target, &flow.remote(&raised), 30);
    tain.wait_for_log(&["WARN", &raised, &format!("retention.ms={} (the source has {week})", 30 * DAY)]);
    assert_eq!(tain.terminate(), 0);
    [&in_outage, &inherited].iter().for_each(|topic| set_retention(flow.target, &flow.remote(topic), 30));
    [&raised, &in_outage, &followed].iter().for_each(|topic| set_retention(flow.source, topic, 2));
    tain.start_again();

    let all = [&followed, &in_outage, &inherited, &raised];
    wait_for_eq("the reports", all.map(|topic| format!("configs of topic {topic}: configs_differ")).to_vec(), || {
        problems(&tain)
    });
    wait_for_eq("the retentions", [2, 30, 30, 30].map(|days| Some(days * DAY)), || all.map(|it| retention(&flow, it)));

    // The remedy that the report gives.
    flow.target.set_topic_config(&flow.remote(&raised), "retention.ms", None);
    wait_for_eq("the copy to follow again", Some(2 * DAY), || retention(&flow, &raised));
    wait_until("its report to end", || !problems(&tain).concat().contains(&raised));
}

#[test]
fn a_copy_gets_its_sources_replicas_retention_and_timestamps_whatever_the_targets_defaults() {
    let hasty =
        Cluster::builder().brokers(3).set("log.retention.ms", 3_600_000).set("log.cleanup.policy", "compact,delete");
    let hasty = hasty.set("log.retention.bytes", 1 << 30).set("log.message.timestamp.type", "LogAppendTime").start();
    let flow = Flow::between(shared::a(), &hasty);
    let [created, by_hand] = ["created", "by-hand"].map(|stem| flow.topic(stem, 1, &[]));
    hasty.create_topic(&flow.remote(&by_hand), 1, &[]);
    let yesterday = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64 - DAY;
    flow.source.produce(&created, [Record::new("old, and without a key").with_timestamp(yesterday)]);
    let routing = Flow::between(shared::a(), &hasty);
    let dated = routing.topic("dated", 1, &[("retention.bytes", "123456789")]);
    routing.source.produce(&dated, [Record::new("old").with_timestamp(yesterday)]);
    let within = Flow::between(&hasty, &hasty);
    let replicated = within.name("replicated");
    hasty.create_topic(&replicated, 1, &[]);

    let _tain = Tain.mirror(&eager(&flow).without("replication.factor"));
    let _router = Tain.mirror(
        &eager(&routing)
            .with(routing.key("transforms"), "date")
            .with(routing.key("transforms.date.type"), "org.apache.kafka.connect.transforms.TimestampRouter")
            .with(routing.key("transforms.date.timestamp.format"), "'ever'"),
    );
    let _other = Tain.mirror(
        &eager(&within)
            .without("replication.factor")
            .with("offset.storage.replication.factor", 2)
            .with("offset-syncs.topic.replication.factor", 1),
    );

    let kept = |topic: &str| {
        let configs = hasty.topic_configs(&flow.remote(topic));
        let keys = ["cleanup.policy", "retention.ms", "retention.bytes", "message.timestamp.type"];
        keys.map(|key| configs.get(key).cloned().unwrap_or_default())
    };
    hasty.wait_for_topic(&flow.remote(&created));
    let defaults = ["delete", "-1", "-1", "CreateTime"].map(String::from);
    assert_eq!(kept(&created), defaults);
    wait_for_eq("an existing copy to keep as much", kept(&created), || kept(&by_hand));
    // An override comes and goes, and the source's default is back, not the target's.
    set_retention(flow.source, &created, 2);
    wait_for_eq("the override", Some(2 * DAY), || retention(&flow, &created));
    flow.source.set_topic_config(&created, "retention.ms", None);
    wait_for_eq("the source's default", defaults, || kept(&created));
    flow.assert_mirrored(&created);
    let routed = format!("{}-ever", routing.remote(&dated));
    assert_same_records(&routing.source.read(&dated), &hasty.wait_for_records(&routed, 1));
    assert_eq!(hasty.topic_configs(&routed)["retention.bytes"], "123456789");

    let internal = |kind| format!("mm2-{kind}.{}.internal", within.source_alias);
    let replicas = [within.remote(&replicated), internal("offsets"), internal("offset-map")].map(|topic| {
        hasty.wait_for_topic(&topic);
        hasty.replicas(&topic)[0].len()
    });
    assert_eq!(replicas, [3, 2, 2]);
}
