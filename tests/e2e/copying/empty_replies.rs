//! Fetches below the log's end that bring no record and no error. A proxy stands in for tiered storage.

use std::fs;
use std::time::Duration;

use super::*;

fn verify(flow: &Flow, settings: &Properties) -> Output {
    let name = format!("{}->{}", flow.source_alias, flow.target_alias);
    run(tain(&["verify", "--flow", &name, "--timeout", "3s"]).arg(scratch_file("mm2.properties", settings.to_string())))
}

/// The map is stored a little after the copies.
#[track_caller]
fn wait_until_verified(flow: &Flow, settings: &Properties, records: usize) {
    eventually(&format!("verify to compare {records} records"), || match verify(flow, settings) {
        Output { code: 0, stdout, .. } if stdout.contains(&format!("{records} records")) => Ok(()),
        Output { stdout, stderr, .. } => Err(stdout + &stderr),
    });
}

fn committing_often(flow: &Flow) -> Properties {
    flow.settings().with(flow.target_key("offset.flush.interval.ms"), 500)
}

#[test]
fn records_that_are_slow_to_read_are_waited_for_and_those_that_never_come_are_an_error() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 1, &[]);
    flow.source.produce(&topic, numbered(0..10, 1));
    let [source, target] = [flow.source, flow.target].map(Proxy::to_cluster);
    let settings = committing_often(&flow).with(flow.source_key("bootstrap.servers"), source.bootstrap());
    let tain = Tain.mirror(&settings);
    flow.assert_mirrored(&topic);
    wait_until_verified(&flow, &settings, 10);

    source.withhold_records(Duration::MAX);
    let impatient = ["", "consumer."].map(|client| (flow.source_key(&format!("{client}request.timeout.ms")), 8000));
    let output = verify(&flow, &settings.clone().with_all(impatient));
    let printed = output.stdout + &output.stderr;
    let cause = format!("serves no record of {topic}-0 from offset 0, though the log goes on to 10");
    assert!(output.code == 1 && printed.contains(&cause), "{}: {printed}", output.code);

    source.heal();
    let starved = source.withhold_records(Duration::from_millis(900));
    flow.source.produce(&topic, numbered(10..20, 1));
    flow.assert_mirrored(&topic);
    assert!(starved.count() > 0);

    // The map and the copy are slow too. Only a command reads them here.
    target.withhold_records(Duration::from_millis(900));
    wait_until_verified(&flow, &settings.with(flow.target_key("bootstrap.servers"), target.bootstrap()), 20);
    drop(tain);
}

#[test]
fn copies_that_a_crash_left_uncommitted_are_not_repeated_while_the_source_withholds_records() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 1, &[]);
    flow.source.produce(&topic, numbered(0..10, 1));
    let source = Proxy::to_cluster(flow.source);
    let settings = (flow.settings().with(flow.source_key("bootstrap.servers"), source.bootstrap()))
        .with(flow.target_key("offset.flush.interval.ms"), 3_600_000)
        .with_all(["", "consumer."].map(|client| (flow.source_key(&format!("{client}request.timeout.ms")), 5000)));
    let tain = Tain.mirror(&settings);
    flow.assert_mirrored(&topic);
    tain.kill();

    source.withhold_records(Duration::MAX);
    tain.start_again();
    tain.wait_for_log(&["WARN", &format!("{topic}-0")]);
    source.heal();

    flow.source.produce(&topic, numbered(10..20, 1));
    flow.assert_mirrored(&topic);
}

#[test]
fn a_log_whose_last_batches_were_compacted_away_is_read_to_its_end() {
    let source = Cluster::start();
    let flow = Flow::between(&source, shared::b());
    let topic = flow.topic("table", 1, &[("cleanup.policy", "compact")]);
    source.produce(&topic, (0..10).map(|number| Record::new("value").with_key(number.to_string())));
    // What an older cleaner leaves: an empty active segment, and no batch for the offsets just before it.
    source.broker(0).terminate();
    fs::write(source.log_dir(0).join(format!("{topic}-0/{:020}.log", 15)), []).unwrap();
    source.start_broker(0);
    assert_eq!(source.end_offsets(&topic), [15]);

    let settings = committing_often(&flow);
    let tain = Tain.mirror(&settings);

    flow.target.wait_for_records(&flow.remote(&topic), 10);
    wait_for_eq("the lag", Some(0), || {
        tain.http().poll("/tain/v1/lag")?["connectors"][0]["partitions"][0]["lag"].as_i64()
    });
    wait_until_verified(&flow, &settings, 10);
}

#[test]
fn a_source_that_keeps_withholding_records_is_a_problem_until_it_gives_them() {
    let flow = Flow::shared();
    let (topic, source) = (flow.topic("orders", 1, &[]), Proxy::to_cluster(flow.source));
    flow.source.produce(&topic, numbered(0..10, 1));
    let tain = Tain.mirror(&flow.settings().with(flow.source_key("bootstrap.servers"), source.bootstrap()));
    flow.assert_mirrored(&topic);

    source.withhold_records(Duration::MAX);
    flow.source.produce(&topic, numbered(10..20, 1));
    tain.wait_for_log(&[&topic, "gives no records from offset 10 on"]);

    source.heal();
    flow.source.produce(&topic, numbered(20..30, 1));
    flow.assert_mirrored(&topic);
    wait_for_eq("a clean status", 0, || run(&tain_rig::tain(&["status", "--url", &tain.url()])).code);
}
