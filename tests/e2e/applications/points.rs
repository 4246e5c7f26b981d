//! What is done with recovery points, record by record.

use super::*;

#[test]
fn sync_and_failover_go_by_the_last_point_that_was_copied_and_the_way_back_replaces_stranded_state() {
    let flow = Flow::shared();
    let (app, Flow { source, target, .. }) = (Played::new(&flow, &[]), &flow);
    let (source, target) = (*source, *target);
    app.begin(source);
    let estate = Estate::start(flow, |settings| settings.with("sync.group.offsets.enabled", true));
    let operator = &estate.operator;
    estate.await_point();
    assert_eq!(target.topic_configs(&app.changelog)["min.compaction.lag.ms"], "21600000");
    estate.run_ahead_of_the_input(&app);
    wait_for_eq("the sync", [Some(4)], || target.committed(&app.group, &app.input));
    assert_eq!(target.committed(&app.group, &app.repartition), [Some(2)]);
    let shown = [&*app.group, "2 internal topics", " ago", "counts each input once"];
    operator.says("translate", &["--group", &app.group], 0, &shown);
    let browser = Browser::start();
    browser.open(&format!("{}/ui", estate.worker.url()));
    browser.wait_for_text(".applications", &shown);
    browser.screenshot("applications");
    drop(browser);

    let report = operator.json("failover", &["--groups", &app.group], 0);

    assert_eq!(report["marks"], json!([{"topic": app.changelog}, {"topic": app.repartition}, {"group": app.group}]));
    assert_eq!((app.table(target), app.unread(target)), ("a=1,b=1".into(), vec!["value-2".into(), "value-3".into()]));
    let ends = target.end_offsets(&app.changelog);
    operator.says("failover", &["--groups", &app.group], 0, &["Moved before"]);
    assert_eq!(target.end_offsets(&app.changelog), ends);

    app.store(source, &["d=1"]);
    app.store(target, &["b=5", "e=1"]);
    target.produce(&app.repartition, numbered(40..42, 1));
    app.commit(target, 6, 10);
    operator.json("failback", &["--groups", &app.group], 0);
    assert_eq!(source.committed(&app.group, &app.input), [Some(6)]);
    assert_eq!(app.table(source), "a=1,b=5,e=1");
    assert_eq!(app.unread(source), ["value-3", "value-40", "value-41"]);

    operator.json("resume", &["--topics", &app.input], 0);
    estate.await_point();
    operator.says("failover", &[], 0, &["counts each input once"]);
    assert_eq!((app.table(target), app.unread(target)), (app.table(source), app.unread(source)));
}

#[test]
fn after_a_false_alarm_the_source_keeps_its_state_and_the_target_gets_it_again() {
    let flow = Flow::shared();
    let (app, source, target) = (Played::new(&flow, &[]), flow.source, flow.target);
    app.begin(source);
    let estate = Estate::start(flow, |settings| settings);
    estate.await_point();
    estate.run_ahead_of_the_input(&app);
    estate.link.cut();
    estate.operator.json("failover", &[], 0);
    assert_eq!(app.table(target), "a=1,b=1");

    estate.heal();
    estate.operator.says("failback", &[], 0, &["it has not run on the target"]);

    assert_eq!(source.committed(&app.group, &app.input), [Some(15)]);
    assert_eq!([app.table(source), app.table(target)], ["a=2,b=1,c=1"; 2]);
    estate.operator.json("resume", &["--topics", &app.input], 0);
    estate.await_point();
}

#[test]
fn a_source_that_comes_back_without_its_topics_gets_the_state_by_a_restore() {
    let flow = Flow::shared();
    let (app, source, target) = (Played::new(&flow, &[]), flow.source, flow.target);
    app.begin(source);
    let estate = Estate::start(flow, |settings| settings);
    estate.await_point();
    estate.link.cut();
    estate.operator.json("failover", &[], 0);
    app.store(target, &["a=7"]);
    app.commit(target, 5, 3);
    source.delete_topics(&[&app.input, &app.changelog, &app.repartition]);
    estate.heal();

    estate.operator.json(
        "failback",
        &["--restore", "--topics", &[&*app.input, &app.changelog, &app.repartition].join(",")],
        0,
    );

    assert_eq!((app.table(source), app.unread(source)), ("a=7,b=1".into(), vec!["value-3".into()]));
    assert_eq!(source.committed(&app.group, &app.input), [Some(5)]);
    estate.await_point();
}

#[test]
fn a_repartition_topics_copy_is_purged_behind_the_points_and_a_purge_is_no_loss() {
    let flow = Flow::shared();
    let (app, source, target) = (Played::new(&flow, &[]), flow.source, flow.target);
    app.begin(source);
    let estate = Estate::start(flow, |settings| settings.with("tain.on.data.loss", "block"));
    estate.await_point();
    source.delete_records(&app.input, 0, 3);
    source.delete_records(&app.repartition, 0, 2);
    wait_for_eq("the purge", [2], || target.start_offsets(&app.repartition));
    assert_eq!(target.start_offsets(&app.input), [0]);

    estate.operator.json("pause", &["--topics", &app.repartition], 0);
    source.produce(&app.repartition, numbered(4..9, 1));
    app.commit(source, 9, 7);
    source.delete_records(&app.repartition, 0, 7);
    estate.operator.json("resume", &["--topics", &app.repartition], 0);
    estate.await_point();
    estate.operator.json("failover", &[], 0);
    assert_eq!(app.unread(target), ["value-7", "value-8"]);
    assert!(estate.worker.log_lines(&["were lost"]).is_empty());
}

#[test]
fn a_group_with_named_outputs_is_placed_only_where_its_results_have_been_copied() {
    let flow = Flow::shared();
    let (input, output, group) = (flow.topic("orders", 1, &[]), flow.topic("invoices", 1, &[]), flow.name("billing"));
    let (source, target) = (flow.source, flow.target);
    source.produce(&input, numbered(0..10, 1));
    source.produce(&output, numbered(0..4, 1));
    source.commit(&group, &input, &[(0, 4)]);
    let estate = Estate::start(flow, |settings| settings.with("tain.groups.outputs", format!(" {group} : {output} ,")));
    assert_eq!(estate.await_point()["outputs"], json!([output]));

    estate.operator.json("pause", &["--topics", &output], 0);
    source.produce(&output, numbered(4..10, 1));
    source.commit(&group, &input, &[(0, 10)]);
    estate.operator.says("failover", &[], 0, &["loses no update", "is put out again"]);

    assert_eq!(target.committed(&group, &input), [Some(4)]);
}
