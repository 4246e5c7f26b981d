//! What the connectors and tasks of one process have in common.

/// Clones refer to the same state.
#[derive(Clone, Default)]
pub struct Shared {}
