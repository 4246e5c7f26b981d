//! Rights that are missing, and a rollback that is cut short.

use tain_kafka::admin::Operation::{Delete, Describe, DescribeConfigs, Read, Write};
use tain_kafka::admin::ResourceType::{Group, Topic, TransactionalId};

use super::*;
use crate::security::broker::{PASSWORD, broker, login};
use crate::security::rights::allow;

const DELETE_RECORDS: i16 = 21;
const WINDOWED: [(&str, &str); 1] = [("cleanup.policy", "compact,delete")];

fn as_user(settings: Properties, alias: &str, user: &str) -> Properties {
    settings
        .with_all(login("SASL", "PLAIN", user, PASSWORD).iter().map(|(key, value)| (format!("{alias}.{key}"), value)))
}

#[test]
fn rights_that_the_source_withholds_are_named_until_they_are_granted() {
    let flow = Flow::between(broker(), shared::b());
    let (app, source, alias, prefix) =
        (Played::new(&flow, &[]), flow.source, flow.source_alias.clone(), flow.name("app-*"));
    app.begin(source);
    [&app.input, &app.repartition]
        .into_iter()
        .for_each(|topic| allow("reader", Topic, topic, &[Read, DescribeConfigs]));
    allow("reader", Group, &app.group, &[Describe]);
    let estate = Estate::start(flow, |settings| {
        as_user(settings, &alias, "reader")
            .with(format!("{alias}.tain.read.only"), true)
            .with("sync.topic.acls.enabled", false)
    });
    estate.await_finding("Tain may not see whether it has internal topics");

    // Only the coordinator can say that this transaction is not ending.
    let producer =
        source.producer(&[("transactional.id", &format!("{}-0", app.group)), ("transaction.timeout.ms", "900000")]);
    producer.begin();
    producer.send(&app.repartition, numbered(4..5, 1));
    let (flow, open_end) = (&estate.flow, source.end_offsets(&app.repartition));
    allow("reader", Topic, &prefix, &[Read, DescribeConfigs]);
    flow.target.read_until(&map_topic(flow), "a point in doubt", |all| {
        all.iter().any(|it| it.value_text().contains("TRANSACTIONAL_ID"))
    });

    allow("reader", TransactionalId, &prefix, &[Describe]);
    // The flow itself need not be ready, since a transaction that stays open comes to block its partition.
    let now = tain_kafka::epoch_millis();
    wait_for_eq("a new point with no doubt", json!([true, "exactly_once", null]), || {
        let report: Value = serde_json::from_str(&estate.operator.run("ready", &["--json"]).stdout).unwrap_or_default();
        let application = &report["applications"][0];
        json!([application["point_at"].as_i64() > Some(now), application["guarantee"], application["doubt"]])
    });
    assert_eq!(source.end_offsets(&app.repartition), open_end);
}

#[test]
fn a_windowed_store_waits_for_its_right_and_a_rollback_that_was_killed_is_finished_by_the_next() {
    let flow = Flow::between(shared::a(), broker());
    let (app, target) = (Played::new(&flow, &WINDOWED), flow.target);
    app.begin(flow.source);
    let estate = Estate::start(flow, |settings| settings);
    let (flow, settings) = (&estate.flow, estate.settings.clone());
    estate.await_point();
    estate.run_ahead_of_the_input(&app);
    for name in [flow.name("*"), map_topic(flow)] {
        allow("writer", Topic, &name, &[Read, Write, DescribeConfigs]);
    }
    allow("writer", Group, &app.group, &[Read]);
    let writer = Operator::new(flow, &as_user(settings.clone(), &flow.target_alias, "writer"));

    writer.says("ready", &[], 1, &[&format!("Tain lacks Delete on topic {}", app.changelog)]);
    writer.says("failover", &[], 1, &["NOT MOVED", "Tain lacks Delete"]);
    assert_eq!((app.table(target), target.committed(&app.group, &app.input)), ("a=2,b=1,c=1".into(), vec![None]));

    let link = Proxy::to_cluster(target);
    link.intercept(|exchange| if exchange.api_key == DELETE_RECORDS { Verdict::Swallow } else { Verdict::Deliver });
    let cut_short = Operator::new(flow, &settings.with(flow.target_key("bootstrap.servers"), link.bootstrap()));
    let failover = Process::start("tain failover", cut_short.command("failover", &[]));
    wait_until("the old records to go", || target.start_offsets(&app.changelog) != [0]);
    failover.kill();
    assert_eq!(target.committed(&app.group, &app.input), [None]);

    allow("writer", Topic, &app.changelog, &[Delete]);
    eventually("the right to count", || match writer.run("failover", &[]) {
        Output { code: 0, .. } => Ok(()),
        output => Err(output.stdout + &output.stderr),
    });
    let left =
        Vec::from_iter(target.read(&app.changelog).iter().map(|it| format!("{}={}", it.key_text(), it.value_text())));
    assert_eq!(
        (left, app.unread(target)),
        (vec!["a=1".into(), "b=1".into()], vec!["value-2".into(), "value-3".into()])
    );
    assert_eq!(target.committed(&app.group, &app.input), [Some(4)]);
}
