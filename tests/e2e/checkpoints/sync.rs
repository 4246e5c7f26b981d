//! Which groups are followed, and when their offsets on the target are left alone.

use rdkafka::consumer::CommitMode;
use rdkafka::{Offset, TopicPartitionList};
use tain_kafka::admin::Commit;
use tain_kafka::{Client, ClientSettings, TopicPartition};

use super::*;

const OFFSET_FETCH: i16 = 9;

fn filled_topic(flow: &Flow) -> String {
    let topic = shifted_topic(flow, "orders", &[]);
    flow.source.produce(&topic, numbered(0..100, 1));
    topic
}

/// Commits in partition 0 for each group. librdkafka needs a client per group, and will not send a negative offset.
fn commit_raw(cluster: &Cluster, topic: &str, offsets: impl IntoIterator<Item = (String, i64)>) {
    let commit = |offset| (TopicPartition::new(topic, 0), Commit { offset, metadata: String::new(), leader_epoch: -1 });
    let commits = offsets.into_iter().map(|(group, offset)| (group, [commit(offset)].into())).collect();
    let settings = ClientSettings::parse(&[("bootstrap.servers".to_owned(), cluster.bootstrap())].into()).unwrap();
    let (client, runtime) = (Client::new("cluster", settings), tokio::runtime::Runtime::new().unwrap());
    wait_until("the commits", || {
        let outcomes = runtime.block_on(client.commit_group_offsets(&commits));
        outcomes.values().all(|group| group.as_ref().is_ok_and(|partitions| partitions.values().all(Result::is_ok)))
    });
}

fn skipped_because(words: &str) -> impl Fn(&Value) -> bool {
    move |report| report["skipped"].as_str().is_some_and(|reason| reason.contains(words))
}

/// Returns after a whole round of syncs that began after the call.
fn wait_for_a_round(flow: &Flow, topic: &str) {
    let group = unique(&flow.name("probe"));
    for offset in [1, 2] {
        flow.source.commit(&group, topic, &[(0, offset)]);
        wait_for_sync(flow, &group, topic, SHIFT + offset);
    }
}

#[test]
fn a_rewind_shows_in_the_checkpoints_and_an_idle_group_is_silent_across_a_restart() {
    let flow = Flow::shared();
    let topic = filled_topic(&flow);
    let tain = Tain.mirror(&syncing(&flow));
    wait_for_a_round(&flow, &topic);
    let group = group_at(&flow, &topic, 90);
    wait_for_sync(&flow, &group, &topic, SHIFT + 90);

    flow.source.commit(&group, &topic, &[(0, 10)]);

    wait_for_eq("the rewind", Some((10, SHIFT + 10)), || checkpoints(&flow, &group).pop());
    report_when(&tain, &group, skipped_because("only a failover lowers"));
    let written = checkpoints(&flow, &group);
    assert_eq!(tain.terminate(), 0);
    tain.start_again();
    wait_for_a_round(&flow, &topic);
    assert_eq!(checkpoints(&flow, &group), written);
    assert_eq!(flow.target.committed(&group, &flow.remote(&topic)), [Some(SHIFT + 90)]);
}

#[test]
fn a_group_that_is_active_on_the_target_is_not_touched_until_it_leaves() {
    let flow = Flow::shared();
    let topic = filled_topic(&flow);
    let groups = [("classic", group_at(&flow, &topic, 10)), ("consumer", group_at(&flow, &topic, 11))];
    let tain = Tain.mirror(&syncing(&flow));
    let members = [0, 1].map(|index| {
        let ((protocol, group), commit) = (&groups[index], 10 + index as i64);
        wait_for_sync(&flow, group, &topic, SHIFT + commit);
        let member = join_on_target(&flow, group, &topic, protocol);
        assert_eq!(next_record(&member).offset, SHIFT + commit);
        flow.source.commit(group, &topic, &[(0, 50)]);
        member
    });

    for ((_, group), commit) in groups.iter().zip(10..) {
        wait_for_eq("the checkpoint", Some((50, SHIFT + 50)), || checkpoints(&flow, group).pop());
        tain.wait_for_log(&["WARN", group, "active on the target"]);
        let report = report_when(&tain, group, skipped_because("active on the target"));
        assert_eq!(report["partitions"][0]["target_commit"], SHIFT + commit);
    }
    drop(members);

    groups.iter().for_each(|(_, group)| wait_for_sync(&flow, group, &topic, SHIFT + 50));
}

