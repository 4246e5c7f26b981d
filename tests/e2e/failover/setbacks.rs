//! Parts of a cluster fail, or a failover does, and the rest goes on.

use super::*;

const OFFSET_COMMIT: i16 = 8;
const FIND_COORDINATOR: i16 = 10;
const LIST_GROUPS: i16 = 16;
const COORDINATOR_NOT_AVAILABLE: i16 = 15;
pub const GROUP_AUTHORIZATION_FAILED: i16 = 30;

/// Answers each search for the group's coordinator with `code`, until `heal`.
pub fn withhold_coordinator(proxy: &Proxy, group: &str, code: i16) {
    let group = group.as_bytes().to_vec();
    proxy.intercept(move |exchange| {
        let found = exchange.response.windows(group.len()).position(|window| window == group);
        if let Some(start) = found.filter(|_| exchange.api_key == FIND_COORDINATOR) {
            // The key is followed by a node id, a host with its length, a port and the error code.
            let host = start + group.len() + 4;
            let at = host + usize::from(exchange.response[host]) + 4;
            exchange.response[at..at + 2].copy_from_slice(&code.to_be_bytes());
        }
        Verdict::Deliver
    });
}

/// A topic of ten records, and groups that have each read four.
fn topic_and_groups<const N: usize>(flow: &Flow, names: [&str; N]) -> (String, [String; N]) {
    let (topic, groups) = (shifted_topic(flow, "orders", 1), names.map(|name| flow.name(name)));
    flow.source.produce(&topic, numbered(0..10, 1));
    groups.iter().for_each(|group| flow.source.commit(group, &topic, &[(0, SHIFT + 4)]));
    (topic, groups)
}

fn through(proxies: &[Proxy; 2], flow: &Flow) -> Properties {
    brisk(flow)
        .with(flow.source_key("bootstrap.servers"), proxies[0].bootstrap())
        .with(flow.target_key("bootstrap.servers"), proxies[1].bootstrap())
}

#[test]
fn a_group_with_a_dead_coordinator_or_no_right_stops_no_other_and_is_named() {
    let flow = Flow::shared();
    let (topic, groups) = topic_and_groups(&flow, ["fine", "refused", "unplaced", "unread"]);
    let ([fine, refused, unplaced, unread], copy) = (&groups, flow.remote(&topic));
    let proxies = [flow.source, flow.target].map(Proxy::to_cluster);
    withhold_coordinator(&proxies[0], unread, COORDINATOR_NOT_AVAILABLE);
    withhold_coordinator(&proxies[1], unplaced, COORDINATOR_NOT_AVAILABLE);
    withhold_coordinator(&proxies[1], refused, GROUP_AUTHORIZATION_FAILED);
    let settings = through(&proxies, &flow).with("sync.group.offsets.enabled", true);
    let (worker, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));

    wait_for_eq("the sync", [Some(4)], || flow.target.committed(fine, &copy));
    worker.wait_for_log(&["WARN", refused, "GROUP_AUTHORIZATION_FAILED"]);
    [unplaced, unread].into_iter().for_each(|it| _ = worker.wait_for_log(&["WARN", it, "COORDINATOR_NOT_AVAILABLE"]));
    assert_eq!(worker.terminate(), 0);
    flow.source.commit(fine, &topic, &[(0, SHIFT + 6)]);

    let named = [refused, unplaced, unread].map(|group| format!("NOT MOVED: group {group}"));
    operator.says("failover", &[], 1, &[&named[0], &named[1], &named[2], "Moved 1 group", "3 groups left"]);
    let commits = || groups.each_ref().map(|group| flow.target.committed(group, &copy)[0]);
    assert_eq!(commits(), [Some(6), None, None, None]);

    proxies.iter().for_each(Proxy::heal);
    let rerun = operator.json("failover", &[], 0);
    assert_eq!(column(&rerun["groups"], "state"), json!(["already_moved", "moved", "moved", "moved"]));
    assert_eq!(commits(), [Some(6), Some(4), Some(4), Some(4)]);
}

