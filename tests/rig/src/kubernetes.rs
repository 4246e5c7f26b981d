//! A real `kube-apiserver` on `etcd`, with RBAC and service accounts. It has no node, so it runs no pod.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{fs, io};

use serde_json::{Value, json};

use crate::{Http, Output, Pod, Process, Reply, free_port, pki, run, scratch_dir, scratch_file, unique, wait_until};

const ADMIN_TOKEN: &str = "the-rigs-token";
const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

pub struct Kubernetes {
    /// It may be killed and started again.
    pub server: Process,
    _etcd: Process,
    port: u16,
    http: Http,
    tools: &'static Path,
}

/// `None`, and a message that no test captures, if `tests/kubernetes/install.sh` has not installed them.
fn tools() -> Option<&'static Path> {
    static TOOLS: LazyLock<Output> = LazyLock::new(|| {
        run(Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../kubernetes/install.sh")).arg("--find"))
    });
    if TOOLS.code != 0 {
        let test = std::thread::current();
        write!(io::stderr(), "SKIPPED {}: {}", test.name().unwrap_or_default(), TOOLS.stderr).expect("write a message");
    }
    (TOOLS.code == 0).then(|| Path::new(TOOLS.stdout.trim_end()))
}

impl Kubernetes {
    /// One that all tests share, each in namespaces of its own. A test that gets `None` is skipped.
    pub fn shared() -> Option<&'static Self> {
        static SHARED: LazyLock<Option<Kubernetes>> = LazyLock::new(Kubernetes::start);
        tools().and_then(|_| SHARED.as_ref())
    }

    pub fn start() -> Option<Self> {
        let (tools, port) = (tools()?, free_port());
        let [clients, peers] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
        let mut etcd = Command::new(tools.join("etcd"));
        etcd.arg("--data-dir").arg(scratch_dir("etcd")).arg(format!("--initial-cluster=default={peers}"));
        etcd.args(["--listen-client-urls", &clients, "--advertise-client-urls", &clients]);
        etcd.args(["--listen-peer-urls", &peers, "--initial-advertise-peer-urls", &peers]);
        let etcd = Process::start("etcd", etcd);
        wait_until("etcd to start", || Http::new(&clients).poll("/health").is_some());

        let admin = scratch_file("tokens.csv", format!("{ADMIN_TOKEN},rig,rig,system:masters\n"));
        let mut server = Command::new(tools.join("kube-apiserver"));
        server.args([
            format!("--etcd-servers={clients}"),
            format!("--secure-port={port}"),
            format!("--tls-cert-file={}", pki::path("broker.crt")),
            format!("--tls-private-key-file={}", pki::path("broker.key")),
            format!("--service-account-key-file={}", pki::path("client.key")),
            format!("--service-account-signing-key-file={}", pki::path("client.key")),
            format!("--token-auth-file={}", admin.display()),
        ]);
        server.args(["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"]);
        server.args(["--authorization-mode=RBAC", "--service-account-issuer=https://127.0.0.1"]);
        server.arg("--service-cluster-ip-range=198.51.100.0/24");
        let http = Http::new(format!("https://127.0.0.1:{port}")).with_tls(&pki::path("ca.crt"), None);
        let kubernetes = Self { server: Process::start("kube-apiserver", server), _etcd: etcd, port, http, tools };
        kubernetes.wait_until_ready();
        Some(kubernetes)
    }

    pub fn wait_until_ready(&self) {
        wait_until("kube-apiserver to be ready", || {
            self.server.assert_running();
            self.try_send("GET", "/readyz", &Value::Null).is_ok_and(|reply| reply.status == 200)
        });
    }

    fn try_send(&self, method: &str, path: &str, body: &Value) -> reqwest::Result<Reply> {
        let headers = [("Authorization", &*format!("Bearer {ADMIN_TOKEN}")), ("Content-Type", "application/json")];
        self.http.try_send(method, path, &headers, if body.is_null() { String::new() } else { body.to_string() })
    }

    /// A call as the cluster's administrator, which must succeed.
    #[track_caller]
    pub fn send(&self, method: &str, path: &str, body: &Value) -> Value {
        let reply = self.try_send(method, path, body).expect("call kube-apiserver");
        assert!(reply.status < 300, "{method} {path}: {reply:?}");
        reply.json()
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.send("GET", path, &Value::Null)
    }

    /// A new namespace. The API refuses a pod that does not meet the `restricted` security standard there.
    pub fn namespace(&self) -> Namespace<'_> {
        let name = unique("space");
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        self.send("POST", "/api/v1/namespaces", &json!({"metadata": {"name": name, "labels": labels}}));
        Namespace { kubernetes: self, name }
    }
}

