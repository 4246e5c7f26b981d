//! What every end-to-end test starts from: `use crate::support::*`.

pub use tain_rig::*;
