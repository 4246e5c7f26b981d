//! The certificates of HTTPS listeners, and of the calls that workers make to each other.

use std::sync::{Arc, Mutex, PoisonError};

use openssl::ssl::{SslAcceptor, SslContext, SslMethod, SslVerifyMode};
use tain_connector::Props;
use tain_connector::config::{ConfigError, with_prefix};
use tain_kafka::SettingsError;
use tain_kafka::tls::{Stamp, TlsSettings, certificates_pem};
use tain_rest_api::ClientTls;
use tain_rest_api::server::TlsSource;

use super::keys::CLIENT_AUTH;

pub const MAIN_PREFIX: &str = "listeners.https.";
pub const ADMIN_PREFIX: &str = "admin.listeners.https.";

const KEY_STORE: &str = "ssl.keystore.location";
const TRUST_STORE: &str = "ssl.truststore.location";

/// The `ssl.*` keys of one group of listeners.
pub struct TlsKeys {
    settings: TlsSettings,
    verify_callers: SslVerifyMode,
    /// Empty when the unprefixed keys apply.
    prefix: &'static str,
}

impl TlsKeys {
    /// As in Java, one key under `prefix` hides all the unprefixed ones.
    pub fn parse(config: &Props, prefix: &'static str) -> Result<Self, ConfigError> {
        let prefix = if has_keys(config, prefix) { prefix } else { "" };
        let keys = with_prefix(config, prefix);
        let client_auth = CLIENT_AUTH.get(&keys).map_err(|error| error.under(prefix))?;
        let verify_callers = match client_auth.to_ascii_lowercase().as_str() {
            "required" => SslVerifyMode::PEER | SslVerifyMode::FAIL_IF_NO_PEER_CERT,
            "requested" => SslVerifyMode::PEER,
            _ => SslVerifyMode::NONE,
        };
        let settings = TlsSettings::parse(&keys).map_err(|error| placed(error, prefix))?;
        Ok(Self { settings, verify_callers, prefix })
    }

    pub fn for_calls(&self) -> Result<ClientTls, ConfigError> {
        let authorities = self.settings.trusted().map_err(|error| placed(error, self.prefix))?;
        let authorities = certificates_pem(&authorities.unwrap_or_default());
        let identity = self.settings.identity().map_err(|error| placed(error, self.prefix))?;
        let identity =
            identity.map(|own| reqwest::Identity::from_pkcs8_pem(own.chain_pem().as_bytes(), own.key_pem().as_bytes()));
        Ok(ClientTls {
            authorities: reqwest::Certificate::from_pem_bundle(authorities.as_bytes())
                .map_err(|cause| self.fault(TRUST_STORE, cause))?,
            identity: identity.transpose().map_err(|cause| self.fault(KEY_STORE, cause))?,
            skip_host_name_check: !self.settings.verify_host,
        })
    }

    pub fn for_listening(self) -> Result<Arc<dyn TlsSource>, ConfigError> {
        let loaded = Mutex::new((self.settings.stamp(), self.server_context()?));
        Ok(Arc::new(Renewable { keys: self, loaded }))
    }

    fn server_context(&self) -> Result<SslContext, ConfigError> {
        let refused = |cause| self.fault(KEY_STORE, cause);
        let mut context = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server()).map_err(refused)?;
        self.settings.configure(&mut context).map_err(|error| placed(error, self.prefix))?;
        context.check_private_key().map_err(|_| self.fault(KEY_STORE, "an https listener needs a key store"))?;
        context.set_verify(self.verify_callers);
        // Without one, OpenSSL fails every resumed session once it checks callers' certificates.
        context.set_session_id_context(b"tain").map_err(refused)?;
        Ok(context.build().into_context())
    }

    fn fault(&self, key: &str, cause: impl ToString) -> ConfigError {
        ConfigError::invalid(key, None, cause.to_string()).under(self.prefix)
    }
}

pub fn has_keys(config: &Props, prefix: &str) -> bool {
    config.keys().any(|key| key.starts_with(prefix))
}

fn placed(error: SettingsError, prefix: &str) -> ConfigError {
    ConfigError::invalid(error.key, error.value.as_deref(), error.reason).under(prefix)
}

/// A context that follows the files of its stores.
struct Renewable {
    keys: TlsKeys,
    loaded: Mutex<([Stamp; 2], SslContext)>,
}

impl TlsSource for Renewable {
    fn context(&self) -> SslContext {
        let mut loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        let (loaded_stamp, context) = &mut *loaded;
        let stamp = self.keys.settings.stamp();
        if stamp != *loaded_stamp {
            *loaded_stamp = stamp;
            match self.keys.server_context() {
                Ok(renewed) => *context = renewed,
                Err(error) => tracing::warn!("the HTTPS listener keeps its former certificate: {error}"),
            }
        }
        context.clone()
    }

    fn requires_client_certificate(&self) -> bool {
        self.keys.verify_callers.contains(SslVerifyMode::FAIL_IF_NO_PEER_CERT)
    }
}
