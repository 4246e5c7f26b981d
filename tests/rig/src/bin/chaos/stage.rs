//! The clusters, topics and workers of a run.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use tain_rig::{Cluster, Flow, Process, Properties, Proxy, Tain, Worker, free_port};

use crate::Mode;
use crate::groups::Commits;
use crate::journal::Journal;
use crate::same_offsets::Heads;
use crate::strikes::{Strike, Strikes};
use crate::traffic::early_records;
use crate::unclean_elections::Losses;

pub const ALIASES: [&str; 2] = ["A", "B"];
pub const BROKERS: usize = 2;
pub const CONTROLLER: usize = 0;
pub const WORKERS: usize = 3;
pub const PARTITIONS: usize = 3;

/// The cleaner goes over each record within seconds, so that it often gets there before a mirror that was held up.
const EAGER_COMPACTION: [(&str, &str); 3] =
    [("cleanup.policy", "compact"), ("segment.ms", "5000"), ("min.cleanable.dirty.ratio", "0.05")];

/// A checkpoint is judged by what its group had read when it was stored. Its own stamp is the start of its round, and
/// a slow round may build on a commit that the group made since.
const STAMPED_WHEN_STORED: [(&str, &str); 2] =
    [("cleanup.policy", "compact"), ("message.timestamp.type", "LogAppendTime")];

/// For the applications, which would otherwise wait a minute for a frozen broker.
pub const IMPATIENT: [(&str, &str); 3] = [
    ("socket.timeout.ms", "8000"),
    ("api.version.request.timeout.ms", "3000"),
    ("topic.metadata.refresh.interval.ms", "3000"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    Plain,
    Compacted,
    Transactional,
}

impl Topic {
    pub const ALL: [Self; 3] = [Self::Plain, Self::Compacted, Self::Transactional];
    /// A key of the compacted topic that is written on both sides would have no one last value.
    const TWO_WAY: [Self; 2] = [Self::Plain, Self::Transactional];

    /// Those that the flow copies.
    pub fn of(flow: &Flow) -> &'static [Self] {
        if flow.source_alias == ALIASES[0] { &Self::ALL } else { &Self::TWO_WAY }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|topic| topic.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Compacted => "compacted",
            Self::Transactional => "transactional",
        }
    }
}

pub struct Stage<'a> {
    pub clusters: &'a [Cluster; 2],
    /// From A to B, and in a two-way run also from B to A.
    pub flows: Vec<Flow<'a>>,
    pub workers: [Wired; WORKERS],
    pub journal: &'a Journal,
    /// What workers did that they never should, such as to panic.
    pub mishaps: Mutex<Vec<String>>,
    pub strikes: Strikes,
    pub losses: Losses,
    pub commits: Commits,
    /// While it is set, a cluster can elect no leader, and the partitions that the controller led have none.
    pub is_controller_dead: AtomicBool,
    pub mode: Mode,
    pub heads: Heads,
}

/// A worker that reaches each cluster, and that its peers reach, only through proxies of its own.
pub struct Wired {
    pub worker: Worker,
    pub to_clusters: [Proxy; 2],
    pub from_peers: Proxy,
}

/// Two brokers are the fewest that replicate. Broker 0 is the controller, so its crash also holds up every election.
pub fn start_clusters() -> [Cluster; 2] {
    Cluster::start_two(|| {
        Cluster::builder().brokers(BROKERS).one_controller().set("default.replication.factor", BROKERS)
    })
}

impl<'a> Stage<'a> {
    pub fn set(clusters: &'a [Cluster; 2], mode: Mode, heads: Heads, journal: &'a Journal) -> Self {
        let is_two_way = matches!(mode, Mode::TwoWay | Mode::TwoWayExactlyOnce);
        let flows = Vec::from_iter((0..=usize::from(is_two_way)).map(|from| flow(clusters, from)));
        let (flow, settings) = (&flows[0], settings(&flows, mode));
        for topic in Topic::ALL {
            flow.topic(topic.name(), PARTITIONS, if topic == Topic::Compacted { &EAGER_COMPACTION } else { &[] });
        }
        if mode == Mode::SameOffsets {
            heads.make(flow.source);
        } else {
            // A compacted copy would hide its repeats.
            flow.target.create_topic(Topic::Compacted.name(), PARTITIONS, &[]);
        }
        for topic in Topic::TWO_WAY.map(Topic::name).into_iter().filter(|_| is_two_way) {
            flow.target.create_topic(topic, PARTITIONS, &[]);
            // Each flow then begins behind records that only the other will carry.
            flows.iter().for_each(|flow| flow.source.produce(topic, early_records(&flow.source_alias)));
        }
        for flow in &flows {
            flow.target.create_topic(&flow.source_key("checkpoints.internal"), 1, &STAMPED_WHEN_STORED);
        }
        let workers = std::array::from_fn(|_| Wired::start(clusters, &settings));
        let (mishaps, strikes, losses, commits, is_controller_dead) = Default::default();
        Self { clusters, flows, workers, journal, mishaps, strikes, losses, commits, is_controller_dead, mode, heads }
    }

    /// Each topic that is written to, with the flow that copies it from there.
    pub fn streams(&self) -> impl Iterator<Item = (&Flow<'a>, Topic)> {
        self.flows.iter().flat_map(|flow| Topic::of(flow).iter().map(move |&topic| (flow, topic)))
    }

