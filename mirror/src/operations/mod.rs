//! The operator's commands. They talk to the two clusters and never to a worker, so they work whether or not the
//! mirror runs.
//!
//! Each takes an `admin::FlowAdmin`. `failover` and `failback` share `moves`, and a failback may `restore` first.

pub mod admin;
mod applications;
pub mod equal_offsets;
pub mod failback;
pub mod failover;
pub mod moves;
pub mod offsets;
pub mod order_log;
pub mod pause;
pub mod restore;
mod schemas;
pub mod seek;
pub mod verify;
