//! Passwords, tokens and TLS, by the keys of Confluent's Java client.

use super::commands::check;
use super::*;
use crate::security::service::Service;

#[test]
fn each_kind_of_login_works_and_no_secret_is_shown() {
    let sites = Sites::new();
    let Sites { flow, source, target } = &sites;
    let issuer = Service::start(|call| match (call.header("authorization"), call.field("scope").as_str()) {
        ("Basic dGFpbjpodW50ZXIy", "schemas") => {
            (200, r#"{"access_token":"hunter2-token","expires_in":600}"#.to_owned())
        }
        _ => (401, "{}".to_owned()),
    });
    source.adjust(|it| it.login = Some("Basic dGFpbjpodW50ZXIy".to_owned()));
    target.adjust(|it| it.login = Some("Bearer hunter2-token".to_owned()));
    let of_target = [
        ("schema.registry.url", target.https_url()),
        ("schema.registry.ssl.truststore.location", pki::path("trust.p12")),
        ("schema.registry.ssl.truststore.password", pki::STORE_PASSWORD.to_owned()),
        ("schema.registry.ssl.keystore.location", pki::path("client.p12")),
        ("schema.registry.ssl.keystore.password", pki::STORE_PASSWORD.to_owned()),
        ("bearer.auth.credentials.source", "OAUTHBEARER".to_owned()),
        ("bearer.auth.issuer.endpoint.url", issuer.url.clone()),
        ("bearer.auth.client.id", "tain".to_owned()),
        ("schema.registry.bearer.auth.client.secret", "hunter2".to_owned()),
        ("bearer.auth.scope", "schemas".to_owned()),
    ];
    let settings = sites.settings().with_all(of_target.map(|(key, value)| (flow.target_key(key), value)));
    let settings = settings.with(flow.source_key("schema.registry.url"), source.url.replace("//", "//tain:hunter2@"));
    let (topic, id) = sites.topic("orders", 1);
    let tain = Tain.mirror(&settings);
    sites.assert_readable(&topic, id);
    let mut shown = check(&settings, &[]).success();
    assert!(!shown.contains("is ignored"), "{shown}");
    let key = flow.target_key("schema.registry.ssl.keystore.password");
    let output = check(&settings.clone().with(&key, "hunter2-wrong"), &["--offline"]);
    let names_it = |line: &str| line.starts_with("error") && line.contains("schema.registry.ssl.keystore");
    assert!(output.code == 2 && output.stdout.lines().any(names_it), "{}", output.stdout);
    shown += &output.stdout;

    [source, target].iter().for_each(|registry| registry.adjust(|it| it.login = Some("another".to_owned())));
    for job in ["reading schemas", "importing schemas"] {
        wait_for_problem(&tain, &["authentication", job, "[hidden]"]);
    }
    shown += &[check(&settings, &[]).stdout, problems(&tain).concat(), tain.log()].concat();
    assert!(!shown.contains("hunter2") && !shown.contains("dGFpbjpodW50ZXIy"), "{shown}");
}
