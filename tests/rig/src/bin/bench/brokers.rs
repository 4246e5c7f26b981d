//! The clusters that are measured on, and raw access to a topic's leaders.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tain_rig::{Cluster, ClusterBuilder, DEADLINE, Jvm, pki};

use crate::wire::Connection;

pub const TLS_LISTENER: &str = "TLS";

/// A source of one broker, and a target of `target_size`.
pub fn start(target_size: usize, adjust: impl Fn(ClusterBuilder) -> ClusterBuilder + Sync) -> [Cluster; 2] {
    eprintln!("Starting the brokers");
    let start = |size| {
        let shape = Cluster::builder().jvm(Jvm::Production).brokers(size).one_controller();
        // Copies are deleted as soon as they are measured, and must free their disk then.
        adjust(shape.set("log.segment.delete.delay.ms", 0).set("log.cleaner.backoff.ms", 1000)).start()
    };
    thread::scope(|scope| {
        [1, target_size].map(|size| scope.spawn(move || start(size))).map(|one| one.join().expect("start a cluster"))
    })
}

pub fn with_tls(shape: ClusterBuilder) -> ClusterBuilder {
    shape
        .listener(TLS_LISTENER, "SSL")
        .set("ssl.keystore.type", "PEM")
        .set("ssl.keystore.location", pki::path("broker.pem"))
}

/// Waits for a moment that is timed, and so looks more often than the rig's waits do.
pub fn poll_until(what: &str, mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
    let began = Instant::now();
    while !holds()? {
        ensure!(began.elapsed() < DEADLINE, "waited in vain for {what}");
        thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}

/// A connection to each broker of a cluster, for one topic.
pub struct Leaders {
    connections: Vec<Connection>,
    /// By partition.
    leaders: Vec<i32>,
}

impl Leaders {
    pub fn of(cluster: &Cluster, topic: &str) -> Result<Self> {
        let connections =
            cluster.bootstrap().split(',').map(|address| Connection::open(address, topic)).collect::<Result<_>>()?;
        Ok(Self { connections, leaders: cluster.leaders(topic) })
    }

    /// Sends each partition its batch.
    pub fn produce<'a>(&mut self, batch: impl Fn(usize) -> &'a [u8]) -> Result<()> {
        for (broker, connection) in (0..).zip(&mut self.connections).filter(|(id, _)| self.leaders.contains(id)) {
            let led = (0..self.leaders.len()).filter(|partition| self.leaders[*partition] == broker);
            connection.produce(led.map(|partition| (partition, batch(partition))))?;
        }
        Ok(())
    }

    pub fn flush(&mut self) -> Result<()> {
        self.connections.iter_mut().try_for_each(Connection::flush)
    }

    /// The sum of the end offsets. The topic need not exist yet, since a broker that does not lead answers 0.
    pub fn total(&mut self, partitions: usize) -> Result<i64> {
        self.connections.iter_mut().map(|broker| Ok(broker.end_offsets(partitions)?.iter().sum::<i64>())).sum()
    }
}
