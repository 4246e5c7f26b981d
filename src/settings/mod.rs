//! The files that users bring: Java's properties syntax, config providers, and the layering of
//! an mm2.properties into flows. Every value can be traced back to the line that it came from.

mod client_keys;
mod dedicated;
mod error;
mod file;
mod providers;
mod secrets;
mod syntax;
mod text;

pub use dedicated::{Flow, MirrorFile};
pub use error::SettingsError;
pub use file::PropertiesFile;
pub use providers::{ConfigProviders, Resolved};
pub use secrets::is_secret;
