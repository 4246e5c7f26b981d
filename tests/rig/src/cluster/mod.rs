//! A real Kafka cluster on loopback ports, and the life of its brokers.

mod builder;
mod config;
mod warm_start;

use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::{fs, thread};

pub use builder::ClusterBuilder;

use crate::admin::Admin;
use crate::{Process, Version, wait_for_eq, wait_until};

/// Brokers that run until this is dropped. They are numbered from 0, and those numbers are their ids.
pub struct Cluster {
    plan: builder::Plan,
    brokers: Vec<Process>,
    _zookeeper: Option<Process>,
    pub(crate) admin: Mutex<Option<Arc<Admin>>>,
}

impl Cluster {
    /// One new 4.3.1 broker.
    pub fn start() -> Self {
        Self::builder().start()
    }

    /// Two new clusters of one shape, started side by side.
    pub fn start_two(shape: impl Fn() -> ClusterBuilder + Sync) -> [Self; 2] {
        let start = || shape().start();
        thread::scope(|scope| [scope.spawn(start), scope.spawn(start)].map(|one| one.join().expect("start a cluster")))
    }

    pub fn builder() -> ClusterBuilder {
        ClusterBuilder::default()
    }

    pub fn version(&self) -> Version {
        self.plan.version
    }

    /// `bootstrap.servers` for the plaintext listener, which every cluster has.
    pub fn bootstrap(&self) -> String {
        self.listener(config::PLAINTEXT)
    }

    /// `bootstrap.servers` for a listener that the builder added.
    pub fn listener(&self, name: &str) -> String {
        let addresses: Vec<_> = self.plan.nodes.iter().map(|node| format!("127.0.0.1:{}", node.port(name))).collect();
        addresses.join(",")
    }

    /// Each broker's plaintext port.
    pub fn ports(&self) -> Vec<u16> {
        self.plan.nodes.iter().map(|node| node.port(config::PLAINTEXT)).collect()
    }

    pub fn size(&self) -> usize {
        self.brokers.len()
    }

    /// A broker's process: `terminate`, `kill`, `freeze` or `thaw` it, or read its log.
    pub fn broker(&self, id: usize) -> &Process {
        &self.brokers[id]
    }

    /// Starts a broker that has ended, on its old ports and data, and waits until it serves.
    pub fn start_broker(&self, id: usize) {
        if let Some(port) = self.plan.zookeeper_port {
            // A broker exits if it finds the registration of its former self.
            wait_for_eq("ZooKeeper to forget the broker", false, || is_registered(port, id));
        }
        self.brokers[id].start_again();
        self.wait_until_serving();
    }

    /// The same for all the brokers of a KRaft cluster, of which none can serve alone.
    pub fn start_brokers(&self) {
        self.brokers.iter().for_each(Process::start_again);
        self.wait_until_serving();
    }

    /// Kills a broker and empties its disk. `start_broker` brings it back into the same cluster.
    pub fn wipe_broker(&self, id: usize) {
        self.brokers[id].kill();
        fs::remove_dir_all(self.log_dir(id)).expect("remove a broker's data");
        self.plan.format(id);
        *self.admin.lock().unwrap() = None;
    }

    /// Replaces a KRaft cluster by an empty one with another cluster id, at the same addresses.
    pub fn recreate(&self) {
        assert!(!self.version().has_zookeeper(), "ZooKeeper would remember the old cluster");
        *self.plan.cluster_id.lock().unwrap() = builder::new_cluster_id();
        (0..self.size()).for_each(|id| self.wipe_broker(id));
        self.start_brokers();
    }

    /// The directory of a broker's partitions.
    pub fn log_dir(&self, id: usize) -> PathBuf {
        self.plan.nodes[id].log_dir()
    }

    fn wait_until_serving(&self) {
        let running: Vec<usize> = (0..self.size()).filter(|&id| self.brokers[id].is_running()).collect();
        let ports = self.ports();
        for &id in &running {
            wait_until(&format!("broker {id} to listen"), || {
                self.brokers[id].assert_running();
                TcpStream::connect((Ipv4Addr::LOCALHOST, ports[id])).is_ok()
            });
        }
        // A broker is listed only once the controller has unfenced it, and each learns of that in its own time.
        wait_until("every broker to be listed", || {
            running.iter().for_each(|&id| self.brokers[id].assert_running());
            let listed = self.live_brokers();
            running.iter().all(|id| listed.contains(id))
        });
    }
}

fn is_registered(zookeeper_port: u16, broker: usize) -> bool {
    let mut zookeeper = TcpStream::connect((Ipv4Addr::LOCALHOST, zookeeper_port)).expect("reach ZooKeeper");
    let sessions = zookeeper.write_all(b"dump").and_then(|()| io::read_to_string(zookeeper)).expect("ask ZooKeeper");
    sessions.lines().any(|line| line.trim() == format!("/brokers/ids/{broker}"))
}
