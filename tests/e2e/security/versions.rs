//! Mutual TLS and SASL on the older brokers, with a password beyond ASCII.

use std::thread;

use super::broker::{PLAIN_MODULE, SCRAM_MODULE};
use super::*;

const PASSWORD: &str = "größe-密-hunter2";
/// The same, as Java must be given it in a properties file.
const ESCAPED: &str = r"gr\u00f6\u00dfe-\u5bc6-hunter2";

fn start(version: Version) -> Cluster {
    Cluster::builder()
        .version(version)
        .set("ssl.keystore.type", "PEM")
        .set("ssl.keystore.key", pki::inline("broker.key"))
        .set("ssl.keystore.certificate.chain", pki::inline("broker.crt"))
        .set("ssl.truststore.location", pki::path("trust.jks"))
        .listener("SASL", "SASL_SSL")
        .set("listener.name.sasl.ssl.client.auth", "required")
        .set("sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-512")
        .set("listener.name.sasl.plain.sasl.jaas.config", format!("{PLAIN_MODULE} required user_ann=\"{ESCAPED}\";"))
        .set("listener.name.sasl.scram-sha-512.sasl.jaas.config", format!("{SCRAM_MODULE} required;"))
        .start()
}

/// Each cluster is a source, and holds a worker's topics.
#[test]
#[ignore = "--compat"]
fn both_old_brokers_take_tls_and_a_password_beyond_ascii() {
    let (oldest, older) = thread::scope(|scope| {
        let oldest = scope.spawn(|| start(Version::V2_7));
        let older = start(Version::V3_9);
        (oldest.join().unwrap(), older)
    });
    let credential = scratch_file("scram.properties", format!("SCRAM-SHA-512=password={ESCAPED}"));
    let (bootstrap, credential) = (oldest.bootstrap(), credential.display().to_string());
    let arguments = ["--bootstrap-server", &bootstrap, "--alter", "--user", "ann", "--add-config-file", &credential];
    Jars::Kafka(Version::V3_9).run("kafka.admin.ConfigCommand", &arguments).success();

    for flow in [Flow::between(&oldest, &older), Flow::between(&older, &oldest)] {
        let topic = flow.topic("secured", 1, &[]);
        flow.source.produce(&topic, numbered(0..50, 1));
        let mut settings = flow
            .settings()
            .with("security.protocol", "SASL_SSL")
            .with("ssl.truststore.location", pki::path("ca.crt"))
            .with("ssl.keystore.location", pki::path("client.pem"))
            .with(flow.target_key("exactly.once.source.support"), "preparing");
        for (alias, cluster) in [(&flow.source_alias, flow.source), (&flow.target_alias, flow.target)] {
            let (mechanism, module) = if cluster.version() == Version::V2_7 {
                ("SCRAM-SHA-512", SCRAM_MODULE)
            } else {
                ("PLAIN", PLAIN_MODULE)
            };
            settings = settings
                .with(format!("{alias}.bootstrap.servers"), cluster.listener("SASL"))
                .with(format!("{alias}.sasl.mechanism"), mechanism)
                .with(
                    format!("{alias}.sasl.jaas.config"),
                    format!("{module} required username=ann password='{PASSWORD}';"),
                );
        }
        let tain = talkative_mirror(&settings);
        flow.assert_mirrored(&topic);
        assert_eq!(tain.terminate(), 0);
        assert_position_stored(&flow, 49);
        assert_no_secret(&tain.log());
    }
}
