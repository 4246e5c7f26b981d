//! The worker runtime.

pub mod connector_keys;
