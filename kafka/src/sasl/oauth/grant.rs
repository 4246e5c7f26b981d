//! A request to a token endpoint (RFC 6749).

use std::path::PathBuf;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use reqwest::Url;
use serde_json::Value;

use super::assertion::Assertion;
use crate::sasl::Failure;
use crate::sasl::http::{Http, Issuer, post_form};
use crate::sasl::local::read_text;
use crate::settings::Secret;

pub(super) const JWT_BEARER_GRANT: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";
pub(super) const JWT_ASSERTION_TYPE: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Grant {
    /// It may hold a password or a key.
    url: Secret,
    basic: Option<(String, Secret)>,
    form: Vec<(&'static str, Field)>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Field {
    Public(String),
    Secret(Secret),
    /// Read for each request, since it rotates.
    File(PathBuf),
    Signed(Box<Assertion>),
}

impl Field {
    pub fn secret(text: &str) -> Self {
        Self::Secret(Secret::new(text))
    }

    pub fn value(&self) -> Result<String, String> {
        match self {
            Self::Public(text) => Ok(text.clone()),
            Self::Secret(text) => Ok(text.reveal().to_owned()),
            Self::File(path) => read_text(path),
            Self::Signed(assertion) => assertion.sign(),
        }
    }

    /// Completes a message about its value.
    pub fn origin(&self) -> String {
        if let Self::File(path) = self { format!(" (it is in {})", path.display()) } else { String::new() }
    }
}

impl Grant {
    pub fn new(url: &str, grant_type: &str) -> Self {
        Self { url: Secret::new(url), basic: None, form: vec![("grant_type", Field::Public(grant_type.into()))] }
    }

    pub fn is_url(url: &str) -> bool {
        Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
    }

    pub fn basic(self, client_id: &str, secret: &str) -> Self {
        Self { basic: Some((client_id.into(), Secret::new(secret))), ..self }
    }

    pub fn with(mut self, name: &'static str, field: Field) -> Self {
        self.form.push((name, field));
        self
    }

    pub fn naming(self, name: &'static str, text: Option<&str>) -> Self {
        text.into_iter().fold(self, |grant, text| grant.with(name, Field::Public(text.into())))
    }

    /// RFC 7523.
    pub fn asserting(self, assertion: Field) -> Self {
        self.naming("client_assertion_type", Some(JWT_ASSERTION_TYPE)).with("client_assertion", assertion)
    }

    /// A file that rotates may be yet to come, but a key that cannot sign is a mistake.
    pub fn check_keys(&self) -> Result<(), String> {
        self.form.iter().filter(|(_, it)| matches!(it, Field::Signed(_))).try_for_each(|(_, it)| it.value().map(drop))
    }

    pub async fn request(&self, http: &Http) -> Result<Value, Failure> {
        let form =
            self.form.iter().map(|(name, field)| Ok((*name, field.value()?))).collect::<Result<Vec<_>, String>>()?;
        let hidden = self.form.iter().zip(&form).filter(|((_, field), _)| !matches!(field, Field::Public(_)));
        let mut secrets = Vec::from_iter(hidden.map(|(_, (_, value))| value.as_str()));
        let header =
            self.basic.as_ref().map(|(id, secret)| BASE64_STANDARD_NO_PAD.encode(format!("{id}:{}", secret.reveal())));
        secrets.extend(header.as_deref().into_iter().chain(self.basic.iter().map(|(_, secret)| secret.reveal())));
        http.json(Issuer::TokenEndpoint, &secrets, |client| {
            let request = post_form(client, self.url.reveal(), &form);
            self.basic.iter().fold(request, |request, (id, secret)| request.basic_auth(id, Some(secret.reveal())))
        })
        .await
    }
}
