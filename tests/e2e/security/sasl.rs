//! Each mechanism, each wrong login, and sessions that end under load.

use std::time::Duration;

use serde_json::json;

use super::broker::{OAUTH_MODULE, PASSWORD, SCRAM_PASSWORD, client_of, login};
use super::issuer::{self, CLIENT_SECRET, Issuer};
use super::*;

const AN_HOUR: Duration = Duration::from_secs(3600);

fn oauth(url: &str, secret: &str) -> Properties {
    let options = format!("clientId='tain' clientSecret='{secret}' scope='kafka all' extension_pool='one'");
    client_of("OAUTH", "SASL_PLAINTEXT")
        .with("sasl.mechanism", "OAUTHBEARER")
        .with("sasl.oauthbearer.token.endpoint.url", url)
        .with("sasl.login.callback.handler.class", OAUTH_MODULE.replace("Module", "CallbackHandler"))
        .with("sasl.jaas.config", format!("{OAUTH_MODULE} required {options};"))
}

fn token_file(claims: serde_json::Value) -> Properties {
    oauth(&format!("file:{}", scratch_file("token", issuer::token(claims) + "\n").display()), "")
}

/// Mirrors steady traffic until one connection has logged in three times.
fn assert_sessions_are_renewed(client: &Properties) {
    let flow = Flow::between(broker(), broker());
    let topic = flow.topic("busy", 3, &[]);
    let traffic = Traffic::start(flow.source, &topic);
    let tain = talkative_mirror(&secured(&flow, client));
    traffic.wait_until_flowing(flow.target, &flow.remote(&topic));
    for side in [&flow.source_alias, &flow.target_alias] {
        tain.wait_for_log(&["logged in", side, "logins=3"]);
    }
    traffic.wait_until_flowing(flow.target, &flow.remote(&topic));
    traffic.stop().assert_copied_exactly(flow.target, &flow.remote(&topic));
    assert_eq!(tain.terminate(), 0);
    assert_no_secret(&tain.log());
}

#[test]
fn plain_works() {
    assert_mirrors(&login("SASL", "PLAIN", "mirror", PASSWORD));
}

#[test]
fn scram_works() {
    for mechanism in ["SCRAM-SHA-256", "SCRAM-SHA-512"] {
        assert_mirrors(&login("SASL", mechanism, "mirror", SCRAM_PASSWORD));
    }
}

#[test]
fn a_token_may_come_from_a_file() {
    assert_mirrors(&token_file(json!({"sub": "mirror", "exp": issuer::expiry(AN_HOUR)})));
}

#[test]
fn sessions_are_renewed_under_load() {
    assert_sessions_are_renewed(&login("BRIEF", "SCRAM-SHA-256", "mirror", SCRAM_PASSWORD));
}

#[test]
fn tokens_are_renewed_under_load() {
    let issuer = Issuer::start(Duration::from_secs(8));
    assert_sessions_are_renewed(&oauth(&issuer.url, CLIENT_SECRET).with("sasl.login.refresh.window.factor", 0.5));
    assert!(issuer.issued() >= 3);
}

#[test]
fn a_wrong_login_is_named() {
    for mechanism in ["PLAIN", "SCRAM-SHA-512"] {
        assert_refused(&login("SASL", mechanism, "mirror", "wrong-hunter2"), &["rejected the user name or password"]);
    }
    let issuer = Issuer::start(AN_HOUR);
    assert_refused(
        &oauth(&issuer.url, "wrong-hunter2"),
        &[&issuer.url, "rejected the client id, secret", "invalid_client"],
    );
    let nowhere = format!("http://127.0.0.1:{}/token", free_port());
    assert_refused(&oauth(&nowhere, CLIENT_SECRET), &["cannot reach", &nowhere]);
    assert_refused(&token_file(json!({"exp": issuer::expiry(AN_HOUR)})), &["rejected the OAuth token"]);
    assert_refused(&token_file(json!({"sub": "mirror", "exp": 1})), &["the token has expired"]);
}

#[test]
fn a_listener_that_wants_something_else_is_named() {
    let plain = |listener| login(listener, "PLAIN", "mirror", PASSWORD);
    assert_refused(&plain("OAUTH").with("security.protocol", "SASL_PLAINTEXT"), &["offers only OAUTHBEARER"]);
    assert_refused(&plain("TLS"), &["does not use SASL"]);
    assert_refused(&client_of("SASL", "SSL"), &["does it want SASL"]);
}
