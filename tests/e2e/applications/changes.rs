//! Applications that are reset or changed, have neighbours with like names, or leave loose ends in their input.

use super::*;

const COMPACT: [(&str, &str); 1] = [("cleanup.policy", "compact")];

fn begun(flow: Flow<'static>) -> (Played, Estate, &'static Cluster, &'static Cluster) {
    let (app, source, target) = (Played::new(&flow, &[]), flow.source, flow.target);
    app.begin(source);
    let estate = Estate::start(flow, |settings| settings);
    estate.await_point();
    (app, estate, source, target)
}

#[test]
fn a_reset_and_a_new_store_on_the_target_come_home() {
    let (app, estate, source, target) = begun(Flow::shared());
    let (operator, only) = (&estate.operator, ["--groups", &*app.group]);
    operator.json("failover", &only, 0);
    target.delete_topic(&app.changelog);
    app.commit(target, 6, 4);
    operator.says("failback", &only, 1, &[&format!("has no topic {}", app.changelog)]);

    let added = Played {
        changelog: format!("{}-items-changelog", app.group),
        repartition: format!("{}-items-repartition", app.group),
        ..app.clone()
    };
    [&app.changelog, &added.changelog].into_iter().for_each(|topic| target.create_topic(topic, 1, &COMPACT));
    target.create_topic(&added.repartition, 1, &[]);
    app.store(target, &["c=3"]);
    added.store(target, &["x=1"]);
    target.produce(&added.repartition, numbered(0..3, 1));
    added.commit(target, 6, 2);
    operator.json("failback", &only, 0);

    assert_eq!([app.table(source), added.table(source)], ["c=3", "x=1"]);
    assert_eq!(added.unread(source), ["value-2"]);
    added.store(source, &["y=1"]);
    assert_eq!(estate.await_point()["internal_topics"].as_array().unwrap().len(), 4);
    operator.says("failover", &[], 0, &["counts each input once"]);
    assert_eq!((added.table(target), added.unread(target)), ("x=1,y=1".into(), vec!["value-2".into()]));
}

