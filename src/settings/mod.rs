//! The files that users bring: Java's properties syntax, config providers, and the layering of
//! an mm2.properties into flows. Every value can be traced back to the line that it came from.

pub mod checks;
mod dedicated;
mod environment;
mod error;
mod file;
mod json;
mod kubernetes;
pub mod lint;
mod providers;
mod secrets;
mod syntax;
pub mod text;

pub use dedicated::{Flow, LongList, MirrorFile, worker_defaults};
pub use error::{SettingsError, printable};
pub use file::PropertiesFile;
pub use kubernetes::stay_offline;
pub use providers::{ConfigProviders, Resolved, has_reference};
pub use secrets::{HIDDEN, concealed, holds_secret, looks_like_a_setting};
