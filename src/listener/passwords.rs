//! Finding and reading the password file of basic authentication.

use std::path::{Path, PathBuf};

use tain_connector::Props;
use tain_connector::class::{not_built_in, simple_name};
use tain_connector::config::ConfigError;
use tain_rest_api::server::Passwords;

use super::keys::{AUTH_FILE, EXTENSIONS};
use super::{invalid, jaas};
use crate::settings::PropertiesFile;

const EXTENSION: &str = "org.apache.kafka.connect.rest.basic.auth.extension.BasicAuthSecurityRestExtension";

/// `None` when basic authentication is off.
pub fn load(config: &Props) -> Result<Option<Passwords>, ConfigError> {
    // A bad file locks the API and leaves the copying alone. `lockout` tells of it.
    Ok(path(config)?.map(|path| read(&path).unwrap_or_default()))
}

/// Why basic authentication would let no one in.
pub fn lockout(config: &Props) -> Option<ConfigError> {
    let cause = read(&path(config).ok()??).err()?;
    let key = if AUTH_FILE.is_set(config) { AUTH_FILE.key() } else { EXTENSIONS.key() };
    Some(ConfigError::invalid(key, None, format!("the REST API admits no one: {cause}")))
}

fn path(config: &Props) -> Result<Option<PathBuf>, ConfigError> {
    let refuse = |reason| invalid(&EXTENSIONS, config, reason);
    let extensions = EXTENSIONS.get(config)?;
    if let Some(unknown) = extensions.iter().find(|class| simple_name(class) != simple_name(EXTENSION)) {
        return Err(refuse(not_built_in(unknown, &[EXTENSION])));
    }
    let path = match AUTH_FILE.find(config)? {
        Some(path) => PathBuf::from(path),
        None if extensions.is_empty() => return Ok(None),
        None => jaas::password_file().map_err(|cause| refuse(format!("{cause}; set {} instead", AUTH_FILE.key())))?,
    };
    Ok(Some(path))
}

fn read(path: &Path) -> Result<Passwords, String> {
    match PropertiesFile::load(path).map_err(|error| error.to_string())?.verbatim() {
        users if users.is_empty() => Err(format!("{} names no user", path.display())),
        users => Ok(users.into_iter().collect()),
    }
}