pub struct Namespace<'a> {
    kubernetes: &'a Kubernetes,
    pub name: String,
}

impl Namespace<'_> {
    /// `api` is `api/v1` or `apis/GROUP/VERSION`, and `rest` starts with the resource.
    pub fn path(&self, api: &str, rest: &str) -> String {
        format!("/{api}/namespaces/{}/{rest}", self.name)
    }

    /// Creates the Secret, or replaces it.
    pub fn set_secret(&self, name: &str, data: Value) {
        let secret = json!({"metadata": {"name": name}, "stringData": data});
        let created = self.kubernetes.try_send("POST", &self.path("api/v1", "secrets"), &secret);
        if created.expect("call kube-apiserver").status != 201 {
            self.kubernetes.send("PUT", &self.path("api/v1", &format!("secrets/{name}")), &secret);
        }
    }

    /// A service account that may `get` the Secrets and ConfigMaps of these names, and do nothing else.
    pub fn create_account(&self, account: &str, readable: &[&str]) {
        let create = |api, resource, mut object: Value| {
            object["metadata"] = json!({"name": account});
            self.kubernetes.send("POST", &self.path(api, resource), &object);
        };
        let (rbac, resources) = ("apis/rbac.authorization.k8s.io/v1", ["secrets", "configmaps"]);
        create("api/v1", "serviceaccounts", json!({}));
        let rule = json!({"apiGroups": [""], "resources": resources, "resourceNames": readable, "verbs": ["get"]});
        create(rbac, "roles", json!({"rules": [rule]}));
        let subject = json!({"kind": "ServiceAccount", "name": account, "namespace": self.name});
        create(rbac, "rolebindings", json!({"roleRef": {"kind": "Role", "name": account}, "subjects": [subject]}));
        wait_until("the right to hold", || self.may_get(account, "secrets", readable[0]));
    }

    pub fn may_get(&self, account: &str, resource: &str, name: &str) -> bool {
        let user = format!("system:serviceaccount:{}:{account}", self.name);
        let call = json!({"namespace": self.name, "verb": "get", "resource": resource, "name": name});
        let review = json!({"spec": {"user": user, "resourceAttributes": call}});
        self.kubernetes.send("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", &review)["status"]["allowed"]
            == true
    }

    /// Does a kubelet's part: gives `pod` the API's address and the account's files. Once for each host.
    pub fn admit<'a>(&self, pod: Pod<'a>, account: &str) -> Pod<'a> {
        let port = self.kubernetes.port;
        pod.host.forward(&format!("127.0.0.1:{port}"));
        pod.write(&format!("{SERVICE_ACCOUNT}/ca.crt"), fs::read(pki::path("ca.crt")).expect("read the authority"));
        pod.write(&format!("{SERVICE_ACCOUNT}/namespace"), &self.name);
        self.issue_token(&pod, account);
        pod.with_variable("KUBERNETES_SERVICE_HOST", "127.0.0.1")
            .with_variable("KUBERNETES_SERVICE_PORT", &port.to_string())
    }

    /// Replaces the pod's token with a new one, and returns that.
    pub fn issue_token(&self, pod: &Pod, account: &str) -> String {
        let path = self.path("api/v1", &format!("serviceaccounts/{account}/token"));
        let issued = self.kubernetes.send("POST", &path, &json!({"spec": {}}));
        let token = issued["status"]["token"].as_str().expect("a token");
        pod.write(&format!("{SERVICE_ACCOUNT}/token"), token);
        token.to_owned()
    }

    /// Runs `helm` in this namespace, with no settings of the user's.
    pub fn helm(&self, arguments: &[&str]) -> Output {
        let (Kubernetes { tools, http, .. }, home) = (self.kubernetes, scratch_dir("helm"));
        let mut helm = Command::new(tools.join("helm"));
        helm.args(arguments).args(["--namespace", &self.name, "--kube-apiserver", http.url()]);
        helm.args(["--kube-token", ADMIN_TOKEN, "--kube-ca-file", &pki::path("ca.crt")]);
        let homes: [(_, PathBuf); 4] =
            ["KUBECONFIG", "HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"].map(|name| (name, home.join(name)));
        run(helm.envs(homes))
    }
}
