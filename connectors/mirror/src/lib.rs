//! MirrorMaker 2's source, checkpoint and heartbeat connectors, and the commands that work on a flow.
//!
//! Each connector has a directory of the same shape: `mod.rs` is the plugin, `settings` its keys,
//! `connector` finds the work and `task` does it. Below them lie `flow` (the common settings),
//! `offset_map`, `origins` and `groups`. Above them lie `lag`, and `failover`, `seek` and `verify`,
//! which share `command`.

pub mod checkpoint;
pub mod command;
pub mod failover;
pub mod filter;
pub mod flow;
pub mod formats;
mod groups;
pub mod heartbeat;
mod internal_topic;
pub mod lag;
mod metrics;
pub mod offset_map;
mod origins;
mod placement;
pub mod policy;
mod rounds;
pub mod seek;
mod shared;
pub mod source;
mod tail;
mod topic_ids;
pub mod verify;
mod warnings;
mod wording;

use std::sync::Arc;

use tain_connector::Plugin;

pub use flow::FlowSettings;
use shared::Shared;
pub use source::SourceSettings;
pub use warnings::{Warning, warnings};

/// The source, heartbeat and checkpoint connectors, in that order.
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
