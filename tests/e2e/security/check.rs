//! `tain check` against the secured broker, for each kind of file.

use serde_json::{Value, json};

use super::broker::{PASSWORD, client_of, login};
use super::*;
use crate::files::{assert_found, check, findings};

fn prefixed(prefix: &str, client: &Properties) -> Vec<(String, String)> {
    client.iter().map(|(key, value)| (format!("{prefix}{key}"), value.to_owned())).collect()
}

#[test]
fn a_certificate_that_cannot_be_trusted_is_named() {
    let flow = Flow::between(broker(), broker());
    let distrustful = client_of("TLS", "SSL").with("ssl.truststore.location", pki::path("stranger.crt"));
    let settings = flow
        .settings()
        .with_all(prefixed(&flow.source_key(""), &distrustful))
        .with_all(prefixed(&flow.target_key(""), &client_of("MISNAMED", "SSL")));

    let (code, report) = check("mm2.properties", settings.to_string(), &[]);

    assert_found(&report, &["error", &flow.source_alias, "no issuer that we trust", "ssl.truststore.location"]);
    assert_found(&report, &["error", &flow.target_alias, "does not name the host 127.0.0.1"]);
    assert_eq!(code, 1);
}

#[test]
fn a_workers_file_is_tried_with_its_own_login_and_its_tasks() {
    let as_user = |user| login("SASL", "PLAIN", user, PASSWORD);
    let settings = worker_settings(broker()).with("exactly.once.source.support", "preparing");
    let group = settings.get("group.id").unwrap();
    let check_with = |own: &Properties, of_tasks: &Properties| {
        let file = settings.clone().with_all(own.iter()).with_all(prefixed("producer.", of_tasks));
        check("worker.properties", file.to_string(), &[])
    };

    let (code, report) = check_with(&as_user("mirror"), &as_user("mirror"));
    assert_eq!((code, findings(&report)), (0, Vec::new()));

    let (code, report) = check_with(&as_user("mirror"), &Properties::new());
    assert_eq!((code, findings(&report)), (0, Vec::new()));

    let (code, report) = check_with(&as_user("reader"), &login("SASL", "PLAIN", "mirror", "wrong-hunter2"));
    assert_found(&report, &["error", &format!("no Write right on topic {group}-offset,")]);
    assert_found(&report, &["error", &format!("no Write right on transactional id connect-cluster-{group},")]);
    assert_found(&report, &["error", "producer.*", "rejected the user name or password"]);
    assert_eq!(code, 1);
    assert_no_secret(&report.to_string());
    assert!(!broker().topics().iter().any(|topic| topic.contains(&format!("{group}-"))), "a topic was created");
}

#[test]
fn a_connectors_file_lists_what_it_would_do_or_the_rights_that_it_lacks() {
    let flow = Flow::between(broker(), broker());
    let (topic, group) = (flow.topic("orders", 1, &[]), flow.name("billing"));
    flow.source.commit(&group, &topic, &[(0, 0)]);
    let check_as = |class: &str, target_user| {
        let [source, target] = ["mirror", target_user].map(|user| login("SASL", "PLAIN", user, PASSWORD));
        let logins = [prefixed("source.cluster.", &source), prefixed("target.cluster.", &target)].concat();
        let mut config = flow.source_connector(Value::from_iter(logins));
        (config["connector.class"], config["groups"]) = (class.into(), flow.name(".*").into());
        check("connector.json", json!({"name": "m", "config": config}).to_string(), &[])
    };

    let (code, report) = check_as("MirrorSourceConnector", "mirror");
    assert_eq!((code, &report["flows"][0]["topics"]), (0, &json!([{"source": topic, "target": flow.remote(&topic)}])));
    let (code, report) = check_as("MirrorCheckpointConnector", "mirror");
    assert_eq!((code, &report["flows"][0]["groups"]), (0, &json!([group])));

    for (class, written) in [
        ("MirrorSourceConnector", flow.remote(&topic)),
        ("MirrorCheckpointConnector", flow.remote("checkpoints.internal")),
        ("MirrorHeartbeatConnector", "heartbeats".to_owned()),
    ] {
        let (code, report) = check_as(class, "reader");
        assert_found(&report, &["error", &format!("no Write right on topic {written},")]);
        assert_eq!(code, 1);
        assert_no_secret(&report.to_string());
    }
}