#[test]
fn a_group_that_was_failed_over_is_listed_and_no_longer_synced() {
    let flow = Flow::shared();
    let topic = filled_topic(&flow);
    let group = group_at(&flow, &topic, 10);
    let mirror = Tain.mirror(&syncing(&flow));
    wait_for_sync(&flow, &group, &topic, SHIFT + 10);
    let name = format!("{}->{}", flow.source_alias, flow.target_alias);
    run(tain(&["failover", "--flow", &name, "--groups", &group]).arg(mirror.settings_file())).success();

    flow.source.commit(&group, &topic, &[(0, 50)]);

    wait_for_a_round(&flow, &topic);
    assert_eq!(flow.target.committed(&group, &flow.remote(&topic)), [Some(SHIFT + 10)]);
    let reports = || mirror.http().get("/tain/v1/connectors/MirrorCheckpointConnector").expect(200).to_string();
    wait_until("the mark to be listed", || reports().contains("failed_over"));
}

#[test]
fn a_higher_commit_on_the_target_stays_and_one_of_minus_one_counts_as_none() {
    let flow = Flow::shared();
    let topic = filled_topic(&flow);
    let (ahead, unset) = (group_at(&flow, &topic, 20), group_at(&flow, &topic, 30));
    flow.target.commit(&ahead, &flow.remote(&topic), &[(0, 80)]);
    commit_raw(flow.target, &flow.remote(&topic), [(unset.clone(), -1)]);

    let _tain = Tain.mirror(&syncing(&flow));

    wait_for_sync(&flow, &unset, &topic, SHIFT + 30);
    wait_for_a_round(&flow, &topic);
    assert_eq!(flow.target.committed(&ahead, &flow.remote(&topic)), [Some(80)]);
}

#[test]
fn a_lower_commit_that_the_group_made_on_the_target_stays_until_it_next_commits_on_the_source() {
    let flow = Flow::shared();
    let topic = filled_topic(&flow);
    let (copy, rewound, earlier) = (flow.remote(&topic), group_at(&flow, &topic, 0), group_at(&flow, &topic, 60));
    flow.target.commit(&earlier, &copy, &[(0, SHIFT + 5)]);
    let tain = Tain.mirror(&syncing(&flow));
    wait_for_sync(&flow, &rewound, &topic, SHIFT);
    flow.source.commit(&rewound, &topic, &[(0, 60)]);
    wait_for_sync(&flow, &rewound, &topic, SHIFT + 60);
    wait_for_a_round(&flow, &topic);

    // To the very offset that sync had committed before.
    flow.target.commit(&rewound, &copy, &[(0, SHIFT)]);

    wait_for_a_round(&flow, &topic);
    assert_eq!(tain.terminate(), 0);
    tain.start_again();
    wait_for_a_round(&flow, &topic);
    for (group, own) in [(&rewound, SHIFT), (&earlier, SHIFT + 5)] {
        assert_eq!(flow.target.committed(group, &copy), [Some(own)]);
        report_when(&tain, group, skipped_because("until it next commits on the source"));
        flow.source.commit(group, &topic, &[(0, 61)]);
        wait_for_sync(&flow, group, &topic, SHIFT + 61);
    }
}

#[test]
fn groups_come_and_go_without_a_restart_and_each_one_left_out_has_a_reason() {
    let flow = Flow::shared();
    let topic = filled_topic(&flow);
    let unmirrored = unique("unmirrored");
    flow.source.create_topic(&unmirrored, 1, &[]);
    let [elsewhere, excluded, awkward] = ["elsewhere", "excluded", "a, b/${c} é"].map(|stem| flow.name(stem));
    flow.source.commit(&elsewhere, &unmirrored, &[(0, 0)]);
    flow.source.commit(&excluded, &topic, &[(0, 5)]);
    let leaving = group_at(&flow, &topic, 5);
    let tain = Tain.mirror(&syncing(&flow).with("groups.exclude", ".*excluded"));
    wait_for_sync(&flow, &leaving, &topic, SHIFT + 5);

    flow.source.commit(&awkward, &topic, &[(0, 6)]);
    wait_for_sync(&flow, &awkward, &topic, SHIFT + 6);
    flow.source.delete_group(&leaving);

    wait_until("the deleted group to leave its task", || {
        !tain.http().get("/connectors/MirrorCheckpointConnector/tasks").expect(200).to_string().contains(&leaving)
    });
    assert_eq!(tain.log_lines(&["task{", "MirrorCheckpointConnector", "RUNNING"]).len(), 1);
    let path = "/tain/v1/connectors/MirrorCheckpointConnector/groups";
    let listed = tain.http().get(path).expect(200);
    let summary = |name: &str| listed["groups"].as_array().unwrap().iter().find(|it| it["group"] == name).cloned();
    assert!(skipped_because("no commit on a topic")(&summary(&elsewhere).unwrap()));
    assert!(skipped_because("groups.exclude")(&summary(&excluded).unwrap()));
    assert_eq!((&summary(&awkward).unwrap()["exact"], summary(&leaving)), (&true.into(), None));
    assert!(tain.http().get(&format!("{path}/{leaving}")).expect(404).to_string().contains("has no group"));
    assert_eq!(flow.target.committed(&excluded, &flow.remote(&topic)), [None]);
}

