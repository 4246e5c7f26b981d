//! HTTPS, client certificates and passwords on the listener, and all that must pass through them.

use std::fs;

use serde_json::json;

use super::{Mirror, assert_refused, clean_status, persist, wait_for_leader};
use crate::support::*;

const PASSWORD: &str = "pass: hunter2é";
const EXTENSION: &str = "org.apache.kafka.connect.rest.basic.auth.extension.BasicAuthSecurityRestExtension";

fn password_file() -> String {
    scratch_file("users.properties", format!("# Operators\nada: {PASSWORD}\n")).display().to_string()
}

fn https(port: u16) -> String {
    format!("https://127.0.0.1:{port}")
}

fn client(url: &str, identity: Option<&str>) -> Http {
    Http::new(url).with_tls(&pki::path("ca.crt"), identity.map(pki::path).as_deref())
}

fn is_shut_out(http: &Http) -> bool {
    http.try_send("GET", "/health", &[], "").is_err()
}

#[test]
fn a_cluster_and_the_cli_work_through_mutual_tls_and_passwords() {
    let mirror = Mirror::new();
    mirror.flow.topic("more", 1, &[]);
    let settings = mirror
        .worker_settings()
        // Meant for Kafka, and hidden from the listener by the prefixed keys.
        .with("ssl.keystore.password", "unused")
        .with("listeners.https.ssl.keystore.type", "PEM")
        .with("listeners.https.ssl.keystore.location", pki::path("broker.pem"))
        .with("listeners.https.ssl.truststore.location", pki::path("trust.p12"))
        .with("listeners.https.ssl.truststore.password", pki::STORE_PASSWORD)
        .with("listeners.https.ssl.client.auth", "required")
        .with("tain.rest.auth.file", password_file());
    let start = || {
        let url = https(free_port());
        let worker = Tain.worker_with(&settings.clone().with("listeners", &url), |_| {});
        (client(&url, Some("client.pem")).with_login("ada", PASSWORD), worker)
    };
    let (first, founder) = start();
    wait_for_leader(std::slice::from_ref(&first));
    let (second, joiner) = start();
    let (all, workers) = ([first, second], [founder, joiner]);
    let follower = &all[1 - wait_for_leader(&all)];
    let url = follower.url();

    let created = persist(follower, "PUT", "/connectors/m/config", Some(&mirror.config(json!({}))));
    assert_eq!((created.status, created.header("Location")), (201, Some(&*format!("{url}/connectors/m"))));
    wait_for_states(follower, "m", &["RUNNING"; 3]);
    mirror.flow.assert_mirrored(&mirror.topic);
    wait_for_eq("a report from both workers", Some(3), || {
        follower.get("/tain/v1/connectors").expect(200)["instances"].as_array().map(Vec::len)
    });

    assert!(is_shut_out(&client(url, None)) && is_shut_out(&client(url, Some("stranger.pem"))));
    assert!(is_shut_out(&Http::new(url.replace("https", "http"))));
    assert_refused(&client(url, Some("client.pem")).get("/health"), 401, "password");
    assert_refused(&follower.clone().with_login("ada", "pass").delete("/connectors/m"), 401, "password");

    let status = |password: &str, options: &[(&str, &str)]| {
        let mut command = tain(&["status", "--url", url, "--user", "ada"]);
        command.args(options.iter().flat_map(|(option, file)| [option.to_string(), pki::path(file)]));
        run(command.env("TAIN_PASSWORD", password))
    };
    let options = [("--cacert", "ca.crt"), ("--cert", "client.crt"), ("--key", "client.key")];
    assert!(clean_status(|| status(PASSWORD, &options)).contains(url));
    for (output, code, cause) in [
        (status("wrong", &options), 1, "401"),
        (status(PASSWORD, &options[1..]), 1, "certificate verify failed"),
        (status(PASSWORD, &[("--cert", "encrypted.pem")]), 2, "no unencrypted PEM key"),
    ] {
        assert!(output.code == code && output.stderr.contains(cause), "{cause}: {}", output.stderr);
    }
    assert!(workers.iter().all(|worker| !worker.log().contains("hunter2")));
}

