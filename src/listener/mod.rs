//! The REST listeners of a process, set up from a worker's keys.

mod jaas;
mod keys;
mod passwords;
mod threads;
mod tls;

use std::fmt::Display;

use tain_connector::Props;
use tain_connector::config::{ConfigError, Setting, Value};
use tain_rest_api::server::{
    Access, Advertised, Audience, BindError, Cors, ListenAddress, Listeners, Scheme, Server, Settings,
};

pub use self::keys::definitions;
use self::keys::*;
pub use self::passwords::lockout;
pub use self::threads::start_threads;
use self::tls::{ADMIN_PREFIX, MAIN_PREFIX, TlsKeys};
use crate::settings::holds_secret;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Worker,
    Dedicated,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Settings(#[from] ConfigError),
    #[error(transparent)]
    Bind(#[from] BindError),
}

/// Must be called within a tokio runtime.
pub fn bind(config: &Props, mode: Mode) -> Result<Server, Error> {
    Ok(Server::bind(settings(config, mode)?)?)
}

/// Reads the keys and the files that they name, and opens no socket.
pub fn settings(config: &Props, mode: Mode) -> Result<Settings, ConfigError> {
    let main = listeners(&LISTENERS, MAIN_PREFIX, config)?.filter(|main| !main.addresses.is_empty());
    let mut main = main.ok_or_else(|| invalid(&LISTENERS, config, "a worker needs at least one listener"))?;
    main.or_next_free_port = mode == Mode::Dedicated && !LISTENERS.is_set(config);
    let advertised = advertised(config)?;
    // Otherwise the unprefixed `ssl.*` keys are meant for Kafka alone.
    let peers_use_tls =
        main.tls.is_some() || advertised.scheme == Some(Scheme::Https) || tls::has_keys(config, MAIN_PREFIX);
    let passwords = passwords::load(config)?;
    // Whoever sets one of these has thought about who may call.
    let is_chosen = LISTENERS.is_set(config)
        || ACCESS.find(config)?.is_some()
        || advertised.host.is_some()
        || advertised.port.is_some()
        || passwords.is_some();
    Ok(Settings {
        main,
        admin: listeners(&ADMIN_LISTENERS, ADMIN_PREFIX, config)?,
        metrics: listeners(&METRICS_LISTENERS, MAIN_PREFIX, config)?,
        advertised,
        access: access(config, mode)?,
        client_tls: if peers_use_tls { TlsKeys::parse(config, MAIN_PREFIX)?.for_calls()? } else { tls::none() },
        passwords,
        audience: if is_chosen { Audience::AnyHost } else { Audience::ThisHost },
        cors: cors(config)?,
        response_headers: read(&RESPONSE_HEADERS, config, |rules| rules.parse())?.unwrap_or_default(),
    })
}

fn listeners(
    setting: &Setting<Vec<String>>,
    tls_prefix: &'static str,
    config: &Props,
) -> Result<Option<Listeners>, ConfigError> {
    let parse =
        |entries: Vec<String>| entries.iter().map(|entry| entry.parse()).collect::<Result<Vec<ListenAddress>, _>>();
    let Some(addresses) = read(setting, config, parse)? else { return Ok(None) };
    let uses_tls = addresses.iter().any(|address| address.scheme == Scheme::Https);
    let tls = uses_tls.then(|| TlsKeys::parse(config, tls_prefix)?.for_listening()).transpose()?;
    Ok(Some(Listeners { addresses, or_next_free_port: false, tls }))
}

fn advertised(config: &Props) -> Result<Advertised, ConfigError> {
    Ok(Advertised {
        scheme: read(&ADVERTISED_LISTENER, config, |scheme| scheme.parse())?,
        host: read(&ADVERTISED_HOST, config, |host| Advertised::host(&host))?.filter(|host| !host.is_empty()),
        port: read(&ADVERTISED_PORT, config, |port| port.try_into().map_err(|_| "Value must be at most 65535"))?,
    })
}

/// Java's dedicated mode has no public API, so a file brought from there must not open one that writes.
fn access(config: &Props, mode: Mode) -> Result<Access, ConfigError> {
    Ok(match (ACCESS.find(config)?.map(|text| text.to_ascii_lowercase()).as_deref(), mode) {
        (Some("full"), _) | (None, Mode::Worker) => Access::Full,
        (Some("none"), _) => Access::None,
        _ => Access::Read { holds_secret },
    })
}

fn cors(config: &Props) -> Result<Option<Cors>, ConfigError> {
    let origins = CORS_ORIGINS.get(config)?;
    let methods = read(&CORS_METHODS, config, |mut methods| {
        if methods.is_empty() {
            methods = ["GET", "POST", "HEAD"].map(str::to_owned).into();
        }
        methods.iter().map(|method| method.to_ascii_uppercase().parse()).collect()
    })?;
    Ok(methods.filter(|_| !origins.is_empty()).map(|methods| Cors { origins, methods }))
}

/// A setting's value, if it has one, as `parse` reads it.
fn read<V: Value, T, E: Display>(
    setting: &Setting<V>,
    config: &Props,
    parse: impl FnOnce(V) -> Result<T, E>,
) -> Result<Option<T>, ConfigError> {
    setting.find(config)?.map(parse).transpose().map_err(|reason| invalid(setting, config, reason))
}

fn invalid<V: Value>(setting: &Setting<V>, config: &Props, reason: impl Display) -> ConfigError {
    ConfigError::invalid(setting.key(), config.get(setting.key()).map(String::as_str), reason.to_string())
}
