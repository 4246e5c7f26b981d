//! The shipped binary against real Apache Kafka. `docs/testing.md` is the guide.

pub mod support;

mod copying;
mod rig;
