//! Choosing a cluster's shape, and its first start.

use std::fmt::Display;
use std::fs;
use std::path::PathBuf;
use std::sync::Mutex;
use std::{iter, thread};

use super::config::{self, CONTROLLER, PLAINTEXT};
use super::{Cluster, warm_start};
use crate::{Jars, Jvm, Process, Properties, Version, free_port, run, scratch_dir};

/// One frugal 4.3.1 broker, unless told otherwise.
pub struct ClusterBuilder {
    size: usize,
    spares: usize,
    plan: Plan,
}

/// All that is needed to format and start each broker.
pub(super) struct Plan {
    pub version: Version,
    /// How many brokers, from the first on, are KRaft controllers too.
    pub controllers: usize,
    pub jvm: Jvm,
    pub jvm_options: Vec<String>,
    /// Directories of plugins' classes.
    pub plugins: Vec<PathBuf>,
    pub overrides: Properties,
    /// The names and security protocols of the listeners for clients.
    pub listeners: Vec<(String, String)>,
    pub format_arguments: Vec<String>,
    pub cluster_id: Mutex<String>,
    pub zookeeper_port: Option<u16>,
    pub nodes: Vec<Node>,
}

pub(super) struct Node {
    directory: PathBuf,
    ports: Vec<(String, u16)>,
}

impl Default for ClusterBuilder {
    fn default() -> Self {
        let plan = Plan {
            version: Version::V4_3,
            controllers: usize::MAX,
            jvm: Jvm::Frugal,
            jvm_options: Vec::new(),
            plugins: Vec::new(),
            overrides: Properties::new(),
            listeners: vec![(PLAINTEXT.to_owned(), PLAINTEXT.to_owned())],
            format_arguments: Vec::new(),
            cluster_id: Mutex::new(new_cluster_id()),
            zookeeper_port: None,
            nodes: Vec::new(),
        };
        Self { size: 1, spares: 0, plan }
    }
}

impl ClusterBuilder {
    pub fn version(mut self, version: Version) -> Self {
        self.plan.version = version;
        self
    }

    /// Under KRaft each broker is a controller too, so most of them must run.
    pub fn brokers(mut self, count: usize) -> Self {
        self.size = count;
        self
    }

    /// Makes broker 0 the only controller, so that any number of the others may be down.
    pub fn one_controller(mut self) -> Self {
        self.plan.controllers = 1;
        self
    }

    /// One more broker, which the cluster does not know of until `Cluster::start_broker`.
    pub fn spare_broker(mut self) -> Self {
        self.spares += 1;
        self.one_controller()
            .set("offsets.topic.replication.factor", 1)
            .set("transaction.state.log.replication.factor", 1)
    }

    pub fn jvm(mut self, jvm: Jvm) -> Self {
        self.plan.jvm = jvm;
        self
    }

    /// An option for `java` itself, such as a system property.
    pub fn jvm_option(mut self, option: impl Display) -> Self {
        self.plan.jvm_options.push(option.to_string());
        self
    }

    /// Puts the classes of a file in `tests/kafka` on each broker's class path. Choose the version first.
    pub fn plugin(mut self, file: &str) -> Self {
        self.plan.plugins.push(Jars::Kafka(self.plan.version).compile(file));
        self
    }

    /// A setting of every broker.
    pub fn set(mut self, key: impl Display, value: impl Display) -> Self {
        self.plan.overrides = self.plan.overrides.with(key, value);
        self
    }

    /// One more listener, such as `("SCRAM", "SASL_SSL")`. `Cluster::listener` gives its addresses.
    pub fn listener(mut self, name: &str, security_protocol: &str) -> Self {
        self.plan.listeners.push((name.to_owned(), security_protocol.to_owned()));
        self
    }

    /// More arguments for `kafka-storage format`, such as `--add-scram` and its value.
    pub fn format_arguments(mut self, arguments: &[&str]) -> Self {
        self.plan.format_arguments.extend(arguments.iter().map(|&argument| argument.to_owned()));
        self
    }

