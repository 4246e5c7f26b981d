//! The lag exporter, with the MM2 Lag Exporter's names for the security keys.

use super::broker::{PASSWORD, PLAIN_MODULE};
use super::*;

#[test]
fn the_lag_exporter_logs_in_with_secrets_from_the_environment() {
    let flow = Flow::between(broker(), broker());
    let (orders, offsets, port) = (flow.topic("orders", 1, &[]), flow.topic("offsets", 1, &[]), free_port());
    flow.source.produce(&orders, numbered(0..10, 1));
    let key = serde_json::json!(["c", flow.source_partition(&orders, 0)]).to_string();
    flow.source.produce(&offsets, [Record::new(r#"{"offset":3}"#).with_key(key)]);
    let side = [
        ("cluster.bootstrap.servers", broker().listener("SASL")),
        ("cluster.alias", flow.source_alias.clone()),
        ("security.protocol", "SSL_SASL".to_owned()),
        ("ssl.truststore.type", "PEM".to_owned()),
        ("truststore.path", pki::path("ca.crt")),
        ("sasl.mechanism", "PLAIN".to_owned()),
        ("sasl.Jaas.config", format!("{PLAIN_MODULE} required username=mirror password=\"${{LOGIN}}\";")),
    ];
    let sides = ["source", "target"].map(|name| side.clone().map(|(key, value)| (format!("{name}.{key}"), value)));
    let file = (Properties::new().with_all(sides.concat()).with("consumer.ssl.enabled", true))
        .with("connect.offset.topic", &offsets)
        .with("server.address", "127.0.0.1")
        .with("server.port", port);
    let mut command = tain(&["lag-exporter"]);
    command
        .arg(scratch_file("application.properties", file.to_string()))
        .env("LOGIN", PASSWORD)
        .env("TAIN_LOG", "debug");
    let exporter = Process::start("the lag exporter", command);

    let http = Http::new(format!("http://127.0.0.1:{port}"));
    wait_for_eq("the lag", 6, || {
        http.poll("/lag").unwrap_or_default()["connector"]["c"]["topics"][&orders]["partitions"]["0"]["lag"].clone()
    });
    assert_no_secret(&exporter.log());
}
