//! How a command reaches a running worker's REST API.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use openssl::pkey::PKey;
use reqwest::header::HeaderValue;
use reqwest::{Certificate, Identity, Url};
use tain_rest_api::{Client, ClientTls};

const TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_URL: &str = "http://localhost:8083";
const URL_VARIABLE: &str = "TAIN_URL";
const PASSWORD_VARIABLE: &str = "TAIN_PASSWORD";

#[derive(clap::Args)]
pub struct Remote {
    /// Any worker of the cluster; status and lag default to http://localhost:8083
    #[arg(long, env = URL_VARIABLE, hide_env_values = true)]
    url: Option<String>,
    /// The user for basic authentication; the password is read from TAIN_PASSWORD
    #[arg(long, env = "TAIN_USER")]
    user: Option<String>,
    /// A PEM file of the authorities to trust, in place of the system's
    #[arg(long, value_name = "FILE")]
    cacert: Option<PathBuf>,
    /// A PEM file with a client certificate and its chain
    #[arg(long, value_name = "FILE")]
    cert: Option<PathBuf>,
    /// A PEM file with that certificate's unencrypted key, if it is not in the same file
    #[arg(long, value_name = "FILE", requires = "cert")]
    key: Option<PathBuf>,
}

impl Remote {
    pub fn has_url(&self) -> bool {
        self.url.is_some()
    }

    /// Whether `--url` says more than the environment does.
    pub fn has_own_url(&self) -> bool {
        self.has_url() && self.url != env::var(URL_VARIABLE).ok()
    }

    pub fn client(&self) -> Result<Client> {
        let http = self.tls()?.http_client_builder().build().context("cannot set up TLS")?;
        Ok(Client::new(http, self.url()?.as_str(), TIMEOUT).authorized(self.authorization()?))
    }

    /// No error repeats the text, in case it holds a password.
    fn url(&self) -> Result<Url> {
        let given = self.url.as_deref().unwrap_or(DEFAULT_URL);
        let scheme = if given.contains("://") { "" } else { "http://" };
        let url = Url::parse(&format!("{scheme}{given}")).context("--url is not a URL")?;
        ensure!(["http", "https"].contains(&url.scheme()), "--url must start with http:// or https://");
        ensure!(
            url.username().is_empty() && url.password().is_none(),
            "--url must not hold a user or a password; use --user and {PASSWORD_VARIABLE}"
        );
        Ok(url)
    }

    fn authorization(&self) -> Result<Option<HeaderValue>> {
        let Some(user) = &self.user else { return Ok(None) };
        let password = env::var(PASSWORD_VARIABLE).ok().with_context(|| format!("--user needs {PASSWORD_VARIABLE}"))?;
        let mut header = HeaderValue::try_from(format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))))?;
        header.set_sensitive(true);
        Ok(Some(header))
    }

    fn tls(&self) -> Result<ClientTls> {
        Ok(ClientTls {
            authorities: self.cacert.as_deref().map(authorities).transpose()?.unwrap_or_default(),
            identity: self
                .cert
                .as_deref()
                .map(|cert| identity(cert, self.key.as_deref().unwrap_or(cert)))
                .transpose()?,
            skip_host_name_check: false,
        })
    }
}

fn authorities(path: &Path) -> Result<Vec<Certificate>> {
    let certificates = Certificate::from_pem_bundle(&read(path)?).ok().filter(|found| !found.is_empty());
    certificates.with_context(|| format!("{} holds no PEM certificate", path.display()))
}

fn identity(certificate: &Path, key: &Path) -> Result<Identity> {
    // An empty passphrase keeps OpenSSL from prompting for one.
    let key = PKey::private_key_from_pem_passphrase(&read(key)?, b"")
        .ok()
        .with_context(|| format!("{} holds no unencrypted PEM key", key.display()))?;
    Identity::from_pkcs8_pem(&read(certificate)?, &key.private_key_to_pem_pkcs8()?)
        .with_context(|| format!("{} holds no PEM certificate", certificate.display()))
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}
