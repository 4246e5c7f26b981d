//! A change of `spec.image`: the operator replaces one pod at a time, and goes on with its REST calls.

use super::resource::{CONFIG, Connector, entry_script};
use super::*;

const JARS: Jars = Jars::Kafka(Version::V4_3);

fn java_container(resource: &Resource, index: usize) -> Command {
    let pod =
        resource.pod(index).with_java(JARS).with_variable("ADVERTISED_HOSTNAME", &Resource::advertised_name(index));
    // Apache's jars lack Strimzi's provider, which nothing here refers to.
    let config = resource.config.clone().without("config.providers.strimzisecrets.class").without("plugin.path");
    pod.write(CONFIG, config.with("plugin.discovery", "service_load").to_string());
    pod.command(JARS.command(Jvm::Frugal, "info").args(["org.apache.kafka.connect.cli.ConnectDistributed", CONFIG]))
}

fn tain_container(resource: &Resource, index: usize) -> Command {
    entry_script(&resource.pod(index))
}

/// The operator's service may lead it to any pod that is ready.
fn assert_nothing_to_reconcile(pods: &[(Process, Http)], connectors: &[Connector]) {
    for (index, (_, api)) in pods.iter().enumerate().filter(|(_, (container, _))| container.is_running()) {
        assert!(!connectors.iter().any(|connector| connector.reconcile(api)), "pod {index} has other configs");
    }
}

fn roll(
    resource: &Resource,
    pods: &mut [(Process, Http)],
    image: fn(&Resource, usize) -> Command,
    connectors: &[Connector],
) {
    for index in 0..pods.len() {
        pods[index].0.terminate();
        assert_nothing_to_reconcile(pods, connectors);
        pods[index] = resource.start(index, image(resource, index));
        assert_nothing_to_reconcile(pods, connectors);
    }
}

#[test]
#[ignore = "--compat"]
fn three_pods_take_over_from_javas_and_hand_back_and_each_record_is_copied_once() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 3, &[]);
    let (remote, traffic) = (flow.remote(&topic), Traffic::start(flow.source, &topic));
    let mut resource = Resource::new(3, flow.target);
    // Java gives up a commit that is slow, and would then repeat records by itself.
    resource.config = resource.config.with("offset.flush.timeout.ms", 60_000);
    resource.attach(&flow);
    // Java's checkpoint task stops only at the end of its interval.
    let groups = json!({
        "groups": flow.name(".*"),
        "checkpoints.topic.replication.factor": "1",
        "emit.checkpoints.interval.seconds": "1",
    });
    let mut connectors = [
        Connector::new(&flow, "MirrorSourceConnector", json!({"tasks.max": "3"})),
        Connector::new(&flow, "MirrorCheckpointConnector", groups),
    ];
    flow.source.commit(&flow.name("billing"), &topic, &[(0, 0)]);
    let assert_running = |api: &Http, connectors: &[Connector]| {
        wait_for_states(api, &connectors[0].name, &["RUNNING"; 4]);
        wait_for_states(api, &connectors[1].name, &["RUNNING"; 2]);
        traffic.wait_until_flowing(flow.target, &remote);
    };

    let started =
        [0, 1, 2].map(|index| Process::start(&format!("Java in pod {index}"), java_container(&resource, index)));
    let mut pods = Vec::from_iter(started.into_iter().zip([0, 1, 2].map(|index| resource.http(index, 8083))));
    pods.iter().for_each(|(container, api)| wait_until_ready(container, api));
    connectors.iter().for_each(|connector| assert!(connector.reconcile(&pods[0].1)));
    assert_running(&pods[0].1, &connectors);

    roll(&resource, &mut pods, tain_container, &connectors);
    wait_for_eq("each of Tain's pods to have work", [true; 3], || {
        let members = pods[0].1.poll("/tain/v1/cluster").unwrap_or_default()["members"].clone();
        [0, 1, 2].map(|index| members[index]["tasks"].as_array().is_some_and(|tasks| !tasks.is_empty()))
    });
    assert_running(&pods[1].1, &connectors);
    // One pod is the leader, so the others have to pass a write on.
    for (lag, (_, api)) in pods.iter().enumerate() {
        connectors[0].config["offset.lag.max"] = lag.to_string().into();
        assert!(connectors[0].reconcile(api));
    }
    for (container, api) in &pods {
        wait_for_eq("the last edit", Some(connectors[0].config.clone()), || api.poll(&connectors[0].path("config")));
        assert_eq!(container.log_lines(&["ERROR"]), [""; 0]);
    }
    assert_running(&pods[2].1, &connectors);

    roll(&resource, &mut pods, java_container, &connectors);
    assert_running(&pods[0].1, &connectors);
    traffic.stop().assert_copied_exactly(flow.target, &remote);
}
