//! The providers of Secrets and ConfigMaps, against a real API server and its RBAC.

use super::resource::{Connector, entry_script};
use super::*;

fn scram_source(space: &Namespace, secret: &str) -> Value {
    let reference = |secret, key| format!("${{strimzisecrets:{}/{secret}:{key}}}", space.name);
    let login = format!(r#"{SCRAM_MODULE} required username="mirror" password="{}";"#, reference(secret, "password"));
    json!({
        "source.cluster.bootstrap.servers": broker().listener("SASL"),
        "source.cluster.security.protocol": "SASL_SSL",
        "source.cluster.ssl.truststore.type": "PEM",
        "source.cluster.ssl.truststore.certificates": reference("trust", "*.crt"),
        "source.cluster.sasl.mechanism": "SCRAM-SHA-512",
        "source.cluster.sasl.jaas.config": login,
    })
}

fn namespace_with_secrets(kubernetes: &Kubernetes) -> Namespace<'_> {
    let space = kubernetes.namespace();
    space.set_secret(
        "trust",
        json!({"a.crt": pem("stranger.crt").trim_end(), "b.crt": pem("ca.crt"), "note": "hunter2"}),
    );
    space.set_secret(
        "user",
        json!({"password": SCRAM_PASSWORD, "user.key": pem("client.key"), "user.crt": pem("client.crt")}),
    );
    space.set_secret("private", json!({"password": "hunter2"}));
    space.create_account("mirror", &["trust", "user", "absent", "places"]);
    space
}

#[test]
#[ignore = "--compat"]
fn a_strimzi_pod_logs_in_with_secrets_and_takes_a_rotated_one_at_a_restart() {
    let Some(kubernetes) = Kubernetes::shared() else { return };
    let space = namespace_with_secrets(kubernetes);
    let flow = Flow::between(broker(), broker());
    let topic = flow.topic("orders", 1, &[]);
    flow.source.produce(&topic, numbered(0..10, 1));
    let mutual_tls = Properties::new().with("security.protocol", "SSL").with_all([
        ("ssl.truststore.type", "PEM"),
        ("ssl.truststore.certificates", &format!("${{strimzisecrets:{}/trust:b.crt}}", space.name)),
        ("ssl.keystore.type", "PEM"),
        ("ssl.keystore.key", "${strimzisecrets:user:user.key}"),
        ("ssl.keystore.certificate.chain", "${strimzisecrets:user:user.crt}"),
    ]);
    let mut resource =
        mutual_tls.iter().fold(Resource::new(1, broker()), |it, (key, value)| it.with_for_all_clients(key, value));
    resource.config = resource.config.with("bootstrap.servers", broker().listener("MTLS"));
    resource.hosts[0].forward(&["MTLS", "SASL"].map(|listener| broker().listener(listener)).join(","));
    let pod = space.admit(resource.pod(0), "mirror").with_variable("TAIN_LOG", "debug");
    let connector = |secret| {
        let mut config = scram_source(&space, secret);
        config["target.cluster.bootstrap.servers"] = broker().listener("MTLS").into();
        mutual_tls.iter().for_each(|(key, value)| config[format!("target.cluster.{key}")] = value.into());
        Connector::new(&flow, "MirrorSourceConnector", config)
    };
    let (container, api) = resource.start(0, entry_script(&pod));

    let (forbidden, connector) = (connector("private"), connector("user"));
    let refusal = api.put(&forbidden.path("config"), &forbidden.config).expect(400).to_string();
    assert!(
        refusal.contains(&format!("Secret {}/private: the pod's service account may not", space.name)),
        "{refusal}"
    );

    let user = |password| json!({"password": password, "user.key": pem("client.key"), "user.crt": pem("client.crt")});
    space.set_secret("user", user("former-hunter2"));
    connector.reconcile(&api);
    container.wait_for_log(&["cannot log in"]);
    // Only a worker that reads its token anew can go on.
    kubernetes.send("DELETE", &space.path("apis/rbac.authorization.k8s.io/v1", "roles/mirror"), &Value::Null);
    wait_until("the first token to be of no use", || !space.may_get("mirror", "secrets", "user"));
    space.create_account("successor", &["trust", "user"]);
    space.issue_token(&pod, "successor");
    space.set_secret("user", user(SCRAM_PASSWORD));
    wait_for_eq("a restart", 204, || api.send("POST", &connector.path("restart"), None).status);
    flow.assert_mirrored(&topic);

    let routes = ["/connectors?expand=info&expand=status", &connector.path("tasks"), "/tain/v1/lag", "/metrics"];
    let stored = broker().read(resource.config.get("config.storage.topic").unwrap());
    let shown = routes.iter().map(|path| api.get(path).text).chain(stored.iter().map(Record::value_text));
    shown.chain([refusal, container.log()]).for_each(|text| assert_no_secret(&text));
}

