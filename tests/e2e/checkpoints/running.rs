//! A consumer that keeps up is always past the stored map, and still translates exactly.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use rdkafka::consumer::CommitMode;

use super::*;

#[test]
fn a_running_consumer_is_exact_at_every_look_while_the_mirror_keeps_up() {
    let flow = Flow::shared();
    let (topic, group) = (flow.topic("orders", 1, &[]), flow.name("billing"));
    let traffic = Traffic::start(flow.source, &topic);
    let settings =
        syncing(&flow).with(flow.target_key("offset.flush.interval.ms"), 3000).with("tain.rest.access", "full");
    let (mirror, is_done) = (Tain.mirror(&settings), AtomicBool::new(false));
    let gauge = || {
        let metrics = mirror.http().get("/metrics").text;
        let line =
            metrics.lines().find(|line| line.starts_with("tain_group_translation_exact") && line.contains(&group));
        line.map(|line| line.ends_with(" 1"))
    };
    traffic.wait_until_flowing(flow.target, &flow.remote(&topic));

    thread::scope(|scope| {
        scope.spawn(|| {
            let consumer = flow.source.consumer(&group, &[]);
            consumer.subscribe(&[&topic]).unwrap();
            while !is_done.load(Ordering::Relaxed) {
                while consumer.poll(Duration::ZERO).is_some() {}
                // It fails while there is nothing new to commit.
                _ = consumer.commit_consumer_state(CommitMode::Sync);
                thread::sleep(Duration::from_millis(100));
            }
        });
        let looks = scope.spawn(|| {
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
        let outcome = looks.join();
        is_done.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });
}
