//! How a built-in class declares itself and reads its keys.

use tain_connector::Props;
use tain_connector::config::{ConfigError, Definition, Setting};
use tain_connector::regex::JavaRegex;

pub(crate) struct Class<T: ?Sized> {
    /// The Java class that this stands in for.
    pub name: &'static str,
    pub definitions: &'static [Definition],
    /// Takes the class's own keys, without their prefix.
    pub build: fn(&Props) -> Result<Box<T>, ConfigError>,
}

pub(crate) fn regex_in(config: &Props, setting: &Setting<String>) -> Result<JavaRegex, ConfigError> {
    let pattern = setting.get(config)?;
    JavaRegex::new(&pattern).map_err(|error| ConfigError::invalid(setting.key(), Some(&pattern), error.to_string()))
}