#[test]
fn more_groups_than_one_batch_are_all_synced_across_tasks() {
    let flow = Flow::shared();
    let topic = filled_topic(&flow);
    commit_raw(flow.source, &topic, (0..500).map(|n| (flow.name(&format!("g{n}")), n % 100)));

    // The last group by name does not load, until the first have been synced.
    let (source, last) = (Proxy::to_cluster(flow.source), flow.name("g99"));
    source.intercept(move |exchange| {
        let is_asked = exchange.request.windows(last.len()).any(|window| window == last.as_bytes());
        if is_asked && exchange.api_key == OFFSET_FETCH { Verdict::Swallow } else { Verdict::Deliver }
    });

    let _tain = Tain
        .mirror(&syncing(&flow).with("tasks.max", 2).with(flow.source_key("bootstrap.servers"), source.bootstrap()));

    [0, 1].into_iter().for_each(|n| wait_for_sync(&flow, &flow.name(&format!("g{n}")), &topic, SHIFT + n));
    assert_eq!(flow.target.committed(&flow.name("g99"), &flow.remote(&topic)), [None]);
    source.heal();
    let synced = || flow.target.groups().iter().filter(|group| group.starts_with(&flow.prefix)).count();
    wait_for_eq("every group to reach the target", 500, synced);
    wait_for_sync(&flow, &flow.name("g499"), &topic, SHIFT + 99);
}

#[test]
fn without_group_sync_there_are_checkpoints_but_no_commits() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 2, &[]);
    flow.source.produce(&topic, numbered(0..20, 2));
    flow.source.delete_records(&topic, 1, 4);
    let (group, mut commits) = (flow.name("billing"), TopicPartitionList::new());
    commits.add_partition_offset(&topic, 0, Offset::Offset(3)).unwrap();
    commits.add_partition_offset(&topic, 1, Offset::Offset(9)).unwrap();
    commits.find_partition(&topic, 1).unwrap().set_metadata("note");
    let consumer = flow.source.consumer(&group, &[]);
    eventually("the commit", || consumer.commit(&commits, CommitMode::Sync));

    let _tain = Tain.mirror(&syncing(&flow).without("sync.group.offsets.enabled"));

    wait_until("the checkpoints", || [(3, 3), (9, 5)].iter().all(|it| checkpoints(&flow, &group).contains(it)));
    let copy = flow.remote(&topic);
    let answers = ask_mirror_client(flow.target, &flow.source_alias, &group);
    assert_eq!(answers[2..], [format!("topics [{copy}]"), format!("offsets {{{copy}-0=3:, {copy}-1=5:note}}")]);
    assert_eq!(flow.target.committed(&group, &copy), [None, None]);
}

#[test]
fn a_partition_that_two_flows_feed_is_not_synced() {
    let (flow, other) = (Flow::shared(), Flow::between(shared::c(), shared::b()));
    let topic = flow.topic("orders", 1, &[]);
    other.source.create_topic(&topic, 1, &[]);
    [flow.source, other.source].iter().for_each(|source| source.produce(&topic, numbered(0..10, 1)));
    let same_name =
        |flow| syncing(flow).with("replication.policy.class", "IdentityReplicationPolicy").with("topics", &topic);
    let _first = Tain.mirror(&same_name(&other));
    flow.target.wait_for_records(&topic, 10);
    let group = group_at(&flow, &topic, 5);

    let tain = Tain.mirror(&same_name(&flow));

    tain.wait_for_log(&["WARN", &group, "is also fed by", &other.source_alias]);
    assert_eq!(flow.target.committed(&group, &topic), [None]);
}

#[test]
fn a_group_still_translates_after_a_restart_with_the_source_dead() {
    let flow = Flow::shared();
    let topic = filled_topic(&flow);
    let group = group_at(&flow, &topic, 42);
    let source = Proxy::to_cluster(flow.source);
    let settings = syncing(&flow).with(flow.source_key("bootstrap.servers"), source.bootstrap());
    let tain = Tain.mirror(&settings);
    wait_for_sync(&flow, &group, &topic, SHIFT + 42);

    source.cut();
    tain.kill();
    flow.target.delete_group(&group);
    tain.start_again();

    let report = report_when(&tain, &group, |report| report["source_error"].is_string());
    assert_eq!((&report["partitions"][0]["target_offset"], &report["exact"]), (&(SHIFT + 42).into(), &true.into()));
    wait_for_sync(&flow, &group, &topic, SHIFT + 42);
    tain.wait_for_log(&["WARN", "commits last stored", &flow.source_alias]);
}
