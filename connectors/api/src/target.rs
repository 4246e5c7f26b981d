//! The cluster that a connector's tasks must write to, wherever their worker keeps its own topics.

use tain_kafka::ClientSettings;

use crate::Props;

/// Has no `Debug`, since it holds secrets.
pub struct TargetCluster {
    /// The key that gives its addresses, for messages.
    pub key: &'static str,
    /// The cluster is the one that these reach.
    pub settings: ClientSettings,
    /// The addresses and security keys of each kind of client, without prefixes.
    pub producer: Props,
    pub consumer: Props,
    pub admin: Props,
}
