//! Every rule about two-way topics and loops.
//!
//! `rules` decides whether a topic may be copied, and `guard` applies that to all of a flow's topics. A two-way topic
//! needs no keeping out where each flow can tell the other's copies, and drops them: `echoes` says which those are.

mod echoes;
mod guard;
mod java;
mod rules;
#[cfg(test)]
mod tests;

pub(crate) use self::echoes::{EchoRules, LOCAL_FOR, mapped_echoes};
pub(crate) use self::guard::{LoopFindings, LoopGuard};
pub(crate) use self::java::{config_topic, copied_into};
pub use self::rules::UnmarkedReason;
pub(crate) use self::rules::{FeedVerdict, LoopRules, looping, or_unrelated};
