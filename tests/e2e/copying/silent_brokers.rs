//! Brokers and addresses that take connections and answer nothing. No time-out ends within a test's deadline.

use std::io;
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::thread;

use super::*;

fn without_timeouts(flow: &Flow) -> Properties {
    let keys = ["", "admin.", "consumer.", "producer."].into_iter().flat_map(|client| {
        ["request.timeout.ms", "socket.connection.setup.timeout.ms"].map(|key| format!("{client}{key}"))
    });
    flow.settings()
        .with_all(keys.flat_map(|key| [(flow.source_key(&key), 3_600_000), (flow.target_key(&key), 3_600_000)]))
        .with("refresh.topics.interval.seconds", 1)
}

/// The cluster is the target of a default mirror and of an exactly-once one, and the source of a third. The broker
/// leads every partition, so it has the maps, Connect's topics, the members topics and the coordinators.
#[test]
fn a_frozen_broker_holds_copying_up_only_until_its_leaders_are_replaced() {
    let middle = Cluster::builder().brokers(3).one_controller().set("broker.session.timeout.ms", 6000).start();
    let (inward, outward) =
        ([(); 2].map(|()| Flow::between(shared::a(), &middle)), Flow::between(&middle, shared::b()));
    let topics = inward.each_ref().map(|flow| flow.topic("orders", 1, &[]));
    let traffic = topics.each_ref().map(|topic| Traffic::start(shared::a(), topic));
    let _mirrors = [
        without_timeouts(&inward[0]),
        without_timeouts(&inward[1]).with(inward[1].target_key("exactly.once.source.support"), "enabled"),
        without_timeouts(&outward).with("topics", ".*-(orders|later)"),
    ]
    .map(|settings| Tain.mirror(&settings));
    let last_copy = |at: usize, topic: &str| outward.remote(&inward[at].remote(topic));
    let flowing = || (0..2).for_each(|at| traffic[at].wait_until_flowing(shared::b(), &last_copy(at, &topics[at])));
    flowing();
    let all = middle.topics();
    all.iter().for_each(|topic| middle.reassign(topic, &vec![vec![2, 0, 1]; middle.partition_count(topic)]));
    for topic in &all {
        wait_until(&format!("broker 2 to lead {topic}"), || {
            middle.leaders(topic).iter().all(|leader| *leader == 2)
                && middle.in_sync_replicas(topic).iter().all(|replicas| replicas.len() == 3)
        });
    }
    flowing();

    middle.broker(2).freeze();

    flowing();
    // A new topic takes a write to the config topic and a read of the offsets topic.
    let later = inward.each_ref().map(|flow| flow.topic("later", 1, &[]));
    later.iter().for_each(|topic| shared::a().produce(topic, numbered(0..3, 1)));
    (0..2).for_each(|at| _ = shared::b().wait_for_records(&last_copy(at, &later[at]), 3));
    for (at, traffic) in traffic.into_iter().enumerate() {
        traffic.stop().assert_copied_exactly(shared::b(), &last_copy(at, &topics[at]));
    }
}

/// Passes the connections of `listener` on to a port of 127.0.0.1.
fn forward(listener: TcpListener, port: u16) {
    thread::spawn(move || {
        for caller in listener.incoming().flatten() {
            let server = TcpStream::connect(("127.0.0.1", port)).unwrap();
            for (mut from, mut to) in [(caller.try_clone().unwrap(), server.try_clone().unwrap()), (server, caller)] {
                thread::spawn(move || io::copy(&mut from, &mut to));
            }
        }
    });
}

/// The resolver sorts 127.0.0.1 first, since that is the address that it would call from.
#[test]
fn a_bootstrap_name_whose_first_address_is_silent_is_reached_at_the_next() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 1, &[]);
    flow.source.produce(&topic, numbered(0..10, 1));
    let (mut settings, mut never_accept) = (without_timeouts(&flow), Vec::new());
    for (cluster, alias) in [(flow.source, &flow.source_alias), (flow.target, &flow.target_alias)] {
        let port = free_port();
        never_accept.push(TcpListener::bind(("127.0.0.1", port)).unwrap());
        forward(TcpListener::bind(("127.0.0.2", port)).unwrap(), cluster.ports()[0]);
        settings = settings.with(format!("{alias}.bootstrap.servers"), format!("kafka.test:{port}"));
    }
    let hosts = scratch_file("hosts", "127.0.0.1 localhost kafka.test\n127.0.0.2 kafka.test\n");

    let _tain = Tain.mirror_with(&settings, |tain| {
        let mut private = Command::new("unshare");
        private.args(["--map-root-user", "--mount", "sh", "-c", r#"mount --bind "$0" /etc/hosts && exec "$@""#]);
        private.arg(hosts).arg(tain.get_program()).args(tain.get_args()).env("RESOLV_MULTI", "on");
        private.envs(tain.get_envs().filter_map(|(name, value)| Some((name, value?))));
        *tain = private;
    });

    flow.assert_mirrored(&topic);
}
