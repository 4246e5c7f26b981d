//! Tain in pods: under Strimzi, from its chart, and with Kubernetes' Secrets. Like `rest::other_hosts`, these need root.

mod chart;
mod providers;
mod resource;
mod strimzi;
mod swap;

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use self::resource::Resource;
use crate::security::broker::{SCRAM_MODULE, SCRAM_PASSWORD, broker};
use crate::support::*;

const SECRETS: &str = "io.strimzi.kafka.KubernetesSecretConfigProvider";

fn pem(name: &str) -> String {
    fs::read_to_string(pki::path(name)).unwrap()
}

/// Every password here has `hunter2` in it, and every token starts with `eyJ`.
#[track_caller]
fn assert_no_secret(text: &str) {
    let key = pem("client.key");
    let signs = ["hunter2", "eyJhbGci", "PRIVATE KEY", key.lines().nth(1).unwrap()];
    assert_eq!(text.lines().find(|line| signs.iter().any(|sign| line.contains(sign))), None);
}

#[track_caller]
fn wait_until_ready(container: &Process, probed: &Http) {
    wait_until("a pod to be ready", || {
        container.assert_running();
        probed.poll("/health").is_some()
    });
}
