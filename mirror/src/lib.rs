//! What the mirror connectors and the operator's commands are built from. It knows no worker.
//!
//! Each folder imports only those after it: `operations`, `lag`, `groups`, `copy`, `schemas`, `topics`, `state`, `flow`.

pub mod copy;
pub mod flow;
pub mod groups;
pub mod lag;
pub mod operations;
pub mod schemas;
pub mod state;
pub mod topics;

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default() }
}
