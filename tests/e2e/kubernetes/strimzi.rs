//! The image for Strimzi: its entry scripts, in pods that are laid out as the operator's.

use super::resource::{Connector, entry_script};
use super::*;
use crate::security::broker::{PASSWORD, PLAIN_MODULE};

const LOG_CONFIG: &str = "/opt/kafka/custom-config/log4j2.properties";

fn filled_topic(flow: &Flow) -> String {
    let topic = flow.topic("orders", 1, &[]);
    flow.source.produce(&topic, numbered(0..10, 1));
    topic
}

/// A path as the container sees it.
fn within(container: &Process, path: &str) -> String {
    format!("/proc/{}/root{path}", container.pid())
}

#[test]
fn a_pod_mirrors_with_its_rack_and_serves_metrics_and_follows_its_log_levels() {
    let flow = Flow::shared();
    let topic = filled_topic(&flow);
    let mut resource = Resource::new(1, flow.target)
        .with_for_all_clients("metric.reporters", "io.strimzi.kafka.metrics.prometheus.ClientMetricsReporter")
        .with_for_all_clients("prometheus.metrics.reporter.listener.enable", "true")
        .with_for_all_clients("prometheus.metrics.reporter.listener", "http://:9404");
    resource.config = resource.config.with("consumer.client.rack", "${strimzidir:/opt/kafka/init:rack.id}");
    resource.attach(&flow);
    let pod = (resource.pod(0).with_variable("STRIMZI_TRACING", "opentelemetry"))
        .with_variable("STRIMZI_JAVA_SYSTEM_PROPERTIES", "-Djava.security.krb5.conf=/mnt/krb5.conf");
    pod.write("/opt/kafka/init/rack.id", "zone-b");
    pod.write(LOG_CONFIG, "rootLogger.level = WARN\nmonitorInterval=30\n");

    let (container, api) = resource.start(0, entry_script(&pod));
    let rack = "${strimzifile:/tmp/strimzi-connect.properties:consumer.client.rack}";
    Connector::new(&flow, "MirrorSourceConnector", json!({"consumer.client.rack": rack})).reconcile(&api);
    flow.assert_mirrored(&topic);

    let cluster = api.get("/tain/v1/cluster").expect(200);
    assert_eq!(cluster["worker_id"], format!("{}:8083", Resource::advertised_name(0)));
    let copy = fs::read_to_string(within(&container, "/tmp/strimzi-connect.properties")).unwrap();
    assert!(copy.lines().any(|line| line == "consumer.client.rack=zone-b"), "{copy}");
    assert_eq!(fs::read_dir(within(&container, "/tmp")).unwrap().count(), 1, "only the config is in /tmp");
    let refused = fs::write(within(&container, "/opt/kafka/new"), "").unwrap_err();
    assert_eq!(refused.kind(), std::io::ErrorKind::ReadOnlyFilesystem);
    let variables = fs::read_to_string(format!("/proc/{}/environ", container.pid())).unwrap();
    assert!(variables.split('\0').any(|it| it.starts_with("KAFKA_OPTS=") && it.ends_with("conf=/mnt/krb5.conf")));

    let metrics = resource.http(0, 9404);
    wait_until("the metrics of both of Strimzi's dashboards", || {
        let page = metrics.get("/metrics").text;
        let names = ["kafka_connect_worker_task_count 1", "kafka_connect_connect_worker_metrics_task_count 1"];
        names.iter().all(|name| page.contains(name)) && page.contains("mirrorsourceconnector_record_rate{")
    });
    for path in ["/connectors", "/ui", "/admin/loggers", "/tain/v1/peer/heartbeat"] {
        assert_eq!([metrics.get(path).status, metrics.post(path, &json!({})).status], [404; 2], "{path}");
    }

    let complaints =
        container.log().lines().filter(|line| !line.contains("anyone who can reach")).collect::<Vec<_>>().join("\n");
    assert!(!complaints.contains("strimzi-connect.properties") && !complaints.contains("INFO"), "{complaints}");
    assert!(complaints.contains("spec.tracing has no effect"), "{complaints}");
    pod.write(
        LOG_CONFIG,
        "logger.rest.name = org.apache.kafka.connect.runtime.rest\nlogger.rest.level = DEBUG\nrootLogger.level = INFO",
    );
    container.wait_for_log(&["took new log levels"]);
    pod.write(LOG_CONFIG, "rootLogger.level = LOUD");
    container.wait_for_log(&["log4j2.properties:1: rootLogger.level: LOUD is not a level"]);
    api.get("/connector-plugins").expect(200);
    container.wait_for_log(&["DEBUG", "GET /connector-plugins"]);
    assert_eq!(container.terminate(), 0);
}

