//! A model of what Strimzi's operator makes of a `KafkaMirrorMaker2`: the pods, their files, and its REST calls.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::*;

pub const SCRIPT: &str = "/opt/kafka/kafka_connect_run.sh";
pub const CONFIG: &str = "/opt/kafka/custom-config/kafka-connect.properties";

pub struct Resource {
    /// Also the kubelet and Prometheus.
    operator: Host,
    pub hosts: Vec<Host>,
    pub config: Properties,
}

impl Resource {
    /// Its pods reach no broker until they are attached to one.
    pub fn new(replicas: u8, target: &Cluster) -> Self {
        let kafkas = |name| format!("org.apache.kafka.common.config.provider.{name}ConfigProvider");
        let config = steady_worker_settings(target).with_all([
            ("rest.advertised.host.name", "${strimzienv:ADVERTISED_HOSTNAME}"),
            ("rest.advertised.port", "8083"),
            ("plugin.path", "/opt/kafka/plugins"),
            ("header.converter", "org.apache.kafka.connect.converters.ByteArrayConverter"),
            ("config.providers", "strimzienv,strimzifile,strimzidir,strimzisecrets"),
            ("config.providers.strimzienv.class", &kafkas("EnvVar")),
            ("config.providers.strimzienv.param.allowlist.pattern", ".*"),
            ("config.providers.strimzifile.class", &kafkas("File")),
            ("config.providers.strimzidir.class", &kafkas("Directory")),
            ("config.providers.strimzidir.param.allowed.paths", "/opt/kafka"),
            ("config.providers.strimzisecrets.class", SECRETS),
        ]);
        let mut hosts = Host::network(replicas + 1);
        Self { operator: hosts.remove(0), hosts, config }.with_for_all_clients("security.protocol", "PLAINTEXT")
    }

    pub fn with_for_all_clients(mut self, key: &str, value: &str) -> Self {
        let keys = ["", "producer.", "consumer.", "admin."].map(|client| (format!("{client}{key}"), value));
        self.config = self.config.with_all(keys);
        self
    }

    pub fn attach(&self, flow: &Flow) {
        self.hosts.iter().for_each(|host| [flow.source, flow.target].iter().for_each(|cluster| host.attach(cluster)));
    }

    pub fn advertised_name(index: usize) -> String {
        format!("dr-mirrormaker2-{index}.dr-mirrormaker2.kafka.svc")
    }

    pub fn pod(&self, index: usize) -> Pod<'_> {
        let pod = Pod::new(&self.hosts[index], &format!("{}.cluster.local", Self::advertised_name(index)));
        self.hosts.iter().enumerate().for_each(|(index, host)| pod.add_name(&Self::advertised_name(index), host));
        pod.write(CONFIG, self.config.to_string());
        // The operator hands its own proxy down. Nothing listens at this one.
        let proxies = ["HTTP_PROXY", "HTTPS_PROXY"].iter();
        proxies.fold(pod.with_strimzi_scripts(), |pod, name| pod.with_variable(name, "http://127.0.0.1:9"))
    }

    pub fn http(&self, index: usize, port: u16) -> Http {
        self.operator.http(self.hosts[index].address, port)
    }

    /// Starts a container, and waits until it passes its probe.
    pub fn start(&self, index: usize, container: Command) -> (Process, Http) {
        let started = (Process::start(&format!("pod {index}"), container), self.http(index, 8083));
        wait_until_ready(&started.0, &started.1);
        started
    }
}

pub fn entry_script(pod: &Pod) -> Command {
    pod.command(&Command::new(SCRIPT))
}

/// One of a mirror's connectors, as the resource wants it.
pub struct Connector {
    /// As it stands in a URL.
    pub name: String,
    pub config: Value,
}

impl Connector {
    pub fn new(flow: &Flow, class: &str, extra: Value) -> Self {
        let (name, mut config) =
            (format!("{}->{}.{class}", flow.source_alias, flow.target_alias), flow.source_connector(extra));
        config["connector.class"] = format!("org.apache.kafka.connect.mirror.{class}").into();
        config["name"] = name.as_str().into();
        Self { name: utf8_percent_encode(&name, NON_ALPHANUMERIC).to_string(), config }
    }

    pub fn path(&self, rest: &str) -> String {
        format!("/connectors/{}/{rest}", self.name)
    }

    /// The operator's round, which it repeats after any error. Says whether it had to create or change the connector.
    pub fn reconcile(&self, api: &Http) -> bool {
        let mut has_written = false;
        eventually("a reconciliation", || {
            let call = |method, path: &str, body: Option<&Value>, expected: &[u16]| {
                let reply = api.send(method, path, body);
                if expected.contains(&reply.status) { Ok(reply) } else { Err(format!("{method} {path}: {reply:?}")) }
            };
            call("GET", "/connectors", None, &[200])?;
            let stored = call("GET", &self.path("config"), None, &[200, 404])?;
            has_written |= stored.json() != self.config;
            if stored.status == 404 {
                call(
                    "POST",
                    "/connectors",
                    Some(&json!({"name": self.config["name"], "config": self.config})),
                    &[201],
                )?;
            } else if stored.json() != self.config {
                call("PUT", &self.path("config"), Some(&self.config), &[200, 201])?;
            }
            call("GET", &self.path("status"), None, &[200])?;
            call("GET", &self.path("topics"), None, &[200])
        });
        has_written
    }

    /// As for the operator's annotations: the connector, and then its one task.
    pub fn restart(&self, api: &Http) {
        for path in [self.path("restart"), self.path("tasks/0/restart")] {
            wait_for_eq(&path, 204, || api.send("POST", &path, None).status);
        }
    }
}
