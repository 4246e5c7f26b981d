//! What a move, or a look at one, says of a stateful application.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::report::PartitionMove;
use crate::state::map::{Guarantee, TopicRole, TopicRoles};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ApplicationReport {
    pub group: String,
    /// `None` where it has no recovery point to tell by.
    pub guarantee: Option<Guarantee>,
    pub internal_topics: Vec<Arc<str>>,
    pub outputs: Vec<Arc<str>>,
    /// When the recovery point from which it resumes on the target was taken, in milliseconds since 1970.
    pub point_at: Option<u64>,
    /// Why Tain cannot vouch for its state.
    pub doubt: Option<StateDoubt>,
    /// To its internal topics, on the cluster that it goes to.
    pub records_written: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StateDoubt {
    pub cause: String,
    pub remedy: String,
}

impl StateDoubt {
    pub(crate) fn new(cause: impl ToString, remedy: impl ToString) -> Self {
        Self { cause: cause.to_string(), remedy: remedy.to_string() }
    }
}

impl ApplicationReport {
    pub(crate) fn new(group: &str, roles: &TopicRoles) -> Self {
        let (outputs, internal_topics) = roles.keys().cloned().partition(|topic| roles[topic] == TopicRole::Output);
        Self {
            group: group.to_owned(),
            guarantee: None,
            internal_topics,
            outputs,
            point_at: None,
            doubt: None,
            records_written: 0,
        }
    }

    /// A position is exact only together with the state that goes with it.
    pub(crate) fn qualify(&self, rows: &mut [PartitionMove]) {
        for row in rows.iter_mut().filter(|row| row.exact && self.doubt.is_some()) {
            (row.exact, row.note) = (false, Some("its state is in doubt".to_owned()));
        }
    }
}
