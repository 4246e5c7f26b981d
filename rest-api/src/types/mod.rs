//! The JSON that the API reads and writes. Connect's shapes gain no fields; Tain's own data has
//! its own routes.

mod connector;
mod lag;
mod orders;
mod overview;
mod plugin;
mod preview;
mod worker;

pub use connector::*;
pub use lag::*;
pub use orders::*;
pub use overview::*;
pub use plugin::*;
pub use preview::*;
pub use worker::*;

/// A connector's or a task's settings, exactly as they were sent.
pub type Config = std::collections::BTreeMap<String, String>;

/// Changes to a [`Config`], where `None` removes a key.
pub type ConfigPatch = std::collections::BTreeMap<String, Option<String>>;
