//! Microsoft Entra's tokens, by a secret, a certificate, a workload identity or a managed identity.

use std::collections::BTreeMap;

use openssl::hash::MessageDigest;
use openssl::x509::X509;
use serde_json::json;

use super::assertion::{private_key, sign};
use super::grant::{Field, Grant};
use super::token::{Token, encode_part, now};
use crate::sasl::Failure;
use crate::sasl::http::{Http, Issuer};
use crate::sasl::local::variable;
use crate::sasl::options::Options;
use crate::settings::{Parsed, Secret, connection_keys as keys};
use crate::tls::TlsSettings;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Entra {
    /// Unless one is chosen, the first for which there is something counts.
    kinds: &'static [Kind],
    scope: String,
    client_id: Option<String>,
    tenant_id: Option<String>,
    secret: Option<Secret>,
    certificate: Option<String>,
    certificate_password: Option<Secret>,
    /// The whole query for a managed identity's token.
    metadata_url: Option<Secret>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Secret,
    Certificate,
    Workload,
    Managed,
}

impl Entra {
    pub fn parse(options: &Options) -> Parsed<Self> {
        options.refuse_slips(&["clientId", "clientSecret", "certificate", "azureAuthType"])?;
        let values = options.values;
        let is_spoud =
            values.text(&keys::LOGIN_HANDLER).is_some_and(|it| it.starts_with("io.spoud.oauth.azure.managed"));
        let metadata_url = is_spoud.then(|| values.get(&keys::TOKEN_URL).map(|url| Secret::new(&url))).transpose()?;
        let kinds: &[_] = match options.text("azureAuthType").map(str::to_ascii_lowercase).as_deref() {
            _ if is_spoud => &[Kind::Managed],
            None => &[Kind::Secret, Kind::Certificate, Kind::Workload, Kind::Managed],
            Some("environment") => &[Kind::Secret, Kind::Certificate],
            Some("clientcertificate") => &[Kind::Certificate],
            Some("workload") => &[Kind::Workload],
            Some(_) => return Err(options.error("azureAuthType must be environment, clientcertificate or workload")),
        };
        let server = values.list(&keys::BOOTSTRAP_SERVERS).next().unwrap_or_default();
        let host = server.rsplit("://").next().and_then(|it| it.split(':').next()).unwrap_or_default();
        let scope = values.text(&keys::OAUTH_SCOPE).or(options.text("scope"));
        Ok(Self {
            kinds,
            scope: scope.map_or_else(|| format!("https://{host}/.default"), str::to_owned),
            client_id: options.owned("clientId"),
            tenant_id: options.owned("tenantId"),
            secret: options.secret("clientSecret"),
            certificate: options.owned("certificate"),
            certificate_password: options.secret("certificatePass"),
            metadata_url,
        })
    }

    /// One that is there and fails is an error, so that we never log in as someone else.
    pub async fn fetch(&self, http: &Http) -> Result<Token, Failure> {
        for kind in self.kinds {
            let proof = match kind {
                Kind::Secret => self.secret.clone().or(secret_in("AZURE_CLIENT_SECRET")).map(Field::Secret),
                Kind::Certificate => self.signed_by_certificate()?.as_deref().map(Field::secret),
                Kind::Workload => variable("AZURE_FEDERATED_TOKEN_FILE").map(|path| Field::File(path.into())),
                Kind::Managed => {
                    let attempt =
                        "Entra has no secret, certificate or workload identity here, so a managed identity was tried";
                    return self.of_managed_identity(http).await.map_err(|failure| failure.during(attempt));
                }
            };
            let Some(proof) = proof else { continue };
            let (url, client_id) = self.application()?;
            let grant = Grant::new(&url, "client_credentials").naming("client_id", Some(&client_id));
            let grant = if *kind == Kind::Secret { grant.with("client_secret", proof) } else { grant.asserting(proof) };
            return Ok(Token::in_reply(&grant.naming("scope", Some(&self.scope)).request(http).await?)?);
        }
        Err(Failure::Lasting(
            "there is no credential for this azureAuthType: see AZURE_CLIENT_SECRET, AZURE_CLIENT_CERTIFICATE_PATH and \
             AZURE_FEDERATED_TOKEN_FILE"
                .into(),
        ))
    }

