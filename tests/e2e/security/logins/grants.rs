//! Kafka's assertions and its JWT bearer grant, and Strimzi's handler.

use super::issuer::{CLIENT_SECRET, has_secret, verdict};
use super::*;

const STRIMZI: &str = "io.strimzi.kafka.oauth.client.JaasClientOauthLoginCallbackHandler";
/// A JWT that expires in 2100, since Java looks into a file's.
const GIVEN: &str = "e30.eyJleHAiOjQxMDI0NDQ4MDB9.hunter2";

fn endpoint(lifetime: Duration) -> Service {
    Service::start(move |call| {
        let is_genuine = |name| {
            let signed = ["client.crt", "broker.crt"].into_iter().find_map(|it| verified(&call.field(name), it));
            call.field(name) == GIVEN || signed.is_some_and(|[_, claims]| claims["iss"] == "tain")
        };
        let is_welcome = match &*call.field("grant_type") {
            "urn:ietf:params:oauth:grant-type:jwt-bearer" => is_genuine("assertion"),
            "client_credentials" => has_secret(call) || is_genuine("client_assertion"),
            "refresh_token" => is_genuine("refresh_token"),
            "password" => has_secret(call) && is_genuine("password"),
            _ => false,
        };
        let echo = json!({"error": "invalid_client", "error_description": format!("{} {}", call.header("authorization"), call.body)});
        if is_welcome { verdict(true, lifetime) } else { (401, echo.to_string()) }
    })
}

fn asserting(endpoint: &Service, key: &str, algorithm: &str) -> Client<'static> {
    let template = json!({"header": {"kid": "k1"}, "payload": {"sub": "of the template", "team": [1]}});
    let assertion = [
        ("private.key.file", pki::path(key)),
        ("algorithm", algorithm.into()),
        ("template.file", scratch_file("template.json", template.to_string()).display().to_string()),
        ("claim.iss", "tain".into()),
        ("claim.sub", "of the settings".into()),
        ("claim.aud", "issuer".into()),
        ("claim.jti.include", "true".into()),
    ];
    let client =
        Client::with_token(&OAUTH_MODULE.replace("Module", "CallbackHandler"), "clientId=tain scope='kafka all'");
    let client = client.with("sasl.oauthbearer.token.endpoint.url", format!("{}/token", endpoint.url));
    assertion
        .iter()
        .fold(client, |client, (key, value)| client.with(&format!("sasl.oauthbearer.assertion.{key}"), value))
}

fn as_grant(client: Client<'static>) -> Client<'static> {
    client.with(
        "sasl.oauthbearer.jwt.retriever.class",
        OAUTH_MODULE.replace("OAuthBearerLoginModule", "JwtBearerJwtRetriever"),
    )
}

fn strimzi(endpoint: &Service, options: &str) -> Client<'static> {
    let common =
        format!("oauth.token.endpoint.uri='{}/token' oauth.client.id=tain oauth.scope='kafka all'", endpoint.url);
    Client::with_token(STRIMZI, &format!("{common} oauth.audience=kafka {options}"))
}

/// With an assertion opened, and its times as distances.
fn gist(call: &Call) -> Value {
    let open = |value: String| {
        let signed = ["client.crt", "broker.crt"].into_iter().find_map(|it| verified(&value, it));
        signed.map_or(json!(value), |[header, mut claims]| {
            let issued = claims["iat"].as_i64().unwrap();
            ["iat", "exp", "nbf"]
                .into_iter()
                .for_each(|name| claims[name] = json!(claims[name].as_i64().unwrap() - issued));
            claims["jti"] = json!(claims["jti"].is_string());
            json!([header, claims])
        })
    };
    json!([
        call.header("authorization"),
        Value::from_iter(call.fields().into_iter().map(|(name, value)| (name, open(value))))
    ])
}

