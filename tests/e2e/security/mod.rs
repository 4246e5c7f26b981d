//! Mirroring through TLS, SASL and ACLs. One broker with many listeners is both source and target.

pub mod broker;
mod check;
mod exporter;
mod issuer;
mod logins;
pub mod rights;
mod sasl;
pub mod service;
mod tls;
mod versions;

use self::broker::broker;
use crate::support::*;

/// Every password in these tests contains this, and no log may.
const SECRET: &str = "hunter2";

/// A flow whose two sides have the same client settings.
fn secured(flow: &Flow, client: &Properties) -> Properties {
    let sides = client.iter().flat_map(|(key, value)| [(flow.source_key(key), value), (flow.target_key(key), value)]);
    flow.settings().with_all(sides)
}

/// Logs all that Tain has to say, so that a leak would show.
fn talkative_mirror(settings: &Properties) -> Worker {
    Tain.mirror_with(settings, |command| {
        command.env("TAIN_LOG", "debug");
    })
}

#[track_caller]
fn assert_no_secret(log: &str) {
    assert_eq!(log.lines().find(|line| line.contains(SECRET) || line.contains("PRIVATE KEY")), None);
}

/// A task's client must get in to copy the records, and the worker's to store the position.
#[track_caller]
fn assert_mirrors(client: &Properties) {
    let flow = Flow::between(broker(), broker());
    let topic = flow.topic("secured", 1, &[]);
    flow.source.produce(&topic, numbered(0..50, 1));
    let tain = talkative_mirror(&secured(&flow, client));
    flow.assert_mirrored(&topic);
    assert_eq!(tain.terminate(), 0);
    assert_position_stored(&flow, 49);
    assert_no_secret(&tain.log());
}

#[track_caller]
fn assert_position_stored(flow: &Flow, offset: usize) {
    let stored = flow.target.read(&format!("mm2-offsets.{}.internal", flow.source_alias));
    let stored: Vec<_> = stored.iter().map(Record::value_text).collect();
    assert!(stored.contains(&format!("{{\"offset\":{offset}}}")), "{stored:?}");
}

#[track_caller]
fn assert_refused(client: &Properties, words: &[&str]) {
    let tain = talkative_mirror(&secured(&Flow::between(broker(), broker()), client));
    tain.wait_for_log(words);
    assert_no_secret(&tain.log());
}
