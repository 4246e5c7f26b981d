//! The shipped binary against real Apache Kafka. `docs/internals/tests.md` is the guide.
//!
//! The tests that are marked `--compat` are not skipped: `scripts/test.sh --compat` runs them, and CI runs that too.

pub mod operator;
pub mod support;

mod admin;
mod applications;
mod brokers;
mod checkpoints;
mod cluster;
mod containers;
mod copying;
mod dashboard;
mod differences;
mod equal_offsets;
mod exactly_once;
mod failover;
mod files;
mod kubernetes;
mod launch_scripts;
mod monitoring;
mod packages;
mod recovery;
mod rest;
mod rig;
mod schemas;
mod security;
mod size;
mod takeover;
mod topics;
mod transforms;
mod two_way;
mod upgrade;
mod worker;
