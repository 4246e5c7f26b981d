//! Where a group resumes when records are written on both clusters.

use std::collections::BTreeSet;

use super::*;

const IDENTITY: &str = "IdentityReplicationPolicy";

fn both_ways(flow: &Flow) -> Properties {
    brisk(flow)
        .with(format!("{}->{}.enabled", flow.target_alias, flow.source_alias), true)
        .with(flow.source_key("offset.flush.interval.ms"), 500)
}

/// Ten records on each side, written before the mirror starts, so that each log has its own first.
fn write_on_both_sides(flow: &Flow) -> String {
    let topic = flow.topic("orders", 1, &[]);
    flow.target.create_topic(&topic, 1, &[]);
    flow.source.produce(&topic, numbered(0..10, 1));
    flow.target.produce(&topic, numbered(10..20, 1));
    topic
}

/// Waits for the group's new offsets and notes, as a failover would find them with the source dead.
#[track_caller]
fn wait_until_placed(flow: &Flow, settings: &Properties, group: &str, offsets: Value, exact: Value) {
    let dead = Proxy::to_cluster(flow.source);
    dead.cut();
    let operator = Operator::new(flow, &settings.clone().with(flow.source_key("bootstrap.servers"), dead.bootstrap()));
    wait_for_eq(&format!("the stored position of {group}"), (offsets, exact), || {
        let printed = operator.run("translate", &["--group", group, "--json"]).stdout;
        let rows = &serde_json::from_str::<Value>(&printed).unwrap_or_default()["partitions"];
        (column(rows, "new_offset"), column(rows, "exact"))
    });
}

/// Runs the group to the end of a topic without markers.
fn read_the_rest(cluster: &Cluster, group: &str, topic: &str) -> Vec<Record> {
    let unread = cluster.end_offsets(topic)[0] - cluster.committed(group, topic)[0].expect("a commit");
    cluster.read_as(group, topic, unread as usize)
}

#[test]
fn with_the_source_dead_a_group_misses_nothing_that_the_target_holds() {
    let (a, b) = (Cluster::start(), shared::b());
    let [prefixed, same_name] = [(); 2].map(|()| Flow::between(&a, b));
    let [t, shared_t] = [&prefixed, &same_name].map(write_on_both_sides);
    let settings = [both_ways(&prefixed), both_ways(&same_name).with("replication.policy.class", IDENTITY)];
    let _workers = settings.each_ref().map(|settings| Tain.mirror(settings));
    let (b_t, a_t, reader) = (prefixed.target_key(&t), prefixed.remote(&t), prefixed.name("reader"));
    a.wait_for_records(&b_t, 10);
    let mut read = [a.read_as(&reader, &t, 4), a.read_as(&reader, &b_t, 7)].concat();
    wait_until_placed(&prefixed, &settings[0], &reader, json!([7, 4]), json!([true, true]));
    // As (records read on A, position on B, records read again).
    let cases = [(20, 20, 0), (15, 5, 10), (4, 0, 4)].map(|(count, offset, rereads)| {
        let group = same_name.name(&format!("read-{count}"));
        let read = a.read_as(&group, &shared_t, count);
        wait_until_placed(&same_name, &settings[1], &group, json!([offset]), json!([rereads == 0]));
        (group, read, rereads)
    });
    b.wait_for_records(&shared_t, 20);

    a.broker(0).kill();
    [&t, &shared_t].into_iter().for_each(|topic| b.produce(topic, numbered(20..23, 1)));

    Operator::new(&prefixed, &settings[0]).json("failover", &[], 0);
    read.extend([&t, &a_t].into_iter().flat_map(|topic| read_the_rest(b, &reader, topic)));
    assert_each_once(&read, 0..23);
    let report = Operator::new(&same_name, &settings[1]).json("failover", &[], 0);
    for (group, mut read, rereads) in cases {
        read.extend(read_the_rest(b, &group, &shared_t));
        assert_eq!((BTreeSet::from_iter(read.iter().map(Record::value_text)).len(), read.len()), (23, 23 + rereads));
        let moved = report["groups"].as_array().unwrap().iter().find(|it| it["group"] == group).unwrap();
        let note = moved["partitions"][0]["note"].as_str();
        assert_eq!(note.map(|note| note.contains(&format!("{rereads} of"))), (rereads > 0).then_some(true), "{moved}");
    }
}

