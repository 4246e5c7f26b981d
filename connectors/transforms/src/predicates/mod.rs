//! What a predicate is. Each file beside this one holds one.

pub(crate) mod has_header_key;
pub(crate) mod record_is_tombstone;
pub(crate) mod topic_name_matches;

use crate::transforms::Draft;

pub(crate) trait Predicate: Send + Sync {
    fn test(&self, draft: &Draft) -> Result<bool, String>;

    /// What [`Self::test`] will say of the records bound for `topic`.
    fn foresee(&self, topic: &str) -> Result<Holds, String>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Holds {
    Always,
    Never,
    /// For some records, but for none that has no headers.
    OnlyWithHeaders,
    Sometimes,
}

impl Holds {
    pub fn negated(self) -> Self {
        match self {
            Self::Always => Self::Never,
            Self::Never => Self::Always,
            Self::OnlyWithHeaders | Self::Sometimes => Self::Sometimes,
        }
    }
}
