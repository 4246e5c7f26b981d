//! Real clients drive a connector's whole life. Their scenarios are in `tests/clients`.

use std::process::Command;

use serde_json::{Value, json};

use super::{Mirror, in_repository};
use crate::support::*;

/// Runs a scenario against a new worker, and checks that its connector did copy.
fn drive(scenario: impl FnOnce(&[&str]) -> Output) {
    let mirror = Mirror::new();
    let worker = mirror.worker();
    scenario(&[&worker.url(), "a->b", &mirror.remote(), &mirror.config(json!({})).to_string()]).success();
    mirror.flow.assert_mirrored(&mirror.topic);
}

/// With the packages of `tests/clients/requirements.txt`.
pub fn interpreter() -> Command {
    // A download takes as long as it takes, so this one child has no deadline.
    let installed = Command::new(in_repository("tests/clients/install.sh")).output().expect("run install.sh");
    assert!(installed.status.success(), "{}", String::from_utf8_lossy(&installed.stderr));
    Command::new(String::from_utf8_lossy(&installed.stdout).trim_end())
}

fn python(script: &str, arguments: &[&str]) -> Output {
    run(interpreter().arg("-B").arg(in_repository(script)).args(arguments).env("no_proxy", "*"))
}

#[test]
#[ignore = "--compat"]
fn kafka_connect_py() {
    drive(|arguments| python("tests/clients/with_kafka_connect_py.py", arguments));
}

#[test]
#[ignore = "--compat"]
fn kafka_connect_api() {
    drive(|arguments| python("tests/clients/with_kafka_connect_api.py", arguments));
}

#[test]
#[ignore = "--compat"]
fn sourcelab_kafka_connect_client() {
    drive(|arguments| Jars::ConnectClient.run(in_repository("tests/clients/WithSourcelab.java"), arguments));
}

/// The operator needs Kubernetes, so this replays its requests. It accepts one status for each.
#[test]
#[ignore = "--compat"]
fn strimzi_reconciles_a_connector() {
    const NAME: &str = "src->dst.MirrorSourceConnector";
    const ENCODED: &str = "src-%3Edst.MirrorSourceConnector";
    let mirror = Mirror::new();
    let worker = mirror.worker();
    let http = worker.http();
    // Java's HTTP client offers HTTP/2 with every request.
    let call = |method: &str, route: &str, body: Option<&Value>| {
        let headers = [
            ("Accept", "application/json"),
            ("Content-Type", "application/json"),
            ("Connection", "Upgrade, HTTP2-Settings"),
            ("Upgrade", "h2c"),
            ("HTTP2-Settings", "AAEAAEAAAAIAAAAAAAMAAAAAAAQBAAAAAAUAAEAAAAYABgAA"),
        ];
        let path = format!("/connectors{}", route.replace("NAME", ENCODED));
        http.try_send(method, &path, &headers, body.map(Value::to_string).unwrap_or_default()).unwrap()
    };
    let desired = mirror.config(json!({"name": NAME, "tasks.max": "2", "consumer.client.rack": "zone-a"}));

    call("GET", "/NAME/config", None).expect(404);
    call("POST", "", Some(&json!({"name": NAME, "config": desired, "initial_state": "RUNNING"}))).expect(201);
    wait_for_states(&http, ENCODED, &["RUNNING", "RUNNING"]);
    wait_for_eq("its topics", json!({NAME: {"topics": [mirror.remote()]}}), || {
        call("GET", "/NAME/topics", None).expect(200)
    });
    assert_eq!(call("GET", "/NAME/config", None).expect(200), desired, "any difference would be PUT for ever");
    assert_eq!(call("GET", "", None).expect(200), json!([NAME]));
    let restart = call("POST", "/NAME/restart?includeTasks=true&onlyFailed=true", None).expect(202);
    assert_eq!(states(&restart), ["RUNNING", "RUNNING"]);
    mirror.flow.assert_mirrored(&mirror.topic);

    call("PUT", "/NAME/stop", None).expect(204);
    wait_for_states(&http, ENCODED, &["STOPPED"]);
    assert_eq!(call("GET", "/NAME/offsets", None).expect(200), mirror.offsets(9));
    for reply in [call("PATCH", "/NAME/offsets", Some(&mirror.offsets(4))), call("DELETE", "/NAME/offsets", None)] {
        assert!(reply.expect(200).as_object().unwrap().values().all(Value::is_string));
    }
    call("PUT", "/NAME/resume", None).expect(202);
    wait_for_states(&http, ENCODED, &["RUNNING", "RUNNING"]);

    call("DELETE", "/NAME", None).expect(204);
    wait_for_eq("its status to go", 404, || call("GET", "/NAME/status", None).status);
}
