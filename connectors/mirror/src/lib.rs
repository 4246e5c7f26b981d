//! MirrorMaker 2's source, checkpoint and heartbeat connectors.
//!
//! Each has a directory of the same shape: `mod.rs` is the plugin, `settings.rs` its keys,
//! `connector.rs` finds the work and `task.rs` does it.

pub mod checkpoint;
pub mod command;
pub mod failover;
pub mod filter;
pub mod flow;
pub mod formats;
pub mod groups;
pub mod heartbeat;
mod internal_topic;
pub mod lag;
mod metrics;
pub mod offset_map;
pub mod origins;
mod placement;
pub mod policy;
mod rounds;
pub mod seek;
mod shared;
pub mod source;
mod tail;
pub mod verify;
mod warnings;

use std::sync::Arc;

use tain_connector::Plugin;

pub use flow::FlowSettings;
pub use shared::Shared;
pub use source::SourceSettings;
pub use warnings::{Warning, warnings};

/// The source, heartbeat and checkpoint connectors, in that order. Call it once per process.
pub fn plugins() -> Vec<Arc<dyn Plugin>> {
    let shared = Shared::of_process();
    vec![
        Arc::new(source::SourcePlugin { shared: shared.clone() }),
        Arc::new(heartbeat::HeartbeatPlugin),
        Arc::new(checkpoint::CheckpointPlugin { shared }),
    ]
}

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default() }
}
