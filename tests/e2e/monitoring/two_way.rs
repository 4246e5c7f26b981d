//! Lag on a topic that is copied both ways under one name.

use serde_json::json;

use super::*;

const NAME: &str = "MirrorSourceConnector";

#[test]
fn echoes_are_no_lag_even_while_the_flow_is_paused() {
    let flow = Flow::shared();
    let (topic, (source, target)) = (flow.topic("orders", 1, &[]), (&flow.source_alias, &flow.target_alias));
    let mirror = Tain.mirror(
        &(flow.settings().with(format!("{target}->{source}.enabled"), true))
            .with("replication.policy.class", "org.apache.kafka.connect.mirror.IdentityReplicationPolicy")
            .with("refresh.topics.interval.seconds", 1)
            .with("emit.checkpoints.enabled", false)
            .with("tain.rest.access", "full"),
    );
    let there = Http::new(format!("{}/flows/{source}/{target}", mirror.url()));
    let write = |cluster: &Cluster, count: usize, source_end: i64| {
        cluster.produce(&topic, numbered(0..count, 1));
        wait_for_eq("the source's end", [source_end], || flow.source.end_offsets(&topic));
    };
    write(flow.source, 2, 2);
    flow.target.wait_for_records(&topic, 2);
    write(flow.target, 3, 5);
    wait_for_lag(&there, NAME, &topic, &[[5, 5, 0]]);

    wait_until("the pause", || there.put(&format!("/connectors/{NAME}/pause"), &json!({})).status == 202);
    wait_for_eq("the task to pause", ["paused"], || reported(&there, &topic, "state"));
    write(flow.target, 4, 9);
    wait_for_lag(&there, NAME, &topic, &[[9, 9, 0]]);
    write(flow.source, 1, 10);
    write(flow.target, 6, 16);
    wait_for_lag(&there, NAME, &topic, &[[9, 16, 1]]);

    let file = Properties::new()
        .with("source.cluster.bootstrap.servers", flow.source.bootstrap())
        .with("source.cluster.alias", source)
        .with("target.cluster.bootstrap.servers", flow.target.bootstrap())
        .with("target.cluster.alias", target)
        .with("connect.offset.topic", format!("mm2-offsets.{source}.internal"));
    let (_exporter, outside) = exporter::exporter(&scratch_file("application.properties", file.to_string()), &[]);
    wait_for_lag(&outside, NAME, &topic, &[[9, 16, 1]]);
}