#[test]
fn a_reset_on_the_source_leaves_the_last_whole_point() {
    let (app, estate, source, target) = begun(Flow::shared());
    source.commit(&app.group, &app.input, &[(0, 0)]);
    estate.await_point();
    source.delete_topics(&[&app.changelog, &app.repartition]);
    eventually("the rewound point to go", || {
        let shown = estate.operator.run("translate", &["--group", &app.group, "--json"]).stdout;
        shown.replace(' ', "").contains(r#""offset":4"#).then_some(()).ok_or(shown)
    });
    estate.link.cut();
    estate.operator.says("failover", &[], 0, &["counts each input once"]);
    assert_eq!((app.table(target), target.committed(&app.group, &app.input)), ("a=1,b=1".into(), vec![Some(4)]));
}

#[test]
fn a_store_goes_to_the_application_that_writes_it_and_a_drill_takes_its_own_away() {
    let flow = Flow::shared();
    let (app, source, target) = (Played::new(&flow, &[]), flow.source, flow.target);
    let (neighbour, theirs) = (flow.name("app-eu"), flow.topic("app-eu-n-repartition", 1, &[]));
    let ours = Played { changelog: flow.topic("app-eu-store-changelog", 1, &COMPACT), ..app.clone() };
    app.begin(source);
    ours.store(source, &["x=1"]);
    source.commit(&neighbour, &theirs, &[(0, 0)]);
    let estate = Estate::start(flow, |settings| settings);
    let found = estate.await_point();
    assert_eq!(found["internal_topics"], json!([ours.changelog, app.changelog, app.repartition]));

    let (drill, made) =
        (["--groups", &app.group, "--as-group", "drill-"], format!("drill-{}-new-changelog", app.group));
    estate.operator.json("failover", &drill, 0);
    target.create_topic(&made, 1, &COMPACT);
    estate.operator.says("failover", &[&drill[..], &["--clean-up"]].concat(), 0, &[&made]);
}

#[test]
fn an_input_that_is_left_out_is_a_doubt_which_a_failback_does_not_forget() {
    let flow = Flow::shared();
    let (app, rates, source, target) = (Played::new(&flow, &[]), flow.topic("rates", 1, &[]), flow.source, flow.target);
    app.begin(source);
    source.commit(&app.group, &rates, &[(0, 0)]);
    let estate = Estate::start(flow, |settings| settings.with("topics.exclude", &rates));
    estate.await_finding(&format!("{rates} is not mirrored"));
    estate.operator.says("failover", &[], 1, &["STATE IN DOUBT", &rates]);
    app.commit(target, 6, 3);
    estate.operator.says("failback", &[], 1, &["STATE IN DOUBT"]);
}

#[test]
fn state_that_was_never_vouched_for_replaces_none_until_the_operator_chooses() {
    let (app, estate, source, target) = begun(Flow::shared());
    let (operator, only) = (&estate.operator, ["--groups", &*app.group]);
    app.store(target, &["a=5"]);
    app.commit(target, 6, 3);
    operator.says("failback", &only, 1, &["with no failover", "Delete its group"]);
    assert_eq!(app.table(source), "a=1,b=1");

    source.delete_group(&app.group);
    operator.says("failback", &only, 1, &["STATE IN DOUBT", "with no failover"]);
    assert_eq!((app.table(source), source.committed(&app.group, &app.input)), ("a=5,b=1".into(), vec![Some(6)]));
}

#[test]
fn an_aborted_transaction_before_restored_input_holds_nothing_back() {
    let (app, estate, source, target) = begun(Flow::shared());
    estate.operator.json("failover", &[], 0);
    let producer = source.producer(&[("transactional.id", &app.input)]);
    producer.begin();
    producer.send(&app.input, numbered(10..12, 1));
    producer.abort();
    target.produce(&app.input, numbered(20..23, 1));
    app.commit(target, 12, 4);
    estate.operator.says("failback", &["--restore"], 0, &["counts each input once"]);
    assert_eq!(source.read_as(&app.group, &app.input, 1)[0].value_text(), "value-22");
}

#[test]
fn input_that_was_counted_and_left_on_the_target_is_not_restored_unasked() {
    let (app, estate, _, target) = begun(Flow::shared());
    let operator = &estate.operator;
    operator.json("failover", &[], 0);
    target.produce(&app.input, numbered(20..23, 1));
    app.commit(target, 13, 4);
    operator.json("failback", &["--no-restore"], 0);
    let restore = ["--restore", "--topics", &app.input];
    operator.says("failback", &restore, 1, &["would count them again"]);
    operator.json("failback", &[&restore[..], &["--ignore-local"]].concat(), 0);
}

#[test]
fn copies_that_a_killed_worker_left_out_of_its_map_are_not_counted_twice() {
    let flow = Flow::shared();
    let (app, source, target) = (Played::new(&flow, &[]), flow.source, flow.target);
    app.begin(source);
    let (to_target, servers) = (Proxy::to_cluster(target), flow.target_key("bootstrap.servers"));
    let estate = Estate::start(flow, |settings| settings.with(&servers, to_target.bootstrap()));
    estate.await_point();
    // A worker that hears no answer stores no map of what it has sent.
    to_target.intercept(|exchange| if exchange.api_key == 0 { Verdict::Swallow } else { Verdict::Deliver });
    source.produce(&app.input, numbered(10..14, 1));
    let Estate { worker, flow, settings, link, .. } = estate;
    let operator = Operator::new(&flow, &settings.with(servers, target.bootstrap()));
    target.wait_for_records(&app.input, 11);
    worker.kill();
    link.cut();
    operator.run("failover", &[]);
    app.commit(target, 11, 4);
    link.heal();
    eventually("the failback", || match operator.run("failback", &[]) {
        Output { code: 0, .. } => Ok(()),
        output => Err(output.stdout + &output.stderr),
    });
    assert_eq!(source.committed(&app.group, &app.input), [Some(11)]);
}
