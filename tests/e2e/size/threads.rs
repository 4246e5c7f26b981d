//! How many threads a process has.

use super::*;

const SOURCES: usize = 8;
/// The main thread, the cluster's and its disk's, the listener's two, and sled's, which come and go. Then a few for
/// names and files.
const FIXED: usize = 5 + 8 + 4;

/// Under exactly-once each task has a producer of its own, on top of each flow's three internal topics.
#[test]
fn threads_do_not_grow_with_flows_or_tasks() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 2, &[]);
    flow.source.produce(&topic, numbered(0..10, 2));
    let aliases = Vec::from_iter((0..SOURCES).map(|number| format!("{}-{number}", flow.source_alias)));
    let by_name = |cluster: &Cluster| cluster.bootstrap().replace("127.0.0.1", "localhost");
    let settings = flow
        .settings()
        .without(&flow.key("enabled"))
        .without(&flow.source_key("bootstrap.servers"))
        .with("clusters", format!("{},{}", aliases.join(","), flow.target_alias))
        .with(flow.target_key("bootstrap.servers"), by_name(flow.target))
        .with(flow.target_key("exactly.once.source.support"), "enabled")
        .with("tasks.max", 2)
        .with_all(aliases.iter().map(|alias| (format!("{alias}.bootstrap.servers"), by_name(flow.source))))
        .with_all(aliases.iter().map(|alias| (format!("{alias}->{}.enabled", flow.target_alias), true)));

    let tain = Tain.mirror(&settings);
    for alias in aliases {
        flow.target.wait_for_records(&format!("{alias}.{topic}"), 10);
    }

    // One for each core does the I/O, and one for each may rebuild batches.
    let most = FIXED + 2 * std::thread::available_parallelism().unwrap().get();
    let threads = tain.usage().threads;
    assert!(threads <= most, "{threads} threads, where {most} should do");
}
