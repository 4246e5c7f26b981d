//! What every end-to-end test starts from: `use crate::support::*`.

mod flow;
pub mod shared;

pub use flow::{Flow, worker_settings};
pub use tain_rig::*;