#[test]
fn unprefixed_keys_apply_admin_has_its_own_and_a_renewed_store_is_followed() {
    let store = scratch_file("worker.pem", fs::read(pki::path("misnamed.pem")).unwrap());
    let (plain, secure, admin) = (free_port(), https(free_port()), https(free_port()));
    let settings = steady_worker_settings(shared::b())
        .with("listeners", format!("http://127.0.0.1:{plain},{secure}"))
        .with("ssl.keystore.type", "PEM")
        .with("ssl.keystore.location", store.display())
        .with("ssl.truststore.type", "PEM")
        .with("ssl.truststore.location", pki::path("ca.crt"))
        .with("ssl.client.auth", "requested")
        .with("admin.listeners", &admin)
        .with("admin.listeners.https.ssl.keystore.type", "PEM")
        .with("admin.listeners.https.ssl.keystore.key", pki::inline("broker.key"))
        .with("admin.listeners.https.ssl.keystore.certificate.chain", pki::inline("broker.crt"));
    let worker = Tain.worker(&settings);
    client(&admin, None).get("/admin/loggers").expect(200);
    assert!(is_shut_out(&client(&secure, None)), "the certificate names another host");

    fs::copy(pki::path("broker.pem"), &store).unwrap();
    client(&secure, None).get("/health").expect(200);
    client(&secure, Some("client.pem")).get("/health").expect(200);
    assert!(is_shut_out(&client(&secure, Some("stranger.pem"))));

    fs::write(&store, "half written").unwrap();
    client(&secure, None).get("/health").expect(200);
    worker.wait_for_log(&["keeps its former certificate"]);
}

#[test]
fn calls_to_other_workers_follow_a_renewed_store() {
    let trusted = scratch_file("trusted.pem", fs::read(pki::path("stranger.crt")).unwrap());
    let settings = worker_settings(shared::b())
        .with("listeners.https.ssl.keystore.type", "PEM")
        .with("listeners.https.ssl.keystore.location", pki::path("broker.pem"))
        .with("listeners.https.ssl.truststore.type", "PEM")
        .with("listeners.https.ssl.truststore.location", trusted.display());
    let start = || {
        let url = https(free_port());
        (client(&url, None), Tain.worker_with(&settings.clone().with("listeners", &url), |_| {}))
    };
    let (first, _founder) = start();
    wait_for_leader(std::slice::from_ref(&first));
    let (second, joiner) = start();
    joiner.wait_for_log(&["certificate verify failed"]);

    fs::copy(pki::path("ca.crt"), &trusted).unwrap();

    wait_for_leader(&[first, second]);
}

#[test]
fn a_bad_key_store_is_refused_by_its_key() {
    let prefixed = |key: &str| format!("listeners.https.ssl.keystore.{key}");
    let store = Properties::new().with(prefixed("location"), pki::path("client.p12"));
    for (keys, words) in [
        (Properties::new(), ["ssl.keystore.location", "needs a key store"]),
        (store.with(prefixed("password"), "not-hunter2"), ["listeners.https.ssl.keystore.", "password"]),
    ] {
        let settings = steady_worker_settings(shared::b()).with("listeners", https(free_port())).with_all(keys.iter());
        let worker = Tain.worker_with(&settings, |_| {});
        assert_eq!(worker.wait(), 2);
        assert!(!worker.log_lines(&words).is_empty() && !worker.log().contains("hunter2"), "{}", worker.log());
    }
}

#[test]
fn connects_own_basic_auth_setup_works_unchanged() {
    let module = "org.apache.kafka.connect.rest.basic.auth.extension.PropertyFileLoginModule";
    let jaas = scratch_file(
        "jaas.conf",
        format!("KafkaConnect {{\n  {module} required\n  file=\"{}\";\n}};", password_file()),
    );
    let settings = steady_worker_settings(shared::b()).with("rest.extension.classes", EXTENSION);
    let start = |options: String| {
        Tain.worker_with(&settings, |command| {
            command.env("KAFKA_OPTS", options);
        })
    };
    let worker = start(format!("-Xmx1G -Djava.security.auth.login.config={}", jaas.display()));
    wait_for("the worker to admit its user", || worker.http().with_login("ada", PASSWORD).poll("/health"));
    let refusal = worker.http().get("/connectors");
    assert_refused(&refusal, 401, "password");
    assert!(refusal.header("WWW-Authenticate").is_some_and(|challenge| challenge.starts_with("Basic ")));

    let without_jaas = start(String::new());
    assert_eq!(without_jaas.wait(), 2);
    without_jaas.wait_for_log(&["rest.extension.classes", "tain.rest.auth.file"]);
}

#[test]
fn an_empty_or_unreadable_password_file_admits_no_one() {
    for file in [scratch_file("users.properties", "# No one yet\n"), scratch_dir("users").join("absent")] {
        let settings = steady_worker_settings(shared::b()).with("tain.rest.auth.file", file.display());
        let worker = Tain.worker_with(&settings, |_| {});
        worker.wait_for_log(&["admits no one", file.to_str().unwrap()]);
        let check = run(&tain(&["check", "--offline", worker.settings_file().to_str().unwrap()]));
        assert!(check.stdout.contains("tain.rest.auth.file: the REST API admits no one"), "{check:?}");
        worker.wait_for_log(&["REST API listens on"]);
        for http in [worker.http(), worker.http().with_login("", ""), worker.http().with_login("ada", PASSWORD)] {
            http.get("/connectors").expect(401);
        }
    }
}