    /// In place of a random one.
    pub fn cluster_id(mut self, id: &str) -> Self {
        self.plan.cluster_id = Mutex::new(id.to_owned());
        self
    }

    /// Starts the brokers and waits until they serve.
    pub fn start(self) -> Cluster {
        warm_start::archive_classes();
        self.launch()
    }

    pub(super) fn launch(self) -> Cluster {
        let Self { size: serving, spares, mut plan } = self;
        let size = serving + spares;
        plan.nodes = iter::repeat_with(|| Node::new(&plan.listeners)).take(size).collect();
        plan.zookeeper_port = plan.version.has_zookeeper().then(free_port);
        let zookeeper = plan.zookeeper_port.map(|port| plan.start_zookeeper(port));
        let brokers = thread::scope(|scope| {
            let plan = &plan;
            let starts: Vec<_> = (0..size).map(|id| scope.spawn(move || plan.start_broker(id))).collect();
            starts.into_iter().map(|start| start.join().expect("start a broker")).collect()
        });
        let cluster = Cluster { plan, brokers, _zookeeper: zookeeper, admin: Mutex::default() };
        cluster.brokers[serving..].iter().for_each(Process::kill);
        cluster.wait_until_serving();
        cluster
    }
}

impl Plan {
    fn start_zookeeper(&self, port: u16) -> Process {
        let directory = scratch_dir("zookeeper");
        let file = directory.join("zookeeper.properties");
        fs::write(&file, config::zookeeper(&directory, port).to_string()).expect("write ZooKeeper's settings");
        let mut java = Jars::Kafka(self.version).command(Jvm::Frugal, "warn");
        java.arg("org.apache.zookeeper.server.ZooKeeperServerMain").arg(file);
        Process::start("ZooKeeper", java)
    }

    fn start_broker(&self, id: usize) -> Process {
        let file = self.nodes[id].settings_file();
        fs::write(&file, config::broker(self, id).to_string()).expect("write a broker's settings");
        self.format(id);
        let mut java = Jars::Kafka(self.version).command_with(&self.plugins, self.jvm, "warn");
        java.args(&self.jvm_options).arg("kafka.Kafka").arg(file);
        Process::start(&format!("broker {id} of Kafka {}", self.version), java)
    }

    /// Prepares a broker's empty disk.
    pub fn format(&self, id: usize) {
        if self.zookeeper_port.is_some() {
            return;
        }
        let cluster_id = self.cluster_id.lock().unwrap().clone();
        let file = self.nodes[id].settings_file().display().to_string();
        let mut arguments = vec!["format", "--cluster-id", &cluster_id, "--config", &file];
        arguments.extend(self.format_arguments.iter().map(String::as_str));
        let mut tool = Jars::Kafka(self.version).command_with(&self.plugins, Jvm::Frugal, "warn");
        let mut format = || drop(run(tool.arg("kafka.tools.StorageTool").args(&arguments)).success());
        if self.format_arguments.is_empty() {
            let (kind, disk) = ((self.version, id < self.controllers), self.nodes[id].log_dir());
            warm_start::format_like_others(kind, &cluster_id, id, &disk, format);
        } else {
            format();
        }
    }
}

impl Node {
    fn new(listeners: &[(String, String)]) -> Self {
        let names = listeners.iter().map(|(name, _)| name.as_str()).chain([CONTROLLER]);
        Self { directory: scratch_dir("broker"), ports: names.map(|name| (name.to_owned(), free_port())).collect() }
    }

    pub fn port(&self, listener: &str) -> u16 {
        let found = self.ports.iter().find(|(name, _)| name == listener);
        found.unwrap_or_else(|| panic!("the cluster has no listener called {listener}")).1
    }

    pub fn log_dir(&self) -> PathBuf {
        self.directory.join("data")
    }

    fn settings_file(&self) -> PathBuf {
        self.directory.join("server.properties")
    }
}

/// Sixteen bytes in base64, whose last digit has only two bits to give.
pub(super) fn new_cluster_id() -> String {
    iter::repeat_with(fastrand::alphanumeric).take(21).chain(['A']).collect()
}