#[test]
fn a_failover_that_cannot_list_every_group_moves_those_it_knows_and_exits_1() {
    let flow = Flow::shared();
    let (topic, [known]) = topic_and_groups(&flow, ["known"]);
    let (proxies, late) = ([flow.source, flow.target].map(Proxy::to_cluster), flow.name("late"));
    let (worker, operator) = (Tain.mirror(&brisk(&flow)), Operator::new(&flow, &through(&proxies, &flow)));
    operator.verify_clean();
    wait_until_stored(&flow, &known);
    assert_eq!(worker.terminate(), 0);
    flow.source.commit(&late, &topic, &[(0, SHIFT + 2)]);
    proxies[0].intercept(|exchange| if exchange.api_key == LIST_GROUPS { Verdict::Swallow } else { Verdict::Deliver });

    operator.says("failover", &["--drain", "--timeout", "1s"], 1, &["nothing was changed"]);
    operator.says("translate", &["--group", &late], 1, &["not every group could be listed"]);
    operator.says("failover", &["--groups", &known, "--dry-run"], 0, &["would move 1 group"]);
    operator.says("failover", &[], 1, &["groups may have been left out", "Moved 1 group"]);

    proxies[0].heal();
    assert_eq!(column(&operator.json("failover", &[], 0)["groups"], "state"), json!(["already_moved", "moved"]));
    assert_eq!(flow.target.committed(&late, &flow.remote(&topic)), [Some(2)]);
}

#[test]
fn a_source_that_dies_with_no_commits_stored_never_passes_for_a_finished_move() {
    let flow = Flow::shared();
    let (topic, [group]) = topic_and_groups(&flow, ["billing"]);
    let proxies = [flow.source, flow.target].map(Proxy::to_cluster);
    let _worker = Tain.mirror(&brisk(&flow).with("emit.checkpoints.enabled", false));
    let operator = Operator::new(&flow, &through(&proxies, &flow));
    operator.verify_clean();

    proxies[0].cut();
    operator.says("failover", &["--dry-run"], 1, &["groups may have been left out"]);
    proxies[0].heal();

    // It dies again between the failover's two reads of the commits.
    let failover = Process::start("failover", operator.command("failover", &[]));
    failover.wait_for_log(&["Waiting for every worker"]);
    proxies[0].cut();
    assert_eq!(failover.wait(), 0);
    assert_eq!(flow.target.committed(&group, &flow.remote(&topic)), [Some(4)]);
}

#[test]
fn a_half_finished_failover_is_finished_by_a_rerun_that_undoes_nothing() {
    let flow = Flow::shared();
    let (topic, groups) = topic_and_groups(&flow, ["idle", "started"]);
    let ([idle, started], copy) = (&groups, flow.remote(&topic));
    let proxies = [flow.source, flow.target].map(Proxy::to_cluster);
    let (worker, operator) = (Tain.mirror(&brisk(&flow)), Operator::new(&flow, &through(&proxies, &flow)));
    operator.verify_clean();
    assert_eq!(worker.terminate(), 0);

    // The first run dies with its marks written, and no group moved.
    withhold_coordinator(&proxies[1], idle, COORDINATOR_NOT_AVAILABLE);
    let doomed = Process::start("failover", operator.command("failover", &[]));
    doomed.wait_for_log(&["Waiting for every worker"]);
    doomed.kill();
    proxies[1].heal();

    // The second never hears that its commit was made, and the group is then rewound where it now runs.
    proxies[1].intercept(|it| if it.api_key == OFFSET_COMMIT { Verdict::Swallow } else { Verdict::Deliver });
    operator.says("failover", &["--groups", started], 1, &[&format!("NOT MOVED: group {started}")]);
    proxies[1].heal();
    assert_eq!(flow.target.committed(started, &copy), [Some(4)]);
    flow.target.commit(started, &copy, &[(0, 1)]);

    let report = operator.json("failover", &[], 0);

    assert_eq!((column(&report["groups"], "state"), &report["marks_set"]), (json!(["moved", "moved"]), &json!([])));
    assert_eq!(groups.each_ref().map(|group| flow.target.committed(group, &copy)[0]), [Some(4), Some(1)]);
}

#[test]
fn a_group_is_never_placed_past_the_end_of_a_target_that_lost_copies() {
    let flow = Flow::shared();
    let (topic, [group]) = topic_and_groups(&flow, ["billing"]);
    let copy = flow.remote(&topic);
    // What a stopped mirror leaves when the target then loses all but three of ten copies.
    flow.target.create_topic(&copy, 1, &[]);
    flow.target.produce(&copy, numbered(0..3, 1));
    flow.target.create_topic(&map_topic(&flow), 1, &[]);
    let head = json!({"version": 1, "round": 1, "next_chunk": 0, "runs": [[0, SHIFT, 0, 10]], "repeats": []});
    let key = json!({"head": {"topic": topic, "partition": 0, "target": copy}});
    flow.target.produce(&map_topic(&flow), [Record::new(head.to_string()).with_key(key.to_string())]);

    Operator::new(&flow, &flow.settings()).says("failover", &[], 0, &["lost its newest copies", "1 not exactly"]);

    assert_eq!(flow.target.committed(&group, &copy), [Some(3)]);
}