    fn client_id(&self) -> Option<String> {
        self.client_id.clone().or_else(|| variable("AZURE_CLIENT_ID"))
    }

    /// Its token endpoint and its id.
    fn application(&self) -> Result<(String, String), String> {
        let tenant = self.tenant_id.clone().or_else(|| variable("AZURE_TENANT_ID"));
        let tenant = tenant.ok_or("Entra needs AZURE_TENANT_ID, or the JAAS option tenantId")?;
        let authority = variable("AZURE_AUTHORITY_HOST").unwrap_or("https://login.microsoftonline.com".into());
        let url = format!("{}/{tenant}/oauth2/v2.0/token", authority.trim_end_matches('/'));
        Ok((url, self.client_id().ok_or("Entra needs AZURE_CLIENT_ID, or the JAAS option clientId")?))
    }

    fn signed_by_certificate(&self) -> Result<Option<String>, String> {
        let Some(path) = self.certificate.clone().or_else(|| variable("AZURE_CLIENT_CERTIFICATE_PATH")) else {
            return Ok(None);
        };
        let password = self.certificate_password.clone().or(secret_in("AZURE_CLIENT_CERTIFICATE_PASSWORD"));
        let mut store = BTreeMap::from([(keys::KEY_STORE.key().into(), path.clone())]);
        store.extend(password.map(|it| (keys::KEY_STORE_PASSWORD.key().into(), it.reveal().into())));
        let identity = TlsSettings::parse(&store).and_then(|store| store.identity());
        let Some(identity) = identity.map_err(|error| format!("the certificate {path}: {}", error.reason))? else {
            return Ok(None);
        };
        let thumbprint =
            X509::from_pem(identity.chain_pem().as_bytes()).and_then(|it| it.digest(MessageDigest::sha1()));
        let header = json!({"x5t": encode_part(thumbprint.map_err(|cause| cause.to_string())?)});
        let ((url, id), jti) = (self.application()?, uuid::Uuid::new_v4());
        let claims = json!({"aud": url, "iss": id, "sub": id, "jti": jti, "nbf": now(), "exp": now() + 600});
        sign(&private_key(&identity.key_pem(), None)?, header, &claims).map(Some)
    }

    async fn of_managed_identity(&self, http: &Http) -> Result<Token, Failure> {
        // App Service and Container Apps have an endpoint of their own.
        let (url, version, header) = match variable("IDENTITY_ENDPOINT").zip(variable("IDENTITY_HEADER")) {
            Some((url, secret)) => (url, "2019-08-01", ("X-IDENTITY-HEADER", secret)),
            None => {
                let host = variable("AZURE_POD_IDENTITY_AUTHORITY_HOST").unwrap_or("http://169.254.169.254".into());
                let url = format!("{}/metadata/identity/oauth2/token", host.trim_end_matches('/'));
                (url, "2018-02-01", ("Metadata", "true".into()))
            }
        };
        let mut query =
            vec![("api-version", version.into()), ("resource", self.scope.trim_end_matches("/.default").to_owned())];
        query.extend(self.client_id().map(|id| ("client_id", id)));
        let request = |client: &reqwest::Client| match &self.metadata_url {
            Some(url) => client.get(url.reveal()).header("Metadata", "true"),
            None => client.get(url).query(&query).header(header.0, header.1),
        };
        let mut reply = http.json(Issuer::MetadataService, &[], request).await?;
        // The service hands out a token that it has cached, so only the token itself knows how long it has left.
        reply.as_object_mut().and_then(|reply| reply.remove("expires_in"));
        Ok(Token::in_reply(&reply)?)
    }
}

fn secret_in(name: &str) -> Option<Secret> {
    variable(name).as_deref().map(Secret::new)
}
