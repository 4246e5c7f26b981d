//! Two commands on one flow never undo each other unnoticed.

use super::*;

const OFFSET_COMMIT: i16 = 8;

/// A group that has read four of ten records, which a mirror has copied.
fn copied(flow: &Flow) -> (Operator, String, String) {
    let (topic, group) = (shifted_topic(flow, "orders", 1), flow.name("billing"));
    flow.source.produce(&topic, numbered(0..10, 1));
    flow.source.commit(&group, &topic, &[(0, SHIFT + 4)]);
    let (worker, operator) = (Tain.mirror(&brisk(flow)), Operator::new(flow, &brisk(flow)));
    operator.verify_clean();
    assert_eq!(worker.terminate(), 0);
    (operator, topic, group)
}

fn marks(operator: &Operator) -> Value {
    operator.json("failback", &["--dry-run"], 0)["marks_cleared"].clone()
}

#[test]
fn a_command_that_finds_another_at_work_names_it_and_changes_nothing() {
    let flow = Flow::shared();
    let (operator, topic, group) = copied(&flow);
    // Each stays at work for as long as its commit is not answered.
    let start = |command, cluster: &Cluster, key: String| {
        let proxy = Proxy::to_cluster(cluster);
        proxy.intercept(|it| if it.api_key == OFFSET_COMMIT { Verdict::Swallow } else { Verdict::Deliver });
        let stuck = Operator::new(&flow, &brisk(&flow).with(key, proxy.bootstrap()));
        (Process::start(command, stuck.command(command, &[])), proxy)
    };
    let (failover, _proxy) = start("failover", flow.target, flow.target_key("bootstrap.servers"));
    failover.wait_for_log(&["Waiting for every worker"]);

    let named = format!("nothing was changed: `tain failover` (process {}", failover.pid());
    let others: [(_, &[&str]); 4] = [
        ("failback", &[]),
        ("failover", &[]),
        ("failover", &["--as-group", "drill-"]),
        ("seek", &["--topic", &topic, "--to", "latest", "--timeout", "0"]),
    ];
    std::thread::scope(|scope| {
        for (command, arguments) in others {
            let (operator, named) = (&operator, &named);
            scope.spawn(move || operator.says(command, arguments, 1, &[named]));
        }
    });
    assert_eq!(marks(&operator), json!(["flow", {"group": group}]));

    failover.kill();
    operator.json("failover", &[], 0);
    flow.target.commit(&group, &flow.remote(&topic), &[(0, 6)]);
    let (failback, _proxy) = start("failback", flow.source, flow.source_key("bootstrap.servers"));
    failback.wait_for_log(&["Moving groups"]);
    operator.says("failover", &[], 1, &["nothing was changed: `tain failback`"]);
}

#[test]
fn a_command_that_was_overtaken_while_it_slept_or_drained_exits_1() {
    let flow = Flow::shared();
    let (operator, topic, group) = copied(&flow);
    let (_member, _) = flow.source.join(&group, &topic, 1);
    let draining = Process::start("drain", operator.command("failover", &["--drain", "--timeout", "2m"]));
    draining.wait_for_log(&["Waiting for group"]);

    let frozen = Process::start("failover", operator.command("failover", &[]));
    frozen.wait_for_log(&["Waiting for every worker"]);
    frozen.freeze();
    assert_eq!(draining.wait(), 1);
    assert!(draining.log().contains("nothing was changed: `tain failover`"), "{}", draining.log());
    operator.says("failback", &[], 0, &["has been silent", "Cleared the marks"]);
    frozen.thaw();

    assert_eq!(frozen.wait(), 1);
    assert!(frozen.log().contains("`tain failback`") && frozen.log().contains("has taken over"), "{}", frozen.log());
    assert_eq!((marks(&operator), flow.target.committed(&group, &flow.remote(&topic))), (json!([]), vec![None]));

    let seek = |to, timeout| ["--topic", &topic, "--to", to, "--timeout", timeout];
    let replaced = Process::start("seek", operator.command("seek", &seek("earliest", "2m")));
    replaced.wait_for_log(&["Waiting for the mirror to obey"]);
    operator.json("seek", &seek("latest", "0"), 0);
    assert_eq!(replaced.wait(), 1);
    assert!(replaced.log().contains("replaced by a later `tain seek`"), "{}", replaced.log());
}
