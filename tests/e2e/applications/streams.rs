//! Real Kafka Streams applications under exactly-once, with a repartition, a windowed store and a join.

use std::time::Duration;

use super::*;

/// Cuts the mirror off while the application is busy, with the copy of one topic behind the others. Then fails over.
fn disaster(estate: &Estate, app: &mut StreamsApp, running: Process, behind: &str) {
    let Estate { flow, link, operator, .. } = estate;
    std::thread::scope(|scope| {
        let watched = app.clone();
        let point = scope.spawn(move || {
            wait_until("the application to begin", || watched.has_begun(flow.source));
            estate.await_point();
            operator.json("pause", &["--topics", behind], 0);
        });
        app.feed_while(flow.source, || !point.is_finished());
    });
    app.feed(flow.source, Duration::from_secs(2));
    link.cut();
    app.feed(flow.source, Duration::from_secs(1));
    running.kill();

    let report = operator.json("failover", &[], 0);
    let application = &report["applications"][0];
    assert_eq!([&application["guarantee"], &application["doubt"]], [&json!("exactly_once"), &Value::Null]);
    assert!(application["records_written"].as_u64() > Some(0), "{application}");
    assert!(report["groups"][0]["partitions"].as_array().unwrap().iter().all(|row| row["exact"] == true), "{report}");
    operator.json("resume", &["--topics", behind], 0);
}

#[test]
fn under_the_streams_protocol_input_from_both_clusters_is_counted_once_there_and_back() {
    let estate = Estate::start(Flow::shared(), |settings| settings);
    let Estate { flow: flow @ Flow { source, target, .. }, operator, .. } = &estate;
    let client = StreamsClient { version: Version::V4_3, protocol: "streams", threads: 2 };
    let mut app = StreamsApp::new(source, &flow.name("counter"), &flow.name("events"), 2);
    let (running, behind) = (app.start(source, client), app.changelog("users"));

    disaster(&estate, &mut app, running, &behind);
    let running = app.start(target, client);
    let copied = app.assert_counts_its_input(target);

    app.feed_in_place(target, 101);
    app.assert_counts_its_input(target);
    estate.heal();
    let (ends, stranded) = (source.end_offsets(&app.input), source.read(&app.input).len() - copied);
    operator.says("failback", &[], 1, &["nothing was changed", "add --restore"]);
    operator.says("failback", &["--restore"], 1, &["nothing was changed", "--copy-only --stranded copy"]);
    assert_eq!(source.end_offsets(&app.input), ends);
    operator.says("failback", &["--copy-only", "--stranded", "copy"], 0, &["101 records", "the stranded ones"]);
    assert_eq!(app.assert_counts_its_input(target), copied + 101 + stranded);
    running.terminate();
    operator.says("failback", &["--restore", "--drain"], 0, &["counts each input once", "delete its local state"]);

    let _running = app.start(source, client);
    app.feed(source, Duration::from_millis(500));
    let events = app.assert_counts_its_input(source);
    // The way back has left the target fit for the next time.
    estate.await_point();
    operator.verify_clean();
    operator.says("failover", &["--as-group", "drill-"], 0, &["counts each input once"]);
    assert_eq!(app.stand_in("drill-").assert_counts_its_input(target), events);
    operator.says("failover", &["--as-group", "drill-", "--clean-up"], 0, &["Deleted 1 stand-in and 8 topics"]);
}

#[test]
fn with_an_older_client_a_drill_a_disaster_and_stranded_input_all_count_once() {
    let estate = Estate::start(Flow::shared(), |settings| settings);
    let Estate { flow: flow @ Flow { source, target, .. }, operator, .. } = &estate;
    let client = StreamsClient { version: Version::V3_9, protocol: "classic", threads: 2 };
    let mut app = StreamsApp::new(source, &flow.name("counter"), &flow.name("events"), 2);
    let (running, stand_in, behind) = (app.start(source, client), app.stand_in("drill-"), app.input.clone());
    std::thread::scope(|scope| {
        let drill = scope.spawn(|| {
            eventually("a point with state", || {
                estate
                    .ready()
                    .and_then(|it| if it["guarantee"] == "exactly_once" { Ok(()) } else { Err(it.to_string()) })
            });
            operator.json("failover", &["--as-group", "drill-"], 0);
        });
        app.feed_while(source, || !drill.is_finished());
    });

    disaster(&estate, &mut app, running, &behind);
    let (running, rehearsing) = (app.start(target, client), stand_in.start(target, client));
    let copied = app.assert_counts_its_input(target);
    assert_eq!(stand_in.assert_counts_its_input(target), copied);
    operator.says("failover", &["--as-group", "drill-", "--clean-up"], 1, &["it is active"]);
    rehearsing.kill();
    running.kill();

    estate.heal();
    operator.says("failback", &["--drain"], 0, &["counts each input once"]);
    let _running = app.start(source, client);
    assert!(app.assert_counts_its_input(source) > copied);
    operator.says("failover", &["--as-group", "drill-", "--clean-up"], 0, &["Deleted 1 stand-in"]);
    assert!(!target.has_topic(&stand_in.changelog("users")) && !target.groups().contains(&stand_in.id));
}
