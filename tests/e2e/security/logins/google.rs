//! Google's handler, with each kind of Application Default Credentials.

use super::cloud_broker::{cloud_broker, register};
use super::*;

const EMAIL: &str = "mirror@project.iam.example.com";

fn google() -> Client<'static> {
    let client = Client::new(cloud_broker(), "CLOUD", "OAUTHBEARER").jaas(OAUTH_MODULE, "");
    client.handled_by("com.google.cloud.hosted.kafka.auth.GcpLoginCallbackHandler")
}

fn with_file(credentials: &Value) -> Client<'static> {
    google().variable("GOOGLE_APPLICATION_CREDENTIALS", scratch_file("adc.json", credentials.to_string()).display())
}

/// Its token endpoint, its service for impersonation and its metadata service.
fn services(lifetime: Duration) -> Service {
    Service::start(move |call| {
        let (token, mut principal) = (unique("ya29-hunter2"), EMAIL);
        let is_welcome =
            match (call.target.split('?').next().unwrap().rsplit('/').next().unwrap(), &*call.field("grant_type")) {
                ("", _) => return (200, json!({"email": EMAIL}).to_string()),
                ("service-accounts" | "email", _) => return (200, EMAIL.into()),
                ("token", "urn:ietf:params:oauth:grant-type:jwt-bearer") => {
                    verified(&call.field("assertion"), "client.crt").is_some_and(|[header, claims]| {
                        header["kid"] == "k1"
                            && claims["iss"] == EMAIL
                            && claims["aud"] == "https://oauth2.googleapis.com/token"
                    })
                }
                ("token", "refresh_token") => call.field("refresh_token") == "refresh-hunter2",
                ("token", "urn:ietf:params:oauth:grant-type:token-exchange") => {
                    principal = "pool";
                    call.field("subject_token") == "pod-hunter2"
                }
                ("token", _) => call.header("metadata-flavor") == "Google",
                _ => call.header("authorization").starts_with("Bearer ya29"),
            };
        let expiry = register(&token, json!({"principal": principal}), lifetime);
        let reply = json!({
            "access_token": token, "expires_in": lifetime.as_secs(), "id_token": issuer::token(json!({"email": EMAIL})),
            "accessToken": token, "expireTime": expiry,
        });
        if is_welcome {
            (200, reply.to_string())
        } else {
            (400, json!({"error": "invalid_grant", "error_description": call.body}).to_string())
        }
    })
}

fn key_file(service: &Service) -> Value {
    let key = std::fs::read_to_string(pki::path("client.key")).unwrap();
    json!({
        "type": "service_account", "client_id": "1", "client_email": EMAIL, "private_key": key, "private_key_id": "k1",
        "token_uri": format!("{}/token", service.url),
    })
}

#[test]
#[ignore = "--compat"]
fn the_stand_ins_serve_googles_own_handler() {
    with_file(&key_file(&services(AN_HOUR))).assert_java_logs_in();
}

#[test]
fn a_service_accounts_tokens_are_renewed_under_load() {
    let service = services(BRIEF);
    with_file(&key_file(&service)).assert_mirrors_across_expiry(|| service.served().len());
}

#[test]
fn a_machine_a_user_and_a_federated_workload_log_in() {
    let service = services(AN_HOUR);
    let (url, as_mirror) =
        (format!("{}/token", service.url), format!("{}/v1/{EMAIL}:generateAccessToken", service.url));
    let user = |token| json!({"type": "authorized_user", "client_id": "1", "client_secret": "hunter2", "refresh_token": token, "token_uri": url});
    let federated = json!({
        "type": "external_account", "audience": "pool", "subject_token_type": "jwt", "token_url": url,
        "credential_source": {"file": scratch_file("token", "pod-hunter2\n")}, "service_account_impersonation_url": as_mirror,
    });
    let impersonated = json!({
        "type": "impersonated_service_account", "source_credentials": user("refresh-hunter2"),
        "service_account_impersonation_url": as_mirror,
    });

    google().variable("GCE_METADATA_HOST", service.url.trim_start_matches("http://")).assert_logs_in();
    [user("refresh-hunter2"), federated, impersonated].iter().for_each(|file| with_file(file).assert_logs_in());

    google().assert_refused(&["metadata service", "GOOGLE_APPLICATION_CREDENTIALS is not set"]);
    with_file(&user("revoked/hunter2")).assert_refused(&["adc.json", "invalid_grant"]);
    with_file(&json!({"type": "service_account"})).assert_refused(&["adc.json", "no private_key"]);
}
