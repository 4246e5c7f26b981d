//! The settings files of brokers and of ZooKeeper.

use std::path::Path;

use super::builder::Plan;
use crate::{Jvm, Properties};

pub(super) const PLAINTEXT: &str = "PLAINTEXT";
pub(super) const CONTROLLER: &str = "CONTROLLER";

const ALWAYS: [(&str, &str); 11] = [
    // Topics that appear by themselves would hide a mirror that forgets to create them.
    ("auto.create.topics.enable", "false"),
    ("group.initial.rebalance.delay.ms", "0"),
    ("group.streams.initial.rebalance.delay.ms", "0"),
    // A Streams application that stops leaves its group only when its session ends.
    ("group.streams.min.session.timeout.ms", "6000"),
    ("group.streams.session.timeout.ms", "6000"),
    ("group.streams.min.heartbeat.interval.ms", "500"),
    ("group.streams.heartbeat.interval.ms", "500"),
    ("offsets.topic.num.partitions", "1"),
    ("transaction.state.log.num.partitions", "1"),
    ("transaction.state.log.min.isr", "1"),
    // Tests write records with old timestamps, which must not expire under them.
    ("log.retention.ms", "-1"),
];

/// Little memory and few threads, and background work that a test can wait for.
const FRUGAL: [(&str, &str); 10] = [
    ("log.index.size.max.bytes", "65536"),
    ("log.cleaner.dedupe.buffer.size", "4194304"),
    ("log.cleaner.backoff.ms", "500"),
    ("log.initial.task.delay.ms", "500"),
    ("log.retention.check.interval.ms", "1000"),
    ("leader.imbalance.check.interval.seconds", "2"),
    ("replica.fetch.backoff.ms", "100"),
    ("num.network.threads", "2"),
    ("num.io.threads", "4"),
    ("background.threads", "2"),
];

pub(super) fn broker(plan: &Plan, id: usize) -> Properties {
    let node = &plan.nodes[id];
    let address = |name: &str| format!("{name}://127.0.0.1:{}", node.port(name));
    let listeners = join(plan.listeners.iter().map(|(name, _)| address(name)));
    let protocols = join(plan.listeners.iter().map(|(name, protocol)| format!("{name}:{protocol}")));
    let replicas = plan.nodes.len().min(3);

    let common = Properties::new()
        .with_all(ALWAYS)
        .with_all(FRUGAL.into_iter().filter(|_| plan.jvm == Jvm::Frugal))
        .with("log.dirs", node.log_dir().display())
        .with("advertised.listeners", &listeners)
        .with("listener.security.protocol.map", format!("{protocols},{CONTROLLER}:PLAINTEXT"))
        .with("inter.broker.listener.name", PLAINTEXT)
        .with("offsets.topic.replication.factor", replicas)
        .with("transaction.state.log.replication.factor", replicas);

    let settings = match plan.zookeeper_port {
        Some(port) => common
            .with("broker.id", id)
            .with("listeners", listeners)
            .with("zookeeper.connect", format!("127.0.0.1:{port}"))
            .with("zookeeper.connection.timeout.ms", 120_000),
        None => {
            let controllers = plan.nodes.iter().take(plan.controllers).enumerate();
            let voters = controllers.map(|(id, node)| format!("{id}@127.0.0.1:{}", node.port(CONTROLLER)));
            let (roles, listeners) = match id < plan.controllers {
                true => ("broker,controller", format!("{listeners},{}", address(CONTROLLER))),
                false => ("broker", listeners),
            };
            common
                .with("node.id", id)
                .with("process.roles", roles)
                .with("listeners", listeners)
                .with("controller.listener.names", CONTROLLER)
                .with("controller.quorum.voters", join(voters))
                // A starved machine must not look like a dead controller.
                .with("controller.quorum.fetch.timeout.ms", 6000)
                .with("initial.broker.registration.timeout.ms", 120_000)
                .with("broker.heartbeat.interval.ms", 1000)
        }
    };
    settings.with_all(plan.overrides.iter())
}

pub(super) fn zookeeper(directory: &Path, port: u16) -> Properties {
    Properties::new()
        .with("dataDir", directory.display())
        .with("clientPortAddress", "127.0.0.1")
        .with("clientPort", port)
        .with("admin.enableServer", false)
        .with("4lw.commands.whitelist", "dump")
        .with("forceSync", "no")
}

fn join(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(",")
}
