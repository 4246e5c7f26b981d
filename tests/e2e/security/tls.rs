//! Each kind of store, and each way to get TLS wrong.

use std::fs;

use super::broker::{client_of, with_mutual_tls};
use super::pki::{JKS_PASSWORD, KEY_PASSWORD, STORE_PASSWORD, inline, path};
use super::*;

const WRONG: &str = "wrong-hunter2";

fn with_key_store(name: &str) -> Properties {
    client_of("MTLS", "SSL").with("ssl.keystore.location", path(name))
}

fn jks() -> Properties {
    with_key_store("client.jks")
        .with("ssl.keystore.password", JKS_PASSWORD)
        .with("ssl.key.password", KEY_PASSWORD)
        .with("ssl.truststore.location", path("trust.jks"))
        .without("ssl.truststore.type")
}

/// Its type is left at JKS, as in many files that Java reads.
fn pkcs12(name: &str) -> Properties {
    with_key_store(name)
        .with("ssl.keystore.password", STORE_PASSWORD)
        .with("ssl.truststore.type", "PKCS12")
        .with("ssl.truststore.location", path("trust.p12"))
        .with("ssl.truststore.password", STORE_PASSWORD)
}

#[test]
fn jks_stores_work_and_the_trust_store_needs_no_password() {
    assert_mirrors(&jks());
}

#[test]
fn pkcs12_stores_work() {
    assert_mirrors(&pkcs12("client.p12"));
}

#[test]
fn java_8_stores_work_over_tls_1_2_with_a_chosen_suite() {
    let suite = "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384";
    assert_mirrors(&pkcs12("java8.p12").with("ssl.protocol", "TLSv1.2").with("ssl.cipher.suites", suite));
}

#[test]
fn a_pem_file_with_an_encrypted_key_works() {
    assert_mirrors(&with_key_store("encrypted.pem").with("ssl.key.password", KEY_PASSWORD));
}

#[test]
fn inline_pem_works() {
    let client = client_of("MTLS", "SSL")
        .without("ssl.truststore.location")
        .with("ssl.truststore.certificates", inline("ca.crt"))
        .with("ssl.keystore.type", "PEM")
        .with("ssl.keystore.key", inline("client.key"))
        .with("ssl.keystore.certificate.chain", inline("client.crt"));
    assert_mirrors(&client);
}

#[test]
fn a_broker_may_be_trusted_without_its_root() {
    assert_mirrors(&client_of("TLS", "SSL").with("ssl.truststore.location", path("broker.crt")));
}

#[test]
fn the_host_name_is_checked_unless_that_is_switched_off() {
    let client = client_of("MISNAMED", "SSL");
    assert_refused(&client, &["certificate does not name the host 127.0.0.1"]);
    assert_mirrors(&client.with("ssl.endpoint.identification.algorithm", ""));
}

#[test]
fn a_store_that_does_not_open_is_named() {
    for (client, words) in [
        (jks().with("ssl.keystore.password", WRONG), ["client.jks", "ssl.keystore.password is wrong"]),
        (jks().with("ssl.key.password", WRONG), ["client.jks", "ssl.key.password is missing or wrong"]),
        (jks().with("ssl.truststore.password", WRONG), ["trust.jks", "ssl.truststore.password is wrong"]),
        (pkcs12("client.p12").with("ssl.keystore.password", WRONG), ["client.p12", "ssl.keystore.password is wrong"]),
        (pkcs12("client.p12").without("ssl.truststore.password"), ["trust.p12", "needs ssl.truststore.password"]),
        (with_key_store("encrypted.pem"), ["encrypted.pem", "ssl.key.password is missing or wrong"]),
        (with_key_store("client.crt"), ["client.crt", "holds no private key"]),
        (with_key_store("absent.jks"), ["absent.jks", "No such file"]),
    ] {
        assert_refused(&client, &words);
    }
}

#[test]
fn a_failed_handshake_names_the_setting_to_look_at() {
    let distrustful = client_of("TLS", "SSL").with("ssl.truststore.location", path("stranger.crt"));
    assert_refused(&distrustful, &["no issuer that we trust", "ssl.truststore.location"]);
    assert_refused(&client_of("TLS", "SSL").without("ssl.truststore.location"), &["no issuer that we trust"]);
    assert_refused(&client_of("MTLS", "SSL"), &["client certificate", "ssl.keystore.location"]);
    assert_refused(&with_key_store("stranger.pem"), &["client certificate", "ssl.keystore.location"]);
    let too_new = client_of("TLS", "SSL").with("ssl.enabled.protocols", "TLSv1.3");
    assert_refused(&too_new, &["refused the TLS handshake", "ssl.enabled.protocols"]);
    assert_refused(&client_of("TLS", "PLAINTEXT"), &["TLS", "security.protocol"]);
    assert_refused(&client_of("PLAINTEXT", "SSL"), &["does this port use TLS?"]);
}

#[test]
fn a_renewed_key_store_is_used_without_a_restart() {
    let copy = |name| scratch_file(name, fs::read(path(name)).unwrap());
    let (admitted, key_store) = (copy("stranger.crt"), copy("stranger.pem"));
    let cluster = with_mutual_tls(&admitted.display().to_string()).start();
    let client = Properties::new()
        .with("bootstrap.servers", cluster.listener("MTLS"))
        .with("security.protocol", "SSL")
        .with("ssl.truststore.location", path("ca.crt"))
        .with("ssl.keystore.location", key_store.display());
    let flow = Flow::between(&cluster, &cluster);
    let topic = flow.topic("renewed", 1, &[]);
    cluster.produce(&topic, numbered(0..10, 1));
    let tain = Tain.mirror(&secured(&flow, &client));
    flow.assert_mirrored(&topic);

    cluster.broker(0).terminate();
    tain.wait_for_log(&["trouble with the internal topics", &cluster.listener("MTLS")]);
    fs::copy(path("ca.crt"), admitted).unwrap();
    fs::copy(path("client.pem"), key_store).unwrap();
    cluster.start_broker(0);
    let later = flow.topic("later", 1, &[]);
    cluster.produce(&later, numbered(0..20, 1));
    flow.assert_mirrored(&later);
    assert_eq!(tain.terminate(), 0);
    assert_position_stored(&flow, 19);
}
