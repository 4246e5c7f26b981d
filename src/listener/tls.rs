//! The certificates of HTTPS listeners, and of the calls that workers make to each other.

use std::sync::{Arc, Mutex, PoisonError};

use openssl::ssl::{SslAcceptor, SslContext, SslMethod, SslVerifyMode};
use tain_connector::Props;
use tain_connector::config::{ConfigError, with_prefix};
use tain_kafka::SettingsError;
use tain_kafka::tls::{Stamp, TlsSettings, certificates_pem};
use tain_rest_api::server::TlsSource;
use tain_rest_api::{ClientTls, ClientTlsSource};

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

    pub fn for_calls(self) -> Result<ClientTlsSource, ConfigError> {
        let renewable = Renewable::new(self, "a call to another worker", |keys| keys.client_tls().map(Arc::new))?;
        Ok(Arc::new(move || renewable.current()))
    }

    pub fn for_listening(self) -> Result<Arc<dyn TlsSource>, ConfigError> {
        Ok(Arc::new(Renewable::new(self, "the HTTPS listener", Self::server_context)?))
    }

    fn client_tls(&self) -> Result<ClientTls, ConfigError> {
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

/// For workers that call each other in plain HTTP.
pub fn none() -> ClientTlsSource {
    let defaults = Arc::new(ClientTls::default());
    Arc::new(move || defaults.clone())
}

pub fn has_keys(config: &Props, prefix: &str) -> bool {
    config.keys().any(|key| key.starts_with(prefix))
}

fn placed(error: SettingsError, prefix: &str) -> ConfigError {
    ConfigError::invalid(error.key, error.value.as_deref(), error.reason).under(prefix)
}

type Load<T> = fn(&TlsKeys) -> Result<T, ConfigError>;

/// A value that follows the files of its stores.
struct Renewable<T> {
    keys: TlsKeys,
    user: &'static str,
    load: Load<T>,
    loaded: Mutex<([Stamp; 2], T)>,
}

impl<T: Clone> Renewable<T> {
    fn new(keys: TlsKeys, user: &'static str, load: Load<T>) -> Result<Self, ConfigError> {
        let loaded = Mutex::new((keys.settings.stamp(), load(&keys)?));
        Ok(Self { keys, user, load, loaded })
    }

    fn current(&self) -> T {
        let mut loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        let (loaded_stamp, value) = &mut *loaded;
        let stamp = self.keys.settings.stamp();
        if stamp != *loaded_stamp {
            *loaded_stamp = stamp;
            match (self.load)(&self.keys) {
                Ok(renewed) => *value = renewed,
                Err(error) => tracing::warn!("{} keeps its former certificate: {error}", self.user),
            }
        }
        value.clone()
    }
}

impl TlsSource for Renewable<SslContext> {
    fn context(&self) -> SslContext {
        self.current()
    }

    fn requires_client_certificate(&self) -> bool {
        self.keys.verify_callers.contains(SslVerifyMode::FAIL_IF_NO_PEER_CERT)
    }
}