#[test]
fn a_pod_that_starts_while_kafka_is_down_passes_its_probe_and_mirrors_once_it_is_back() {
    let flow = Flow::shared();
    let topic = filled_topic(&flow);
    let resource = Resource::new(2, flow.target);
    let strict = resource.pod(1);
    strict.write(resource::CONFIG, resource.config.clone().with("tain.health.liveness", false).to_string());
    let strict = Process::start("a pod that asks for Kafka", entry_script(&strict));
    strict.wait_for_log(&["REST API listens"]);

    let pod = resource.pod(0).with_variable("KAFKA_CONNECT_JMX_EXPORTER_ENABLED", "true");
    let (_container, api) = resource.start(0, entry_script(&pod));

    wait_until("the cause", || api.get("/health").expect(200)["message"].to_string().contains("cannot reach"));
    assert!(resource.http(0, 9404).get("/metrics").text.contains(r#"tain_worker_state{state="starting"} 1"#));
    resource.http(1, 8083).get("/health").expect(503);
    strict.kill();
    resource.attach(&flow);
    Connector::new(&flow, "MirrorSourceConnector", json!({})).reconcile(&api);
    flow.assert_mirrored(&topic);
}

/// Its first pod reaches the secured broker.
fn logging_in_as(replicas: u8, user: &str, password: &str) -> Resource {
    let login = format!(r#"{PLAIN_MODULE} required username="{user}" password="{password}";"#);
    let mut resource = Resource::new(replicas, broker())
        .with_for_all_clients("security.protocol", "SASL_SSL")
        .with_for_all_clients("ssl.truststore.type", "PEM")
        .with_for_all_clients("ssl.truststore.certificates", &pki::inline("ca.crt"))
        .with_for_all_clients("sasl.mechanism", "PLAIN")
        .with_for_all_clients("sasl.jaas.config", &login);
    resource.config = resource.config.with("bootstrap.servers", broker().listener("SASL"));
    resource.hosts[0].forward(&broker().listener("SASL"));
    resource
}

#[test]
fn a_pod_whose_login_is_refused_fails_its_probe_and_so_ends_a_roll() {
    let refused = logging_in_as(2, "mirror", "wrong-hunter2");
    let container = Process::start("the refused pod", entry_script(&refused.pod(0)));
    container.wait_for_log(&["cannot log in"]);

    // This one starts later and reaches no broker, so once it passes, the first has waited as long.
    let _cut_off = refused.start(1, entry_script(&refused.pod(1)));

    let health = refused.http(0, 8083).get("/health").expect(503).to_string();
    assert!(health.contains("cannot log in"), "{health}");
    assert_no_secret(&(health + &container.log()));
}

#[test]
#[ignore = "--compat"]
fn a_pod_with_only_the_rights_that_java_needs_fails_its_probe_until_it_may_use_the_members_topic() {
    let resource = logging_in_as(1, "writer", PASSWORD);
    let group = resource.config.get("group.id").unwrap();
    let allow = |prefix: &str| {
        let acl = format!(
            "--bootstrap-server {} --add --allow-principal User:writer --operation All --resource-pattern-type prefixed \
             --topic {prefix} --group {group}",
            broker().bootstrap()
        );
        Jars::Kafka(Version::V4_3).run("org.apache.kafka.tools.AclCommand", &Vec::from_iter(acl.split(' '))).success();
    };
    allow(group);

    let (container, api) = (Process::start("a pod", entry_script(&resource.pod(0))), resource.http(0, 8083));
    container.wait_for_log(&["standing by", "members topic"]);
    let health = api.get("/health").expect(503).to_string();
    assert!(health.contains(&format!("mm2-members.{group}.internal")), "{health}");

    allow(&format!("mm2-members.{group}"));
    wait_until_ready(&container, &api);
}

#[test]
fn the_script_of_older_operators_builds_the_stores_that_their_connectors_name() {
    let flow = Flow::between(broker(), shared::b());
    let (topic, alias) = (filled_topic(&flow), &flow.source_alias);
    let resource = Resource::new(1, flow.target);
    resource.hosts[0].forward(&format!("{},{}", broker().listener("MTLS"), flow.target.bootstrap()));
    let pod =
        (resource.pod(0).with_variable("KAFKA_MIRRORMAKER_2_CLUSTERS", &format!("{};{alias}", flow.target_alias)))
            .with_variable("KAFKA_MIRRORMAKER_2_TRUSTED_CERTS_CLUSTERS", &format!("x=y/z\n{alias}=old/a.crt;new/*.crt"))
            .with_variable("KAFKA_MIRRORMAKER_2_TLS_AUTH_CERTS_CLUSTERS", &format!("{alias}=user/user.crt"))
            .with_variable("KAFKA_MIRRORMAKER_2_TLS_AUTH_KEYS_CLUSTERS", &format!("{alias}=user/user.key"));
    let mounted = [
        ("old/a.crt", "stranger.crt"),
        ("new/b.crt", "ca.crt"),
        ("user/user.crt", "client.crt"),
        ("user/user.key", "client.key"),
    ];
    for (path, file) in mounted {
        pod.write(&format!("/opt/kafka/mm2-certs/{alias}/{path}"), pem(file).trim_end());
    }
    let mut source = json!({"source.cluster.bootstrap.servers": broker().listener("MTLS"), "source.cluster.security.protocol": "SSL"});
    for store in ["truststore", "keystore"] {
        source[format!("source.cluster.ssl.{store}.type")] = "PKCS12".into();
        source[format!("source.cluster.ssl.{store}.location")] =
            format!("/tmp/kafka/clusters/{alias}.{store}.p12").into();
        source[format!("source.cluster.ssl.{store}.password")] =
            "${strimzienv:MIRRORMAKER_2_CERTS_STORE_PASSWORD}".into();
    }

    let (container, api) = resource.start(0, pod.command(&Command::new("/opt/kafka/kafka_mirror_maker_2_run.sh")));
    Connector::new(&flow, "MirrorSourceConnector", source).reconcile(&api);

    flow.assert_mirrored(&topic);
    assert_no_secret(&container.log());
}
