//! Each mechanism, each wrong login, and sessions that end under load.

use std::sync::mpsc;
use std::time::Duration;

use serde_json::json;

use super::broker::{OAUTH_MODULE, PASSWORD, SCRAM_MODULE, SCRAM_PASSWORD, client_of, login};
use super::issuer::{self, CLIENT_SECRET, Issuer};
use super::*;

const AN_HOUR: Duration = Duration::from_secs(3600);

fn oauth(url: &str, secret: &str) -> Properties {
    oauth_with(url, secret, "")
}

fn oauth_with(url: &str, secret: &str, more_options: &str) -> Properties {
    let options = format!("clientId='tain' clientSecret='{secret}' scope='kafka all' {more_options}");
    client_of("OAUTH", "SASL_PLAINTEXT")
        .with("sasl.mechanism", "OAUTHBEARER")
        .with("sasl.oauthbearer.token.endpoint.url", url)
        .with("sasl.login.callback.handler.class", OAUTH_MODULE.replace("Module", "CallbackHandler"))
        .with("sasl.jaas.config", format!("{OAUTH_MODULE} required {options};"))
}

fn token_file(claims: serde_json::Value) -> Properties {
    oauth(&format!("file:{}", scratch_file("token", issuer::token(claims) + "\n").display()), "")
}

/// Mirrors steady traffic until one connection has logged in three times, and the credentials are renewed.
fn assert_sessions_are_renewed(client: &Properties, is_renewed: impl FnMut() -> bool) {
    let flow = Flow::between(broker(), broker());
    let topic = flow.topic("busy", 3, &[]);
    let traffic = Traffic::start(flow.source, &topic);
    let tain = talkative_mirror(&secured(&flow, client));
    traffic.wait_until_flowing(flow.target, &flow.remote(&topic));
    for side in [&flow.source_alias, &flow.target_alias] {
        tain.wait_for_log(&["logged in", side, "logins=3"]);
    }
    wait_until("new credentials", is_renewed);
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
fn an_https_endpoint_gives_the_token_and_every_login_carries_the_extensions() {
    const SASL_AUTHENTICATE: i16 = 36;
    let (proxy, (seen, logins)) = (Proxy::to_listener(broker(), "OAUTH"), mpsc::channel());
    proxy.intercept(move |exchange| {
        if exchange.api_key == SASL_AUTHENTICATE {
            _ = seen.send(String::from_utf8_lossy(exchange.request).into_owned());
        }
        Verdict::Deliver
    });
    let trusting = |store| format!("ssl.truststore.location='{}' extension_logicalCluster='lkc-1'", pki::path(store));
    let [issuer, misnamed] = ["broker", "misnamed"].map(|name| Issuer::start_https(AN_HOUR, name));

    let client = oauth_with(&issuer.url, CLIENT_SECRET, &trusting("trust.jks"));
    assert_mirrors(&client.with("bootstrap.servers", proxy.bootstrap()));

    let logins: Vec<_> = logins.try_iter().collect();
    assert!(!logins.is_empty() && logins.iter().all(|login| login.contains("\x01logicalCluster=lkc-1\x01")));
    for (url, store) in [(&issuer.url, "stranger.crt"), (&misnamed.url, "trust.jks")] {
        assert_refused(&oauth_with(url, CLIENT_SECRET, &trusting(store)), &[url, "no issuer that we trust"]);
    }
    assert_eq!(misnamed.issued(), 0);
    let lost =
        secured(&Flow::between(broker(), broker()), &oauth_with(&issuer.url, CLIENT_SECRET, &trusting("absent")));
    let (code, report) = crate::files::check("mm2.properties", lost.to_string(), &["--offline"]);
    crate::files::assert_found(&report, &["error", "sasl.jaas.config", "ssl.truststore.location", "No such file"]);
    assert_eq!(code, 2);
}

#[test]
fn a_delegation_token_works() {
    let owner = login("SASL", "SCRAM-SHA-256", "mirror", SCRAM_PASSWORD);
    let (address, file) = (broker().listener("SASL"), scratch_file("owner.properties", owner.to_string()));
    let arguments = ["--create", "--max-life-time-period", "-1", "--bootstrap-server", &address, "--command-config"];
    let arguments = [&arguments[..], &[file.to_str().unwrap()]].concat();
    let table = Jars::Kafka(Version::V4_3).run("org.apache.kafka.tools.DelegationTokenCommand", &arguments).success();
    let row: Vec<_> = table.lines().rfind(|line| line.contains("User:mirror")).unwrap().split_whitespace().collect();

    let jaas = format!("{SCRAM_MODULE} required username='{}' password='{}' tokenauth=true;", row[0], row[1]);
    assert_mirrors(&owner.with("sasl.jaas.config", jaas));
}

#[test]
fn sessions_are_renewed_under_load() {
    assert_sessions_are_renewed(&login("BRIEF", "SCRAM-SHA-256", "mirror", SCRAM_PASSWORD), || true);
}

#[test]
fn tokens_are_renewed_under_load() {
    let issuer = Issuer::start(Duration::from_secs(8));
    let client = oauth(&issuer.url, CLIENT_SECRET).with("sasl.login.refresh.window.factor", 0.5);
    assert_sessions_are_renewed(&client, || issuer.issued() >= 3);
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
