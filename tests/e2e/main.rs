//! The shipped binary against real Apache Kafka. `docs/testing.md` is the guide.

pub mod support;

mod admin;
mod checkpoints;
mod cluster;
mod containers;
mod copying;
mod dashboard;
mod differences;
mod exactly_once;
mod failover;
mod files;
mod launch_scripts;
mod monitoring;
mod packages;
mod recovery;
mod rest;
mod rig;
mod security;
mod size;
mod takeover;
mod topics;
mod transforms;
mod two_way;
mod upgrade;
mod worker;
