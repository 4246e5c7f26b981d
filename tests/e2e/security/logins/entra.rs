//! Entra's tokens, against a stand-in that follows Microsoft's documentation.

use super::issuer::verdict;
use super::*;

const CONDUKTOR: &str = "io.conduktor.kafka.security.oauthbearer.azure.AzureManagedIdentityCallbackHandler";

fn entra(lifetime: Duration) -> Service {
    Service::start(move |call| {
        if call.target.starts_with("/metadata/identity/oauth2/token?") {
            let is_local = call.header("metadata") == "true" || call.header("x-identity-header") == "app-hunter2";
            return verdict(is_local && call.field("resource") == "https://127.0.0.1", lifetime);
        }
        let (assertion, url) =
            (call.field("client_assertion"), format!("http://{}{}", call.header("host"), call.target));
        let is_signed = verified(&assertion, "client.crt").is_some_and(|[header, claims]| {
            header["x5t"].is_string() && claims["aud"] == url && claims["sub"] == "app"
        });
        let is_proven = call.field("client_secret") == "entra hunter2~"
            || (call.field("client_assertion_type").ends_with(":jwt-bearer")
                && (is_signed || assertion == "pod-hunter2"));
        let asked = ["grant_type", "client_id", "scope"].map(|name| call.field(name));
        let is_ours = asked == ["client_credentials", "app", "https://127.0.0.1/.default"];
        verdict(call.target == "/tenant/oauth2/v2.0/token" && is_ours && is_proven, lifetime)
    })
}

fn client(entra: &Service, handler: &str, options: &str) -> Client<'static> {
    let client = Client::with_token(handler, options).variable("AZURE_AUTHORITY_HOST", format!("{}/", entra.url));
    client
        .variable("AZURE_POD_IDENTITY_AUTHORITY_HOST", &entra.url)
        .variable("AZURE_TENANT_ID", "tenant")
        .variable("AZURE_CLIENT_ID", "app")
}

#[test]
fn a_secret_a_workload_and_a_managed_identity_are_renewed_under_load() {
    let (entra, file) = (entra(BRIEF), scratch_file("token", "pod-hunter2\n"));
    let by_secret = client(&entra, "com.example.OurHandler", "clientSecret='entra hunter2~'")
        .with("tain.oauth.token.source", "entra");
    let by_pod =
        client(&entra, CONDUKTOR, "azureAuthType=workload").variable("AZURE_FEDERATED_TOKEN_FILE", file.display());
    let managed = client(&entra, "de.microsoft.examples.AzureAuthenticateCallbackHandler", "");
    let issued = |field: &str| entra.served().iter().filter(|call| call.fields().contains_key(field)).count();

    let mirrors = [by_secret.mirror_to(&by_pod), managed.mirror_to(&managed)];

    let have_expired = || ["client_secret", "client_assertion", "resource"].into_iter().all(|field| issued(field) >= 4);
    mirrors.into_iter().for_each(|mirror| drop(mirror.assert_exact_beyond("a fourth token of each", have_expired)));
}

#[test]
fn the_other_ways_log_in_and_a_wrong_secret_is_never_replaced_by_another_identity() {
    let entra = entra(AN_HOUR);
    let sample = || client(&entra, "CustomAuthenticateCallbackHandler", "");
    let (store, metadata) = (pki::path("client.p12"), format!("{}/metadata/identity/oauth2/token", entra.url));
    let certificate =
        format!("azureAuthType=clientcertificate certificate='{store}' certificatePass='{}'", pki::STORE_PASSWORD);
    let spoud = client(&entra, "io.spoud.oauth.azure.managedidentity.OAuthBearerLoginCallbackHandler", "");

    client(&entra, CONDUKTOR, &certificate).assert_logs_in();
    sample().variable("IDENTITY_ENDPOINT", &metadata).variable("IDENTITY_HEADER", "app-hunter2").assert_logs_in();
    spoud
        .with("sasl.oauthbearer.token.endpoint.url", format!("{metadata}?resource=https://127.0.0.1"))
        .assert_logs_in();

    sample().variable("AZURE_CLIENT_SECRET", "old-hunter2").assert_refused(&["rejected the client id, secret"]);
    sample().variable("AZURE_FEDERATED_TOKEN_FILE", "/absent").assert_refused(&["cannot read /absent"]);
    client(&entra, CONDUKTOR, "azureAuthType=workload").assert_refused(&["AZURE_FEDERATED_TOKEN_FILE"]);
}