#[test]
fn what_the_target_held_before_holds_a_group_back_while_the_opposite_flow_has_yet_to_start() {
    // As (the file has the opposite flow, the flow starts at a seek, position on B, records read again).
    let cases = [(false, false, 14, 0), (true, true, 0, 4), (true, false, 0, 4)];
    let started = cases.map(|(in_file, is_sought, offset, rereads)| {
        let flow = Flow::shared();
        let (topic, group) = (write_on_both_sides(&flow), flow.name("billing"));
        flow.source.commit(&group, &topic, &[(0, 4)]);
        let settings = if in_file { both_ways(&flow) } else { brisk(&flow) };
        let settings = settings.with("replication.policy.class", IDENTITY).with("sync.group.offsets.enabled", true);
        let operator = Operator::new(&flow, &settings);
        if is_sought {
            operator.says("seek", &["--topic", &topic, "--to", "earliest", "--timeout", "0"], 0, &[]);
        }
        let worker = Tain.mirror_with(&settings, |command| _ = command.args(["--clusters", &flow.target_alias]));
        (flow, settings, worker, topic, group, offset, rereads)
    });

    for (flow, settings, _worker, topic, group, offset, rereads) in started {
        wait_for_eq("the group to be synced", [Some(offset)], || flow.target.committed(&group, &topic));
        wait_until_placed(&flow, &settings, &group, json!([offset]), json!([rereads == 0]));
        // One that was written during the first copying may lag.
        let on_target = |it: &Record| i64::from_be_bytes(it.value.as_ref().unwrap()[10..18].try_into().unwrap());
        let is_there = |all: &[Record]| all.last().map(on_target) == Some(offset);
        let checkpoints = flow.target.read_until(&flow.source_key("checkpoints.internal"), "the checkpoint", is_there);
        assert_eq!(checkpoints.iter().map(on_target).max(), Some(offset));
    }
}

