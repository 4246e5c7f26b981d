//! Google's tokens, from Application Default Credentials, in the wrapping that its Managed Kafka wants.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};

use super::assertion::{private_key, sign};
use super::grant::{Field, Grant, JWT_BEARER_GRANT};
use super::token::{Token, claims, encode_part, now};
use crate::sasl::Failure;
use crate::sasl::http::{Http, Issuer};
use crate::sasl::local::{read_text, variable};

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const TOKEN_URL: &str = "https://oauth2.googleapis.com/token";
const PRINCIPAL: &str = "GOOGLE_MANAGED_KAFKA_AUTH_PRINCIPAL";

struct Access {
    token: Token,
    email: Option<String>,
}

pub(super) async fn fetch(http: &Http) -> Result<Token, Failure> {
    let of_gcloud = || {
        let directory =
            variable("CLOUDSDK_CONFIG").map(PathBuf::from).or(Some(std::env::home_dir()?.join(".config/gcloud")));
        Some(directory?.join("application_default_credentials.json")).filter(|path| path.exists())
    };
    let Access { token, email } = match variable("GOOGLE_APPLICATION_CREDENTIALS").map(PathBuf::from).or_else(of_gcloud)
    {
        Some(path) => {
            let attempt = format!("Google's credentials in {}", path.display());
            let file =
                serde_json::from_str(&read_text(&path)?).map_err(|cause| format!("{attempt} are not JSON: {cause}"))?;
            by_file(http, &file).await.map_err(|failure| failure.during(&attempt))?
        }
        None => {
            let attempt = "GOOGLE_APPLICATION_CREDENTIALS is not set, so the machine's service account was tried";
            by_metadata(http).await.map_err(|failure| failure.during(attempt))?
        }
    };
    let email =
        variable(PRINCIPAL).or(email).ok_or(format!("Google's credentials name no account: set {PRINCIPAL}"))?;
    let expiry = now().saturating_add_unsigned(token.lifetime.as_secs());
    let parts = [
        json!({"typ": "JWT", "alg": "GOOG_OAUTH2_TOKEN"}).to_string(),
        json!({"exp": expiry, "iat": now(), "scope": "kafka", "sub": email}).to_string(),
        token.text.reveal().to_owned(),
    ];
    Ok(Token::new(&parts.map(encode_part).join("."), Some(token.lifetime))?)
}

async fn by_file(http: &Http, file: &Value) -> Result<Access, Failure> {
    let source = if file["type"] == "impersonated_service_account" { &file["source_credentials"] } else { file };
    let reply = grant(source)?.request(http).await?;
    let token = Token::in_reply(&reply)?;
    if let Some(url) = file["service_account_impersonation_url"].as_str() {
        return impersonate(http, url, &file["delegates"], &token).await;
    }
    let user = reply["id_token"].as_str().and_then(claims).unwrap_or_default();
    Ok(Access { token, email: source["client_email"].as_str().or(user["email"].as_str()).map(str::to_owned) })
}

fn grant(file: &Value) -> Result<Grant, String> {
    let text = |name: &str| file[name].as_str().ok_or(format!("there is no {name}"));
    let url = text("token_uri").or(text("token_url")).unwrap_or(TOKEN_URL);
    match text("type")? {
        "service_account" => {
            let key = private_key(text("private_key")?, None).map_err(|fault| format!("private_key {fault}"))?;
            let claims = json!({"iss": text("client_email")?, "scope": SCOPE, "aud": TOKEN_URL, "iat": now(), "exp": now() + 3600});
            let header = text("private_key_id").map_or(json!({}), |id| json!({"kid": id}));
            Ok(Grant::new(url, JWT_BEARER_GRANT).with("assertion", Field::secret(&sign(&key, header, &claims)?)))
        }
        "authorized_user" => Ok(Grant::new(url, "refresh_token")
            .naming("client_id", Some(text("client_id")?))
            .with("client_secret", Field::secret(text("client_secret")?))
            .with("refresh_token", Field::secret(text("refresh_token")?))),
        "external_account" => {
            let source = &file["credential_source"];
            let path = source["file"].as_str().filter(|_| source["format"]["type"] != "json");
            Ok(Grant::new(url, "urn:ietf:params:oauth:grant-type:token-exchange")
                .naming("audience", Some(text("audience")?))
                .naming("scope", Some(SCOPE))
                .naming("requested_token_type", Some("urn:ietf:params:oauth:token-type:access_token"))
                .naming("subject_token_type", Some(text("subject_token_type")?))
                .with(
                    "subject_token",
                    Field::File(path.ok_or("only a credential_source with a text file is supported")?.into()),
                ))
        }
        _ => Err("the type must be service_account, authorized_user, external_account or impersonated_service_account"
            .into()),
    }
}

/// The URL ends in `/EMAIL:generateAccessToken`.
async fn impersonate(http: &Http, url: &str, delegates: &Value, caller: &Token) -> Result<Access, Failure> {
    let body = json!({"scope": [SCOPE], "delegates": delegates.as_array().cloned().unwrap_or_default()});
    let caller = caller.text.reveal();
    let reply =
        http.json(Issuer::TokenEndpoint, &[caller], |client| client.post(url).bearer_auth(caller).json(&body)).await?;
    let expiry = reply["expireTime"].as_str().and_then(|time| time.parse::<jiff::Timestamp>().ok());
    let lifetime = expiry.map(|time| Duration::from_secs((time.as_second() - now()).try_into().unwrap_or(0)));
    let email = url.rsplit('/').next().and_then(|last| last.strip_suffix(":generateAccessToken")).map(str::to_owned);
    Ok(Access { token: Token::new(reply["accessToken"].as_str().unwrap_or_default(), lifetime)?, email })
}

async fn by_metadata(http: &Http) -> Result<Access, Failure> {
    let host = variable("GCE_METADATA_HOST").unwrap_or("metadata.google.internal".into());
    let get = |rest: &str| {
        let url = format!("http://{host}/computeMetadata/v1/instance/service-accounts/default/{rest}");
        http.json(Issuer::MetadataService, &[], |client| client.get(url).header("Metadata-Flavor", "Google"))
    };
    let email = get("?recursive=true").await?["email"].as_str().map(str::to_owned);
    Ok(Access { token: Token::in_reply(&get("token").await?)?, email })
}
