//! A broker with `tests/kafka/CloudLogins.java` in it, and the credentials that it knows.

use std::path::PathBuf;
use std::sync::LazyLock;

use super::*;

pub const IAM: &str = "AWS_MSK_IAM";

pub fn credentials() -> &'static PathBuf {
    static DIRECTORY: LazyLock<PathBuf> = LazyLock::new(|| scratch_dir("credentials"));
    &DIRECTORY
}

/// Its listener `CLOUD` ends a session when the credential expires.
pub fn cloud_broker() -> &'static Cluster {
    static BROKER: LazyLock<Cluster> = LazyLock::new(|| {
        let key = |rest: &str| format!("listener.name.cloud.{rest}");
        Cluster::builder()
            .plugin("CloudLogins.java")
            .jvm_option(format!("-Dcredentials={}", credentials().display()))
            .listener("CLOUD", "SASL_PLAINTEXT")
            .set(key("sasl.enabled.mechanisms"), format!("{IAM},OAUTHBEARER"))
            .set(key("connections.max.reauth.ms"), 600_000)
            .set(key("aws_msk_iam.sasl.jaas.config"), "CloudLogins$Iam required;")
            .set(key("oauthbearer.sasl.jaas.config"), format!("{OAUTH_MODULE} required;"))
            .set(key("oauthbearer.sasl.server.callback.handler.class"), "CloudLogins$Tokens")
            .start()
    });
    &BROKER
}

/// `name` is an access key's id or an access token. Gives the expiry, in RFC 3339.
pub fn register(name: &str, mut credential: Value, lifetime: Duration) -> String {
    let expiry = issuer::expiry(lifetime);
    credential["expiry"] = json!((expiry + 1) * 1000);
    std::fs::write(credentials().join(name), credential.to_string()).unwrap();
    jiff::Timestamp::from_second(expiry as i64).unwrap().to_string()
}