#[test]
fn a_running_flow_notes_that_its_topic_has_become_two_way() {
    let flow = Flow::shared();
    let topic = write_on_both_sides(&flow);
    let _there = Tain.mirror(&brisk(&flow).with("replication.policy.class", IDENTITY));
    flow.target.wait_for_records(&topic, 20);
    let is_noted = |records: &[Record]| records.iter().any(|it| it.value_text().contains(r#""may_be_two_way":true"#));
    assert!(!is_noted(&flow.target.read(&map_topic(&flow))));

    let _home = Tain.mirror(&same_name(&reversed(&flow)));

    flow.target.read_until(&map_topic(&flow), "the note", is_noted);
    flow.source.produce(&topic, numbered(20..21, 1));
    [flow.source, flow.target].iter().for_each(|it| assert_each_once(&it.wait_for_records(&topic, 21), 0..21));
}

#[test]
fn a_group_that_reads_a_topic_and_its_twin_moves_there_and_back_with_both() {
    let flow = Flow::shared();
    let (a, b, topic, group) = (flow.source, flow.target, write_on_both_sides(&flow), flow.name("reader"));
    let (_worker, operator) = (Tain.mirror(&both_ways(&flow)), Operator::new(&flow, &both_ways(&flow)));
    let (from_a, from_b) = (flow.remote(&topic), flow.target_key(&topic));
    a.wait_for_records(&from_b, 10);
    let mut read = [a.read_as(&group, &topic, 4), a.read_as(&group, &from_b, 7)].concat();

    operator.json("failover", &["--groups", &group, "--drain", "--timeout", "2m"], 0);
    read.extend([b.read_as(&group, &from_a, 3), b.read_as(&group, &topic, 1)].concat());
    wait_for_eq("both maps to cover the group", json!([true, true]), || {
        column(&operator.json("failback", &["--dry-run"], 0)["groups"][0]["partitions"], "exact")
    });
    operator.json("failback", &[], 0);

    read.extend([&topic, &from_b].into_iter().flat_map(|topic| read_the_rest(a, &group, topic)));
    assert_each_once(&read, 0..20);
}

#[test]
fn sync_in_both_directions_follows_a_group_and_never_its_own_commits() {
    let flow = Flow::shared();
    let (a, b, topic) = (flow.source, flow.target, write_on_both_sides(&flow));
    let [group, probe] = ["billing", "probe"].map(|name| flow.name(name));
    let settings = both_ways(&flow).with("replication.policy.class", IDENTITY).with("sync.group.offsets.enabled", true);
    let (worker, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    let wait_for_commit = |cluster: &Cluster, group: &str, offset| {
        wait_for_eq(&format!("the commit of {group}"), [Some(offset)], || cluster.committed(group, &topic));
    };
    // Each direction makes a round that began after the call.
    let wait_for_rounds = || {
        for (from, to) in [(a, b), (b, a), (a, b), (b, a)] {
            let probe = unique(&probe);
            from.commit(&probe, &topic, &[(0, 12)]);
            wait_for_commit(to, &probe, 2);
        }
    };
    let (member, _) = a.join(&group, &topic, 15);
    wait_for_commit(b, &group, 5);

    // A drill's stand-in reaches A only once it has read, and can be placed again even then.
    let (drill, stand_in) = (["--groups", &group, "--as-group", &flow.prefix], flow.name(&group));
    operator.json("failover", &drill, 0);
    wait_for_rounds();
    assert_eq!(a.committed(&stand_in, &topic), [None]);
    b.read_as(&stand_in, &topic, 15);
    wait_for_commit(a, &stand_in, 20);
    operator.json("failover", &drill, 0);
    assert_eq!(b.committed(&stand_in, &topic), [Some(5)]);

    b.read_as(&group, &topic, 15);

    worker.wait_for_log(&["WARN", &group, "active on the target"]);
    assert_eq!(a.committed(&group, &topic), [Some(15)]);
    drop(member);
    wait_for_commit(a, &group, 20);
    // A round that is under way may still hold the group's own last commit on A.
    wait_for_rounds();

    // The commit on A is now Tain's. Taken for the group's own, it would undo this rewind.
    b.commit(&group, &topic, &[(0, 3)]);

    wait_for_rounds();
    operator.json("failover", &["--groups", &group], 0);
    assert_eq!([a, b].map(|cluster| cluster.committed(&group, &topic)), [[Some(20)], [Some(3)]]);
    operator.json("failback", &["--groups", &group], 0);
    assert_eq!(a.committed(&group, &topic), [Some(0)], "A's first record is among those to read again");
}

#[test]
fn local_records_hold_a_group_back_unless_it_has_read_them_or_they_are_waived() {
    let flow = Flow::shared();
    let (topic, b) = (shifted_topic(&flow, "orders", 1), flow.target);
    let (copy, [held, waived, returned]) =
        (flow.remote(&topic), ["held", "waived", "returned"].map(|it| flow.name(it)));
    let settings = brisk(&flow)
        .with(flow.target_key("exactly.once.source.support"), "enabled")
        .with("dedicated.mode.enable.internal.rest", true);
    let (worker, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    let mut written = 0;
    let mut mirror_five = |also_on_b| {
        flow.source.produce(&topic, numbered(written..written + 5, 1));
        written += 5;
        b.wait_for_records(&copy, written + also_on_b)
    };
    // Neither the mirror's markers nor an aborted transaction is a record to be read.
    mirror_five(0);
    assert_eq!(worker.terminate(), 0);
    worker.start_again();
    mirror_five(0);
    operator.verify_clean();
    let head = b.read(&map_topic(&flow)).into_iter().rfind(|it| it.key_text().starts_with(r#"{"head""#)).unwrap();
    assert!(!head.value_text().contains(r#""foreign":[{"#), "a restart left a gap: {}", head.value_text());
    let producer = b.producer(&[("transactional.id", &copy)]);
    producer.begin();
    producer.send(&copy, numbered(90..93, 1));
    producer.abort();
    mirror_five(0);
    b.produce(&copy, numbered(100..102, 1));
    mirror_five(2);
    let on_b = mirror_five(2);
    [&held, &waived, &returned].into_iter().for_each(|group| flow.source.commit(group, &topic, &[(0, SHIFT + 22)]));
    b.commit(&returned, &copy, &[(0, on_b[17].offset)]);
    operator.verify_clean();

    operator.says("failover", &["--groups", &held], 0, &["7 of the records", "--ignore-local", "1 not exactly"]);
    let reports = [&["--groups", &waived, "--ignore-local"][..], &["--groups", &returned]]
        .map(|arguments| operator.json("failover", arguments, 0));

    assert_eq!(b.read_as(&held, &copy, 1)[0].value_text(), "value-100");
    for (group, report) in [waived, returned].iter().zip(reports) {
        assert_eq!(report["groups"][0]["partitions"][0]["exact"], true);
        assert_eq!(b.read_as(group, &copy, 1)[0].value_text(), "value-22");
    }
}
