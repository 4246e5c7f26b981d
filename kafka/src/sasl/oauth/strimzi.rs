//! The `oauth.*` options of Strimzi's handler.

use std::collections::BTreeMap;
use std::time::Duration;

use super::grant::{Field, Grant, JWT_ASSERTION_TYPE};
use super::{OAuthSettings, Source, extensions};
use crate::sasl::http::{Http, form_encode};
use crate::sasl::local::variable;
use crate::sasl::options::Options;
use crate::settings::{Parsed, jvm};

const STORE_KEYS: [&str; 4] =
    ["ssl.truststore.location", "ssl.truststore.certificates", "ssl.truststore.password", "ssl.truststore.type"];
const HOST_CHECK: &str = "ssl.endpoint.identification.algorithm";

struct Strimzi<'a>(&'a Options<'a>);

pub(super) fn parse(options: &Options) -> Parsed<OAuthSettings> {
    let strimzi = Strimzi(options);
    let mut stores = BTreeMap::from_iter(STORE_KEYS.iter().filter_map(|key| Some(((*key).into(), strimzi.text(key)?))));
    // This one counts when it is empty.
    let host_check = strimzi.text(HOST_CHECK).or_else(|| options.all.get(&format!("oauth.{HOST_CHECK}")).cloned());
    stores.extend(host_check.map(|value| (HOST_CHECK.into(), value)));
    let mut http = Http::parse(options, &stores)?;
    http.connect_timeout = strimzi.seconds("connect.timeout.seconds")?.unwrap_or(http.connect_timeout);
    http.read_timeout = strimzi.seconds("read.timeout.seconds")?.unwrap_or(http.read_timeout);
    let source = match strimzi.field("access.token") {
        Some(token) => Source::Given(token),
        None => Source::Grant(strimzi.grant()?),
    };
    Ok(OAuthSettings {
        http,
        longest_lifetime: strimzi.seconds("max.token.expiry.seconds")?.unwrap_or(Duration::MAX),
        extensions: extensions(options, "oauth.sasl.extension.")?,
        ..OAuthSettings::new(source, options)?
    })
}

impl Strimzi<'_> {
    fn grant(&self) -> Parsed<Grant> {
        let needed = |name| self.text(name).ok_or_else(|| self.0.lacks(&format!("oauth.{name}")));
        let (url, client_id, secret) =
            (needed("token.endpoint.uri")?, needed("client.id")?, self.text("client.secret"));
        if !Grant::is_url(&url) {
            return Err(self.0.error("oauth.token.endpoint.uri must be an http or https URL"));
        }
        let own_type = self.text("client.credentials.grant.type").unwrap_or("client_credentials".into());
        let identified = |grant: Grant| match &secret {
            Some(secret) => grant.basic(&form_encode(&client_id), &form_encode(secret)),
            None => grant.naming("client_id", Some(&client_id)),
        };
        let grant = if let Some(token) = self.field("refresh.token") {
            // It names the client also beside a secret.
            Grant::new(&url, "refresh_token")
                .with("refresh_token", token)
                .naming("client_id", secret.as_ref().and(Some(&client_id)))
        } else if let Some(user) = self.text("password.grant.username") {
            let password = Field::secret(&needed("password.grant.password")?);
            Grant::new(&url, "password").naming("username", Some(&user)).with("password", password)
        } else if secret.is_some() {
            Grant::new(&url, &own_type)
        } else {
            let assertion = self.field("client.assertion");
            let assertion = assertion.ok_or_else(|| self.0.lacks("oauth.client.secret, assertion or refresh token"))?;
            let kind = self.text("client.assertion.type").unwrap_or(JWT_ASSERTION_TYPE.into());
            Grant::new(&url, &own_type).naming("client_assertion_type", Some(&kind)).with("client_assertion", assertion)
        };
        let (scope, audience) = (self.text("scope"), self.text("audience"));
        Ok(identified(grant).naming("scope", scope.as_deref()).naming("audience", audience.as_deref()))
    }

    /// A system property or a variable outranks the option.
    fn text(&self, name: &str) -> Option<String> {
        let name = format!("oauth.{name}");
        let in_process = jvm::property(&name).or_else(|| variable(&name.to_ascii_uppercase().replace('.', "_")));
        in_process.or_else(|| self.0.owned(&name))
    }

    fn field(&self, name: &str) -> Option<Field> {
        let file = self.text(&format!("{name}.location")).map(|path| Field::File(path.into()));
        file.or_else(|| self.text(name).as_deref().map(Field::secret))
    }

    fn seconds(&self, name: &str) -> Parsed<Option<Duration>> {
        let parse = |text: String| text.parse::<u32>().ok().filter(|seconds| *seconds > 0);
        let fault = || self.0.error(format!("oauth.{name} must be a positive whole number"));
        self.text(name).map(|text| Ok(Duration::from_secs(parse(text).ok_or_else(fault)?.into()))).transpose()
    }
}
