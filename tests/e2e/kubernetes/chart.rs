//! The Helm chart: installed by `helm` into a real API server, with the test in the kubelet's place.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;

use super::*;

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/config/chart");

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

/// The release `dr`.
struct Release<'a> {
    kubernetes: &'a Kubernetes,
    space: Namespace<'a>,
}

impl<'a> Release<'a> {
    fn new(kubernetes: &'a Kubernetes) -> Self {
        Self { kubernetes, space: kubernetes.namespace() }
    }

    fn install(&self, settings: &Properties, values: &str) -> Output {
        let file = format!("settings={}", scratch_file("tain.properties", settings.to_string()).display());
        let values = format!("image.repository=registry.example/tain,{values}");
        self.space.helm(&["upgrade", "--install", "dr", CHART, "--set-file", &file, "--set", &values])
    }

    fn get(&self, api: &str, resource: &str) -> Value {
        self.kubernetes.get(&self.space.path(api, &format!("{resource}/dr")))
    }

    fn template(&self) -> Value {
        self.get("apis/apps/v1", "deployments")["spec"]["template"].take()
    }

    /// Starts a pod of the Deployment on `host`, once the API has admitted it, and waits for its readiness probe.
    fn start_pod(&self, host: &Host, kubelet: &Host) -> Process {
        let mut template = self.template();
        template["metadata"]["generateName"] = "dr-".into();
        let admitted = self.kubernetes.send("POST", &self.space.path("api/v1", "pods"), &template);
        let (spec, container) = (&template["spec"], &template["spec"]["containers"][0]);
        let mut pod = Pod::new(host, text(&admitted["metadata"]["name"]));
        if spec["automountServiceAccountToken"] == true {
            pod = self.space.admit(pod, text(&spec["serviceAccountName"]));
        }
        for mount in items(&container["volumeMounts"]) {
            let volume = items(&spec["volumes"]).find(|volume| volume["name"] == mount["name"]).unwrap();
            let Some(name) = volume["secret"]["secretName"].as_str() else { continue };
            let secret = self.kubernetes.get(&self.space.path("api/v1", &format!("secrets/{name}")));
            for (key, value) in secret["data"].as_object().unwrap() {
                pod.write(
                    &format!("{}/{key}", text(&mount["mountPath"])),
                    BASE64_STANDARD.decode(text(value)).unwrap(),
                );
            }
        }
        let pod =
            items(&container["env"]).fold(pod, |pod, it| pod.with_variable(text(&it["name"]), text(&it["value"])));
        let running =
            Process::start("a pod", pod.command(Command::new("tain").args(items(&container["args"]).map(text))));

        let probe = &container["readinessProbe"]["httpGet"];
        assert_eq!(
            (text(&probe["path"]), &probe["port"]),
            ("/health", &container["livenessProbe"]["tcpSocket"]["port"])
        );
        let port = items(&container["ports"]).find(|port| port["name"] == probe["port"]).unwrap();
        wait_until_ready(&running, &kubelet.http(host.address, port["containerPort"].as_u64().unwrap() as u16));
        running
    }
}

/// Stands in for the Prometheus Operator's definitions, and takes any `spec`.
fn define_monitoring_kinds(kubernetes: &Kubernetes) {
    for kind in ["ServiceMonitor", "PrometheusRule"] {
        let (group, plural) = ("monitoring.coreos.com", format!("{}s", kind.to_lowercase()));
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let version = json!({"name": "v1", "served": true, "storage": true, "schema": schema});
        let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]});
        let definition = json!({"metadata": {"name": format!("{plural}.{group}")}, "spec": spec});
        kubernetes.send("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &definition);
    }
}