    pub fn is_two_way(&self, topic: Topic) -> bool {
        self.flows.len() > 1 && Topic::TWO_WAY.contains(&topic)
    }

    /// A lost marker changes the outcome of an application's transaction in hindsight, so that no copy could be right.
    pub fn topics_that_may_lose(&self, side: usize) -> Vec<Topic> {
        let has_applications = side < self.flows.len();
        Topic::ALL.into_iter().filter(|topic| *topic != Topic::Transactional || !has_applications).collect()
    }

    /// Keeps the log of a worker that has ended, and starts it again.
    pub fn revive_worker(&self, number: usize) {
        self.inspect_log(number);
        self.keep_log(&format!("worker-{number}"), &self.workers[number].worker);
        self.workers[number].worker.start_again();
    }

    pub fn kill_broker(&self, side: usize, id: usize) {
        self.strikes.add(Strike::BrokerCrash { side });
        self.is_controller_dead.store(id == CONTROLLER, Ordering::Relaxed);
        self.clusters[side].broker(id).kill();
    }

    pub fn revive_broker(&self, side: usize, id: usize) {
        self.keep_log(&format!("broker-{}{id}", ALIASES[side]), self.clusters[side].broker(id));
        self.clusters[side].start_broker(id);
        self.is_controller_dead.store(false, Ordering::Relaxed);
    }

    /// Notes each worker that has ended though nothing stopped it, and starts it again.
    pub fn inspect_workers(&self) {
        for (number, Wired { worker, .. }) in self.workers.iter().enumerate() {
            if let Some(status) = worker.exit_status() {
                self.mishap(format!("worker {number} ended by itself ({status})"));
                self.revive_worker(number);
            }
        }
    }

    pub fn stop_workers(&self) {
        for number in 0..WORKERS {
            let code = self.workers[number].worker.terminate();
            if code != 0 {
                self.mishap(format!("worker {number} answered the last SIGTERM with the exit code {code}"));
            }
            self.inspect_log(number);
        }
    }

    /// Notes whether the worker has panicked since it was last started.
    fn inspect_log(&self, number: usize) {
        if let Some(line) = self.workers[number].worker.log_lines(&["panicked"]).first() {
            self.mishap(format!("worker {number} logged: {line}"));
        }
    }

    pub fn mishap(&self, what: String) {
        self.journal.note(&what);
        self.mishaps.lock().unwrap().push(what);
    }

    pub fn keep_logs(&self) {
        for (number, wired) in self.workers.iter().enumerate() {
            self.keep_log(&format!("worker-{number}"), &wired.worker);
        }
        for (alias, cluster) in ALIASES.iter().zip(self.clusters) {
            (0..BROKERS).for_each(|id| self.keep_log(&format!("broker-{alias}{id}"), cluster.broker(id)));
        }
    }

    fn keep_log(&self, name: &str, process: &Process) {
        self.journal.append(&format!("{name}.log"), &format!("---- process {}\n{}", process.pid(), process.log()));
    }
}

impl Drop for Stage<'_> {
    fn drop(&mut self) {
        self.keep_logs();
    }
}

impl Wired {
    fn start(clusters: &[Cluster; 2], settings: &Properties) -> Self {
        let port = free_port();
        let (to_clusters, from_peers) = (clusters.each_ref().map(Proxy::to_cluster), Proxy::to_port(port));
        let settings = (settings.clone())
            .with("listeners", format!("http://127.0.0.1:{port}"))
            .with("rest.advertised.port", from_peers.port());
        let worker = Tain.mirror_with(&settings, |command| {
            command.envs(
                ALIASES.iter().zip(&to_clusters).map(|(alias, proxy)| (format!("TO_{alias}"), proxy.bootstrap())),
            );
        });
        Self { worker, to_clusters, from_peers }
    }
}

fn flow(clusters: &[Cluster; 2], from: usize) -> Flow<'_> {
    Flow {
        source: &clusters[from],
        target: &clusters[1 - from],
        source_alias: ALIASES[from].to_owned(),
        target_alias: ALIASES[1 - from].to_owned(),
        prefix: String::new(),
    }
}

fn settings(flows: &[Flow], mode: Mode) -> Properties {
    // Connector configs are shared, so each worker must find its own way to Kafka in a variable.
    let settings = (flows[0].settings())
        .with("config.providers", "env")
        .with("config.providers.env.class", "org.apache.kafka.common.config.provider.EnvVarConfigProvider")
        .with_all(ALIASES.map(|alias| (format!("{alias}.bootstrap.servers"), format!("${{env:TO_{alias}}}"))))
        .with("replication.policy.class", "org.apache.kafka.connect.mirror.IdentityReplicationPolicy")
        .with("topics", Topic::ALL.map(Topic::name).join(","))
        .with("sync.topic.configs.enabled", mode == Mode::SameOffsets)
        .with_all((mode == Mode::SameOffsets).then(|| (flows[0].key("tain.offsets"), "same")))
        .with("sync.group.offsets.enabled", true);
    let settings = match flows.get(1) {
        Some(back) => {
            settings.with(back.key("enabled"), true).with(back.key("topics"), Topic::TWO_WAY.map(Topic::name).join(","))
        }
        None => settings,
    };
    let strict = flows.iter().filter(|_| mode.is_exactly_once());
    settings.with_all(strict.map(|flow| (flow.target_key("exactly.once.source.support"), "enabled")))
}