#[test]
#[ignore = "--compat"]
fn an_outage_of_the_kubernetes_api_fails_no_job() {
    let Some(kubernetes) = Kubernetes::start() else { return };
    let space = namespace_with_secrets(&kubernetes);
    let flow = Flow::between(broker(), shared::b());
    let topic = flow.topic("orders", 1, &[]);
    let (remote, traffic) = (flow.remote(&topic), Traffic::start(flow.source, &topic));
    let resource = Resource::new(1, flow.target);
    resource.hosts[0].forward(&format!("{},{}", broker().listener("SASL"), flow.target.bootstrap()));
    let (container, api) = resource.start(0, entry_script(&space.admit(resource.pod(0), "mirror")));
    let connector = Connector::new(&flow, "MirrorSourceConnector", scram_source(&space, "user"));
    connector.reconcile(&api);
    traffic.wait_until_flowing(flow.target, &remote);

    kubernetes.server.kill();
    connector.restart(&api);
    container.wait_for_log(&["Kubernetes API does not answer", "keep the values that were last read"]);
    traffic.wait_until_flowing(flow.target, &remote);

    // A new process has read nothing yet.
    assert_eq!(container.terminate(), 0);
    container.start_again();
    container.wait_for_log(&[&format!("cannot read the Secret {}/", space.name), "still trying"]);
    wait_for_states(&api, &connector.name, &["UNASSIGNED"; 2]);
    kubernetes.server.start_again();
    wait_for_states(&api, &connector.name, &["RUNNING"; 2]);
    traffic.stop().assert_copied_exactly(flow.target, &remote);
}

#[test]
#[ignore = "--compat"]
fn check_names_each_secret_that_cannot_be_had() {
    let Some(kubernetes) = Kubernetes::shared() else { return };
    let (space, hosts) = (namespace_with_secrets(kubernetes), Host::network(1));
    let places = json!({"metadata": {"name": "places"}, "data": {"broker-0": shared::b().bootstrap(), "broker-1": "127.0.0.1:9"}});
    kubernetes.send("POST", &space.path("api/v1", "configmaps"), &places);
    hosts[0].attach(shared::b());
    let pod = space.admit(Pod::new(&hosts[0], "check"), "mirror");
    let check = |settings: &Properties| {
        pod.write("/etc/tain/file.properties", settings.to_string());
        let output =
            run(&pod.command(Command::new("tain").args(["check", "/etc/tain/file.properties", "--log", "trace"])));
        assert_no_secret(&format!("{}{}", output.stdout, output.stderr));
        output
    };
    let providers = [
        ("config.providers", "secrets,maps"),
        ("config.providers.secrets.class", SECRETS),
        ("config.providers.maps.class", "io.strimzi.kafka.KubernetesConfigMapConfigProvider"),
        ("config.providers.maps.param.separator", ","),
    ];
    let worker = worker_settings(shared::b()).with_all(providers).with("bootstrap.servers", "${maps:places:broker-*}");
    check(&worker).success();

    let faults = [
        (
            "ssl.key.password",
            "${secrets:private:password}",
            "Secret private: the pod's service account may not read it",
        ),
        ("ssl.keystore.password", "${secrets:absent:password}", "Secret absent: it does not exist"),
        ("ssl.truststore.password", "${secrets:user:pasword}", "Secret user has no key that matches pasword"),
        ("ssl.keystore.key", "${secrets:other/user:user.key}", "Secret other/user: the pod's service account may not"),
        ("client.id", "${maps:absent:id}", "ConfigMap absent: it does not exist"),
        ("sasl.jaas.config", "${secrets:../user:password}", "name a Secret as ${alias:NAMESPACE/NAME:KEY}"),
    ];
    let mirror = Flow::between(shared::b(), shared::b()).settings().with_all(providers);
    for settings in [&worker, &mirror] {
        let output = check(&settings.clone().with_all(faults.map(|(key, reference, _)| (key, reference))));
        assert_eq!(output.code, 2, "{output:?}");
        for (key, _, message) in faults {
            assert!(
                output.stdout.lines().any(|line| line.contains(key) && line.contains(message)),
                "{key}: {output:?}"
            );
        }
    }

    pod.write("/var/run/secrets/kubernetes.io/serviceaccount/token", "forged-hunter2");
    assert!(check(&worker).stdout.contains("refuses the token of the pod's service account"));
    pod.write("/var/run/secrets/kubernetes.io/serviceaccount/ca.crt", pem("stranger.crt"));
    assert!(check(&worker).stdout.contains("certificate verify failed"));
}

#[test]
fn outside_a_pod_a_reference_is_refused_and_offline_it_is_not_judged() {
    let settings = worker_settings(shared::b()).with_all([
        ("config.providers", "secrets"),
        ("config.providers.secrets.class", SECRETS),
        ("security.protocol", "SSL"),
        ("ssl.truststore.type", "PEM"),
        ("ssl.truststore.certificates", "${secrets:kafka/trust:ca.crt}"),
    ]);
    let file = scratch_file("worker.properties", settings.to_string());
    let check = |flags: &[&str]| run(tain(&["check"]).arg(&file).args(flags).env_remove("KUBERNETES_SERVICE_HOST"));

    let online = check(&[]);
    assert!(online.code == 2 && online.stdout.contains("the Secret kafka/trust: this is no pod"), "{online:?}");
    let offline = check(&["--offline"]).success();
    assert!(offline.contains("ssl.truststore.certificates: is not checked, since --offline"), "{offline}");
}