#[test]
#[ignore = "--compat"]
fn each_request_is_the_one_that_java_sends() {
    let (endpoint, file) = (endpoint(AN_HOUR), scratch_file("given", GIVEN).display().to_string());
    let secret = format!("oauth.client.secret='{CLIENT_SECRET}'");
    let clients = [
        asserting(&endpoint, "client.key", "RS256"),
        as_grant(asserting(&endpoint, "broker.key", "ES256")),
        asserting(&endpoint, "client.key", "RS256").with("sasl.oauthbearer.assertion.file", &file),
        strimzi(&endpoint, "oauth.client.secret=outranked").variable("OAUTH_CLIENT_SECRET", CLIENT_SECRET),
        strimzi(&endpoint, &format!("oauth.client.assertion.location='{file}'")),
        strimzi(&endpoint, &format!("oauth.refresh.token='{GIVEN}'")),
        strimzi(&endpoint, &format!("{secret} oauth.refresh.token.location='{file}'")),
        strimzi(
            &endpoint,
            &format!("{secret} oauth.password.grant.username=me oauth.password.grant.password='{GIVEN}'"),
        ),
    ];
    for client in clients {
        let files =
            Vec::from_iter(client.settings.iter().filter(|(key, _)| key.ends_with(".file")).map(|(_, path)| path))
                .join(",");
        let allowed = [("urls", format!("{}/token", endpoint.url)), ("files", files)];
        let before = endpoint.served().len();
        // Kafka's handler goes on to refuse the unsigned token, which is all that this broker takes.
        let tried = client.log_in_with_java(
            &allowed.map(|(kind, list)| format!("-Dorg.apache.kafka.sasl.oauthbearer.allowed.{kind}={list}")),
        );
        let javas = endpoint.served();
        assert!(javas.len() > before, "{}", tried.stderr);
        client.assert_logs_in();
        assert_eq!(gist(&endpoint.served()[javas.len()]), gist(javas.last().unwrap()), "{}", client.settings);
    }
}

#[test]
fn each_grant_is_renewed_under_load() {
    let endpoints = [(); 3].map(|()| endpoint(BRIEF));
    let by_strimzi = strimzi(&endpoints[2], &format!("oauth.client.secret='{CLIENT_SECRET}'"));
    let encrypted = asserting(&endpoints[0], "encrypted.pem", "RS256");
    let encrypted = encrypted.with("sasl.oauthbearer.assertion.private.key.passphrase", pki::KEY_PASSWORD);

    let mirrors = [
        encrypted.mirror_to(&as_grant(asserting(&endpoints[1], "broker.key", "ES256"))),
        by_strimzi.mirror_to(&by_strimzi),
    ];

    let have_expired = || endpoints.iter().all(|endpoint| endpoint.served().len() >= 4);
    mirrors.into_iter().for_each(|mirror| drop(mirror.assert_exact_beyond("a fourth token of each", have_expired)));
}

#[test]
fn a_token_endpoint_is_called_through_the_proxy_of_the_environment() {
    let proxy = endpoint(AN_HOUR);
    let client = asserting(&proxy, "client.key", "RS256")
        .with("sasl.oauthbearer.token.endpoint.url", "http://127.0.0.1:9/token");
    client.variable("http_proxy", &proxy.url).variable("no_proxy", "").variable("NO_PROXY", "").assert_logs_in();
    assert_eq!(proxy.served()[0].target, "http://127.0.0.1:9/token");
}

#[test]
fn check_names_a_key_that_cannot_sign_and_a_token_that_has_expired() {
    let endpoint = endpoint(AN_HOUR);
    asserting(&endpoint, "broker.key", "RS256").assert_refused(&["broker.key holds no key for RS256"]);
    asserting(&endpoint, "encrypted.pem", "RS256").assert_refused(&["encrypted.pem", "passphrase"]);
    asserting(&endpoint, "stranger.key", "ES256").assert_refused(&["invalid_client"]);
    strimzi(&endpoint, "oauth.client.secret='wrong-hunter2'").assert_refused(&["invalid_client", "Basic [hidden]"]);
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/token", silent.local_addr().unwrap());
    asserting(&endpoint, "client.key", "RS256")
        .with("sasl.oauthbearer.token.endpoint.url", url)
        .assert_refused(&["token endpoint"]);
    let expired = format!("oauth.access.token='{}'", issuer::token(json!({"sub": "mirror", "exp": 1})));
    strimzi(&endpoint, &expired).assert_refused(&["the token has expired"]);
}
