//! The secured broker, and its listeners as clients see them.

use std::sync::LazyLock;

use crate::support::*;

/// With punctuation that means something to JAAS.
pub const PASSWORD: &str = "hunter2 ;'=/";
pub const PLAIN_MODULE: &str = "org.apache.kafka.common.security.plain.PlainLoginModule";
pub const SCRAM_MODULE: &str = "org.apache.kafka.common.security.scram.ScramLoginModule";
pub const OAUTH_MODULE: &str = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule";
/// The storage tool cannot take the password above.
pub const SCRAM_PASSWORD: &str = "scram-hunter2";

/// `mirror` may do anything. The others have only the rights that a test gives them.
pub fn broker() -> &'static Cluster {
    static BROKER: LazyLock<Cluster> = LazyLock::new(|| {
        let users =
            ["mirror", "reader", "writer", "outsider"].map(|user| format!("user_{user}=\"{PASSWORD}\"")).join(" ");
        let scram = |bits| format!("SCRAM-SHA-{bits}=[name=mirror,password={SCRAM_PASSWORD}]");
        let mut builder = with_mutual_tls(&pki::path("ca.crt"))
            .set("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer")
            .set("super.users", "User:ANONYMOUS;User:mirror;User:CN=client")
            .format_arguments(&["--add-scram", &scram(256), "--add-scram", &scram(512)])
            .set("delegation.token.secret.key", "any")
            .listener("TLS", "SSL")
            .set("listener.name.tls.ssl.enabled.protocols", "TLSv1.2")
            .listener("MISNAMED", "SSL")
            .set("listener.name.misnamed.ssl.keystore.location", pki::path("misnamed.pem"))
            .listener("SASL", "SASL_SSL")
            .listener("BRIEF", "SASL_SSL")
            .set("listener.name.brief.connections.max.reauth.ms", 4000)
            .listener("OAUTH", "SASL_PLAINTEXT")
            .set("listener.name.oauth.sasl.enabled.mechanisms", "OAUTHBEARER")
            .set("listener.name.oauth.connections.max.reauth.ms", 600_000)
            .set("listener.name.oauth.oauthbearer.sasl.jaas.config", format!("{OAUTH_MODULE} required;"))
            .set("sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512");
        for listener in ["sasl", "brief"] {
            let key = |mechanism| format!("listener.name.{listener}.{mechanism}.sasl.jaas.config");
            builder = builder
                .set(key("plain"), format!("{PLAIN_MODULE} required {users};"))
                .set(key("scram-sha-256"), format!("{SCRAM_MODULE} required;"))
                .set(key("scram-sha-512"), format!("{SCRAM_MODULE} required;"));
        }
        builder.start()
    });
    &BROKER
}

/// A broker whose `MTLS` listener admits the clients that `trust_store` vouches for.
pub fn with_mutual_tls(trust_store: &str) -> ClusterBuilder {
    Cluster::builder()
        .set("ssl.keystore.type", "PEM")
        .set("ssl.keystore.location", pki::path("broker.pem"))
        .set("ssl.truststore.type", "PEM")
        .set("ssl.truststore.location", trust_store)
        .listener("MTLS", "SSL")
        .set("listener.name.mtls.ssl.client.auth", "required")
}

/// Settings for a client of `listener` that trusts the broker.
pub fn client_of(listener: &str, protocol: &str) -> Properties {
    Properties::new()
        .with("bootstrap.servers", broker().listener(listener))
        .with("security.protocol", protocol)
        .with("ssl.truststore.type", "PEM")
        .with("ssl.truststore.location", pki::path("ca.crt"))
}

pub fn login(listener: &str, mechanism: &str, user: &str, password: &str) -> Properties {
    let module = if mechanism == "PLAIN" { PLAIN_MODULE } else { SCRAM_MODULE };
    client_of(listener, "SASL_SSL")
        .with("sasl.mechanism", mechanism)
        .with("sasl.jaas.config", format!("{module} required username={user} password=\"{password}\";"))
}
