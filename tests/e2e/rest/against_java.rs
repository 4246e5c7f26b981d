//! One table of requests, put to Java and to Tain side by side.

use percent_encoding::percent_decode_str;
use serde_json::json;

use super::table::{self, Request, Step};
use super::{Mirror, clean_status};
use crate::support::*;

#[test]
#[ignore = "--compat"]
fn tain_answers_as_java_does() {
    let mirror = Mirror::new();

    let java = Java(Version::V4_3).worker_with(&mirror.worker_settings(), |_| {});
    let tain = mirror.worker();
    java.wait_until_healthy();

    let config = mirror.config(json!({"tasks.max": "1"})).to_string();
    let table = include_str!("requests.txt")
        .replace("$MIRROR", &config[1..config.len() - 1])
        .replace("$PARTITION", &mirror.partition().to_string());
    let mut faults = Vec::new();
    for (line, step) in table::parse(&table) {
        match step {
            Step::Await { connector, states } => {
                let states: Vec<_> = states.iter().map(String::as_str).collect();
                [&java, &tain].iter().for_each(|worker| wait_for_states(&worker.http(), &connector, &states));
            }
            Step::Request(request) => {
                let found = compare(&request, &java, &tain).into_iter();
                faults.extend(found.map(|fault| format!("line {line}, {} {}: {fault}", request.method, request.path)));
            }
        }
    }
    assert!(faults.is_empty(), "in requests.txt:\n{}", faults.join("\n"));

    let status = clean_status(|| run(&tain_rig::tain(&["status", "--url", &java.url()])));
    assert!(status.contains("by-put") && status.contains("STOPPED"), "tain status reads a Java worker too:\n{status}");
}

fn compare(request: &Request, java: &Worker, tain: &Worker) -> Vec<String> {
    let ours = send(tain, request, &request.text);
    let mut faults = unmet("Tain", &ours, request.status, &request.text);
    if !ours.text.is_empty() && ours.header("Content-Type") != Some("application/json") {
        faults.push("Tain's body is not declared as JSON".to_owned());
    }
    if ours.status >= 400 && ours.json()["error_code"] != ours.status {
        faults.push(format!("Tain's error does not repeat its status: {}", ours.text));
    }
    if let Some(status) = request.java_status {
        return [faults, unmet("Java", &send(java, request, ""), status, "")].concat();
    }
    let theirs = send(java, request, &request.text);
    faults.extend(unmet("Java", &theirs, request.status, &request.text));
    if faults.is_empty() {
        faults = request.likeness.differences(&theirs.json(), &ours.json());
    }
    if location(java, &theirs) != location(tain, &ours) {
        faults.push(format!("Location is {:?}, and Java's {:?}", ours.header("Location"), theirs.header("Location")));
    }
    faults
}

/// Like every client, tries again while the worker rebalances.
fn send(worker: &Worker, request: &Request, text: &str) -> Reply {
    let Request { method, path, body, content_type, .. } = request;
    eventually(&format!("an answer to {method} {path} from {}", worker.url()), || {
        let reply = worker.http().try_send(method, path, &[("Content-Type", content_type)], body.clone()).unwrap();
        let is_busy =
            [409, 500].contains(&reply.status) && ["rebalanc", "stale"].iter().any(|word| reply.text.contains(word));
        let is_early = request.repeat_until_text && !reply.text.contains(text);
        if is_busy || is_early { Err(reply.text) } else { Ok(reply) }
    })
}

fn unmet(who: &str, reply: &Reply, status: u16, text: &str) -> Vec<String> {
    let is_met = reply.status == status && reply.text.contains(text);
    Vec::from_iter((!is_met).then(|| format!("{who} answered {}: {:.400}", reply.status, reply.text)))
}

/// Decoded, since the two choose different characters to escape.
fn location(worker: &Worker, reply: &Reply) -> Option<String> {
    let location = percent_decode_str(reply.header("Location")?).decode_utf8_lossy();
    Some(location.replace(&worker.url(), "WORKER"))
}
