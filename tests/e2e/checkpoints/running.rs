//! A consumer that keeps up is always past the stored map, and still translates exactly.

use std::thread;

use rdkafka::consumer::CommitMode;

use super::*;

fn gauge(mirror: &Worker, group: &str) -> Option<bool> {
    let metrics = mirror.http().get("/metrics").text;
    let line = metrics.lines().find(|line| line.starts_with("tain_group_translation_exact") && line.contains(group));
    line.map(|line| line.ends_with(" 1"))
}

fn while_consuming(flow: &Flow, topic: &str, group: &str, look: impl FnOnce() + Send) {
    thread::scope(|scope| {
        let (looks, consumer) = (scope.spawn(look), flow.source.consumer(group, &[]));
        consumer.subscribe(&[topic]).unwrap();
        while !looks.is_finished() {
            while consumer.poll(Duration::ZERO).is_some() {}
            // It fails while there is nothing new to commit.
            _ = consumer.commit_consumer_state(CommitMode::Sync);
            thread::sleep(Duration::from_millis(100));
        }
    });
}

#[test]
fn a_running_consumer_is_exact_at_every_look_while_the_mirror_keeps_up() {
    let flow = Flow::shared();
    let (topic, group) = (flow.topic("orders", 1, &[]), flow.name("billing"));
    let traffic = Traffic::start(flow.source, &topic);
    let settings =
        syncing(&flow).with(flow.target_key("offset.flush.interval.ms"), 3000).with("tain.rest.access", "full");
    let mirror = Tain.mirror(&settings);
    let gauge = || gauge(&mirror, &group);
    traffic.wait_until_flowing(flow.target, &flow.remote(&topic));

    while_consuming(&flow, &topic, &group, || {
        wait_for_eq("the gauge", Some(true), gauge);
        for _ in 0..3 {
            assert_eq!(translated(&flow, &mirror, &group).1, "null");
            let report = report_when(&mirror, &group, |_| true);
            let row = &report["partitions"][0];
            assert_eq!((&report["exact"], &row["target_offset"]), (&true.into(), &row["source_offset"]));
            assert_eq!(gauge(), Some(true));
        }
        mirror.http().put("/connectors/MirrorSourceConnector/pause", &Value::Null).expect(202);
        wait_for_eq("the gauge to fall with the copy behind", Some(false), gauge);
        report_when(&mirror, &group, |it| it["partitions"][0]["reason"] == "the group is ahead of the copy");
    });
}

#[test]
fn the_gauge_stays_up_when_the_map_is_stored_in_the_middle_of_a_round() {
    let flow = Flow::shared();
    let (topic, group) = (flow.topic("orders", 1, &[]), flow.name("billing"));
    let (traffic, far) = (Traffic::start(flow.source, &topic), Proxy::to_cluster(flow.target));
    let settings = (syncing(&flow))
        .with(flow.target_key("bootstrap.servers"), far.bootstrap())
        .with(flow.target_key("offset.flush.interval.ms"), 1300)
        .with("sync.group.offsets.enabled", false)
        .with("tain.rest.access", "full");
    let mirror = Tain.mirror(&settings);
    traffic.wait_until_flowing(flow.target, &flow.remote(&topic));

    while_consuming(&flow, &topic, &group, || {
        wait_for_eq("the gauge", Some(true), || gauge(&mirror, &group));
        // Translating then takes long enough for the map to pass the commit meanwhile.
        far.delay(Duration::from_millis(200));
        let checkpoints = || flow.target.end_offsets(&flow.source_key("checkpoints.internal"))[0];
        let enough = checkpoints() + 10;
        wait_until("ten rounds", || {
            assert_eq!(gauge(&mirror, &group), Some(true));
            checkpoints() >= enough
        });
    });
}