#[test]
#[ignore = "--compat"]
fn dedicated_pods_share_a_mirror_with_mounted_and_readable_secrets_and_are_monitored() {
    let Some(kubernetes) = Kubernetes::shared() else { return };
    define_monitoring_kinds(kubernetes);
    let (release, flow) = (Release::new(kubernetes), Flow::shared());
    let topic = flow.topic("orders", 2, &[]);
    flow.source.produce(&topic, numbered(0..10, 2));
    release.space.set_secret("source", json!({"brokers": flow.source.bootstrap()}));
    release.space.set_secret("target", json!({"brokers": flow.target.bootstrap()}));
    let settings =
        (flow.settings().with("config.providers", "dir,secrets").with("config.providers.secrets.class", SECRETS))
            .with("config.providers.dir.class", "org.apache.kafka.common.config.provider.DirectoryConfigProvider")
            .with(flow.source_key("bootstrap.servers"), "${dir:/etc/tain/secrets/source:brokers}")
            .with(flow.target_key("bootstrap.servers"), "${secrets:target:brokers}")
            .with(flow.target_key("session.timeout.ms"), 60_000);
    let values = "secrets.mounted={source},secrets.readable={target},api.open=true,\
                  monitoring.serviceMonitor=true,monitoring.alertRules=true";
    wait_until("the new kinds", || kubernetes.get("/apis").to_string().contains("monitoring.coreos.com"));
    release.install(&settings, values).success();
    wait_until("the right to hold", || release.space.may_get("dr", "secrets", "target"));
    assert!(!release.space.may_get("dr", "secrets", "source") && !release.space.may_get("dr", "configmaps", "target"));

    let hosts = Host::network(3);
    let _pods = [&hosts[1], &hosts[2]].map(|host| {
        [flow.source, flow.target].iter().for_each(|cluster| host.attach(cluster));
        release.start_pod(host, &hosts[0])
    });
    flow.assert_mirrored(&topic);
    let api = hosts[0].http(hosts[1].address, 8083);
    wait_for_eq("both members", 2, || items(&api.get("/tain/v1/cluster").expect(200)["members"]).count());

    // The limits for which docs/reference/performance.md adds up the memory.
    let (template, service) = (release.template(), release.get("api/v1", "services"));
    assert_eq!(template["spec"]["containers"][0]["resources"]["limits"], json!({"cpu": "4", "memory": "512Mi"}));
    let selects = |selector: &Value, object: &Value| {
        selector.as_object().unwrap().iter().all(|(name, value)| object["metadata"]["labels"][name] == *value)
    };
    let budget = release.get("apis/policy/v1", "poddisruptionbudgets")["spec"].take();
    assert!(budget["maxUnavailable"] == 1 && selects(&budget["selector"]["matchLabels"], &template), "{budget}");
    let monitor = release.get("apis/monitoring.coreos.com/v1", "servicemonitors")["spec"].take();
    assert!(selects(&monitor["selector"]["matchLabels"], &service) && selects(&service["spec"]["selector"], &template));
    let endpoint = &monitor["endpoints"][0];
    let port = items(&service["spec"]["ports"]).find(|port| port["name"] == endpoint["port"]).unwrap();
    let scraped = hosts[0].http(hosts[2].address, port["port"].as_u64().unwrap() as u16);
    wait_until("the lag", || scraped.get(text(&endpoint["path"])).text.contains("tain_lag_records{"));
    let rules = release.get("apis/monitoring.coreos.com/v1", "prometheusrules")["spec"].to_string();
    let checked =
        run(Command::new("promtool").args(["check", "rules"]).arg(scratch_file("rules.json", rules))).success();
    let shipped = include_str!("../../../config/prometheus-alerts.yml").matches("- alert:").count();
    assert!(checked.contains(&format!("{shipped} rules found")), "{checked}");

    release.install(&settings.with("tasks.max", 2), values).success();
    assert_ne!(release.template(), template, "a new file must roll the pods");
}

#[test]
#[ignore = "--compat"]
fn a_workers_api_is_closed_to_other_pods_until_it_has_a_password() {
    let Some(kubernetes) = Kubernetes::shared() else { return };
    let (release, flow, hosts) = (Release::new(kubernetes), Flow::shared(), Host::pair());
    let topic = flow.topic("orders", 1, &[]);
    flow.source.produce(&topic, numbered(0..10, 1));
    [flow.source, flow.target].iter().for_each(|cluster| hosts[1].attach(cluster));
    let (settings, api) = (|| steady_worker_settings(flow.target), hosts[0].http(hosts[1].address, 8083));

    release.install(&settings(), "mode=worker").success();
    assert_eq!(release.template()["spec"]["automountServiceAccountToken"], false);
    let pod = release.start_pod(&hosts[1], &hosts[0]);
    api.get("/connectors").expect(403);
    assert_eq!(pod.terminate(), 0);

    release.space.set_secret("logins", json!({"passwords": "ann=hunter2"}));
    release.install(&settings(), "mode=worker,api.passwordSecret=logins").success();
    let _pod = release.start_pod(&hosts[1], &hosts[0]);
    api.get("/connectors").expect(401);
    resource::Connector::new(&flow, "MirrorSourceConnector", json!({})).reconcile(&api.with_login("ann", "hunter2"));
    flow.assert_mirrored(&topic);
}

#[test]
#[ignore = "--compat"]
fn a_value_that_is_missing_or_misspelt_is_named() {
    let Some(kubernetes) = Kubernetes::shared() else { return };
    let (release, some) = (Release::new(kubernetes), Properties::new().with("clusters", "A,B"));
    for (settings, values, message) in [
        (&Properties::new(), "replicas=1", "--set-file settings=FILE"),
        (&some, "image.repository=", "image.repository is empty"),
        (&some, "mode=mirror", "'dedicated', 'worker'"),
        (&some, "secrets.mount={a}", "'mount'"),
    ] {
        let output = release.install(settings, values);
        assert!(output.code != 0 && output.stderr.contains(message), "{values}: {output:?}");
    }
}
