//! A members topic that is down, or has lost its log.

use std::fs;

use super::*;

fn members_topic(flow: &Flow) -> String {
    format!("mm2-members.{}-mm2.internal", flow.source_alias)
}

#[test]
fn copying_goes_on_while_the_members_topic_takes_no_write() {
    const TIMEOUT_SECONDS: usize = 6;
    let busy = Busy::start();
    let settings = (busy.flow.settings())
        .with(busy.flow.target_key("session.timeout.ms"), TIMEOUT_SECONDS * 1000)
        .with("tain.members.grace.ms", 600_000);
    let workers = [Tain.mirror(&settings), Tain.mirror(&settings)];
    let before = busy.shared_by(&workers);

    let topic = members_topic(&busy.flow);
    busy.flow.target.set_topic_config(&topic, "max.message.bytes", Some("1"));
    agree(&workers, |view| view.notes.iter().any(|note| note.contains(&topic) && note.contains("Writing goes on")));
    // A partition gets at most 100 records a second, so every lease from a renewal is over by then.
    let late = busy.traffic.sent().count + TIMEOUT_SECONDS * 100 * PARTITIONS;
    wait_until("a timeout's worth of traffic", || busy.traffic.sent().count > late);
    busy.wait_until_flowing();

    busy.flow.target.set_topic_config(&topic, "max.message.bytes", None);
    let after = agree(&workers, |view| view.notes.is_empty());
    assert_eq!((after.generation, after.owners()), (before.generation, before.owners()));
    busy.assert_copied_exactly();
}

#[test]
fn copying_resumes_when_the_members_topic_loses_its_log_and_generations_go_back() {
    let target = Cluster::start();
    let flow = Flow::between(shared::a(), &target);
    let (orders, topic) = (flow.topic("orders", 2, &[]), members_topic(&flow));
    target.create_topic(&topic, 1, &[]);
    target.produce(&topic, numbered(0..1000, 1));
    let traffic = Traffic::start(flow.source, &orders);
    let worker = Tain.mirror(&flow.settings().with("tain.members.grace.ms", 0));
    traffic.wait_until_flowing(&target, &flow.remote(&orders));
    assert!(agree([&worker], |_| true).generation >= Some(1000));

    target.broker(0).terminate();
    fs::remove_dir_all(target.log_dir(0).join(format!("{topic}-0"))).unwrap();
    target.start_broker(0);
    agree([&worker], |view| view.generation < Some(1000));
    traffic.wait_until_flowing(&target, &flow.remote(&orders));
    let audit = traffic.stop().audit(&target, &flow.remote(&orders));
    assert_eq!(audit, Audit { repeated: audit.repeated, ..Audit::default() });
}
