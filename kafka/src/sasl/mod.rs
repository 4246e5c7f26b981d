//! SASL from Java's `sasl.*` keys: PLAIN, SCRAM and OAUTHBEARER.

mod conversation;
mod oauth;
mod scram;

pub(crate) use self::conversation::Conversation;
use self::oauth::OAuthSettings;
pub(crate) use self::oauth::{Token, Tokens};
use self::scram::Hash;
use crate::settings::{Parsed, Secret, Values};
use crate::settings::{connection_keys as keys, jaas};

const OFFERED: &str = "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER";

#[derive(Clone, Debug, PartialEq)]
pub enum Sasl {
    Plain(Account),
    /// `delegated` says that the account is a delegation token's id and HMAC (KIP-48).
    Scram {
        hash: Hash,
        account: Account,
        delegated: bool,
    },
    OAuth(Box<OAuthSettings>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Account {
    /// Hidden too, since it is half of an API key, or a whole token.
    pub(crate) username: Secret,
    pub(crate) password: Secret,
}

impl Sasl {
    pub(crate) fn parse(values: Values) -> Parsed<Self> {
        let refused =
            |what: &str| Err(values.error(&keys::MECHANISM, format!("{what} is not supported; use {OFFERED}")));
        let scram = |hash| {
            let (account, entry) = account(values)?;
            let delegated = entry.options.get("tokenauth").is_some_and(|flag| flag.eq_ignore_ascii_case("true"));
            Ok(Self::Scram { hash, account, delegated })
        };
        let sasl = match values.text(&keys::MECHANISM).map(str::to_ascii_uppercase).as_deref() {
            Some("PLAIN") => account(values).map(|(account, _)| Self::Plain(account)),
            Some("SCRAM-SHA-256") => scram(Hash::Sha256),
            Some("SCRAM-SHA-512") => scram(Hash::Sha512),
            Some("OAUTHBEARER") => {
                let options = login(values, &["OAuthBearerLoginModule"])?.map(|entry| entry.options);
                Ok(Self::OAuth(OAuthSettings::parse(values, options.unwrap_or_default())?.into()))
            }
            Some("GSSAPI") => refused("Kerberos"),
            None => refused("when unset it means GSSAPI, and Kerberos"),
            Some("AWS_MSK_IAM") => refused("MSK IAM"),
            Some(_) => refused("this mechanism"),
        }?;
        check_classes(values)?;
        Ok(sasl)
    }

    pub(crate) fn mechanism(&self) -> &'static str {
        match self {
            Self::Plain(_) => "PLAIN",
            Self::Scram { hash: Hash::Sha256, .. } => "SCRAM-SHA-256",
            Self::Scram { hash: Hash::Sha512, .. } => "SCRAM-SHA-512",
            Self::OAuth(_) => "OAUTHBEARER",
        }
    }
}

fn check_classes(values: Values) -> Parsed<()> {
    [keys::LOGIN_CLASS, keys::LOGIN_HANDLER, keys::CLIENT_HANDLER, keys::JWT_RETRIEVER]
        .iter()
        .try_for_each(|it| values.find(it).map(drop))
}

fn account(values: Values) -> Parsed<(Account, jaas::Entry)> {
    let entry = login(values, &["PlainLoginModule", "ScramLoginModule"])?;
    let entry = entry.ok_or_else(|| values.error(&keys::JAAS, "must be set; the JVM's JAAS file is not read"))?;
    let option = |name| {
        let value = entry.options.get(name).filter(|value| !value.is_empty() && !value.contains('\0'));
        value.map(|value| Secret::new(value)).ok_or_else(|| values.error(&keys::JAAS, format!("has no usable {name}")))
    };
    Ok((Account { username: option("username")?, password: option("password")? }, entry))
}

/// The JAAS entry, which must be for one of `modules`.
fn login(values: Values, modules: &[&str]) -> Parsed<Option<jaas::Entry>> {
    let Some(text) = values.text(&keys::JAAS) else { return Ok(None) };
    let entry = jaas::parse(text).map_err(|reason| values.error(&keys::JAAS, reason))?;
    let expected = modules.join(" or ");
    let reason = match entry.module.rsplit('.').next().unwrap_or_default() {
        module if modules.contains(&module) => return Ok(Some(entry)),
        "Krb5LoginModule" => "Kerberos is not supported".into(),
        "IAMLoginModule" => "MSK IAM is not supported".into(),
        module if module.ends_with("Module") => format!("names {module}, where this sasl.mechanism takes {expected}"),
        _ => format!("must start with the class {expected}"),
    };
    Err(values.error(&keys::JAAS, reason))
}

#[cfg(test)]
mod tests {
    use crate::{ClientSettings, SettingsError};

    const PLAIN: &str =
        "org.apache.kafka.common.security.plain.PlainLoginModule required username=me password='hunter2';";

    fn parse(mechanism: &str, jaas: &str, more: &[(&str, &str)]) -> Result<ClientSettings, SettingsError> {
        let pairs = [
            ("bootstrap.servers", "kafka:9092"),
            ("security.protocol", "sasl_ssl"),
            ("sasl.mechanism", mechanism),
            ("sasl.jaas.config", jaas),
        ];
        ClientSettings::parse(
            &pairs.iter().chain(more).map(|(key, value)| (key.to_string(), value.to_string())).collect(),
        )
    }

    #[test]
    fn what_needs_a_jvm_is_refused_by_name() {
        let handler = [("sasl.login.callback.handler.class", "com.example.VaultHandler")];
        for (refusal, name) in [
            (parse("GSSAPI", PLAIN, &[]), "Kerberos"),
            (parse("", PLAIN, &[]), "Kerberos"),
            (parse("AWS_MSK_IAM", "software.amazon.msk.auth.iam.IAMLoginModule required;", &[]), "MSK IAM"),
            (parse("PLAIN", "com.example.LdapLoginModule required password=hunter2;", &[]), "LdapLoginModule"),
            (parse("PLAIN", PLAIN, &handler), "com.example.VaultHandler"),
            (parse("OAUTHBEARER", "OAuthBearerLoginModule required;", &[]), "sasl.oauthbearer.token.endpoint.url"),
        ] {
            let refusal = refusal.unwrap_err().to_string();
            assert!(refusal.contains(name) && !refusal.contains("hunter2"), "{refusal}");
        }
    }

    #[test]
    fn debug_output_holds_no_secret() {
        let secrets = [
            ("ssl.keystore.key", "hunter2"),
            ("ssl.keystore.certificate.chain", "chain"),
            ("ssl.key.password", "hunter2"),
            ("ssl.truststore.password", "hunter2"),
            ("sasl.oauthbearer.token.endpoint.url", "https://me:hunter2@idp.example/token?key=hunter2"),
        ];
        let oauth = "OAuthBearerLoginModule required clientId=me clientSecret=hunter2;";
        for settings in [parse("PLAIN", PLAIN, &secrets), parse("OAUTHBEARER", oauth, &secrets)] {
            assert!(!format!("{:?}", settings.unwrap()).contains("hunter2"));
        }
    }
}
