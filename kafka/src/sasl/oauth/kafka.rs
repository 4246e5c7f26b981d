//! The settings of Kafka's own handler: a token file, client credentials, or a JWT bearer grant (KIP-768, KIP-1139).

use reqwest::Url;

use super::Source;
use super::assertion::Assertion;
use super::grant::{Field, Grant, JWT_BEARER_GRANT};
use crate::SettingsError;
use crate::sasl::http::form_encode;
use crate::sasl::options::Options;
use crate::settings::{Parsed, connection_keys as keys};

pub(super) fn parse(options: &Options) -> Parsed<Source> {
    let values = options.values;
    let unusable = |reason: &str| SettingsError { value: None, ..values.error(&keys::TOKEN_URL, reason) };
    let url =
        values.text(&keys::TOKEN_URL).ok_or_else(|| unusable("must be set; unsecured tokens are not supported"))?;
    match Url::parse(url).ok().filter(|url| url.scheme() == "file").map(|url| url.to_file_path()) {
        Some(Ok(path)) => Ok(Source::Given(Field::File(path))),
        Some(Err(())) => Err(unusable("must name a local file")),
        None if Grant::is_url(url) => grant(options, url).map(Source::Grant),
        None => Err(unusable("must be an http, https or file URL")),
    }
}

fn grant(options: &Options, url: &str) -> Parsed<Grant> {
    let values = options.values;
    // Kafka 4.1 gave the JAAS options keys of their own, which win.
    let setting = |key, option| values.text(key).or_else(|| options.text(option));
    let (client_id, file) = (setting(&keys::OAUTH_CLIENT_ID, "clientId"), values.text(&keys::ASSERTION_FILE));
    let assertion = || match file {
        Some(file) => Ok(Field::File(file.into())),
        None => Assertion::parse(values).map(|assertion| Field::Signed(assertion.into())),
    };
    if values.text(&keys::JWT_RETRIEVER).is_some_and(|class| class.ends_with("JwtBearerJwtRetriever")) {
        // This one takes no JAAS option.
        return Ok(Grant::new(url, JWT_BEARER_GRANT)
            .with("assertion", assertion()?)
            .naming("scope", values.text(&keys::OAUTH_SCOPE)));
    }
    let grant = if file.or(values.text(&keys::ASSERTION_ISS)).is_some() {
        Grant::new(url, "client_credentials").asserting(assertion()?).naming("client_id", client_id)
    } else {
        let client_id = client_id.ok_or_else(|| options.lacks("clientId"))?;
        let secret =
            setting(&keys::OAUTH_CLIENT_SECRET, "clientSecret").ok_or_else(|| options.lacks("clientSecret"))?;
        let encode = if values.get(&keys::URLENCODE)? { form_encode } else { str::to_owned };
        Grant::new(url, "client_credentials").basic(&encode(client_id), &encode(secret))
    };
    Ok(grant.naming("scope", setting(&keys::OAUTH_SCOPE, "scope")))
}
