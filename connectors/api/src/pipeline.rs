//! A connector's transforms and converters, seen as one step.

use std::borrow::Cow;
use std::collections::BTreeSet;

use crate::Failure;

/// A record on its way to Kafka. It borrows from the batch that it was read from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    pub topic: Cow<'a, str>,
    pub partition: i32,
    /// Milliseconds since the epoch, or -1 for none.
    pub timestamp: i64,
    pub key: Option<Cow<'a, [u8]>>,
    pub value: Option<Cow<'a, [u8]>>,
    pub headers: Vec<Header<'a>>,
}

/// One of a [`Record`]'s headers. Keys may repeat.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header<'a> {
    pub key: Cow<'a, [u8]>,
    pub value: Option<Cow<'a, [u8]>>,
}

/// What a task passes its records through before it writes them.
pub trait Pipeline: Send + Sync {
    /// What happens to the records bound for `topic`, as far as the name alone tells.
    fn plan(&self, topic: &str) -> Result<Plan, Failure>;

    /// Where the plan is [`Plan::Scatter`]: each topic that a record made now could reach.
    fn possible_topics(&self, _topic: &str) -> Result<BTreeSet<String>, Failure> {
        Ok(BTreeSet::new())
    }

    /// Runs the transforms and then the converters. An error is one that `errors.tolerance` does
    /// not excuse. It never changes the partition.
    fn apply(&self, record: &mut Record<'_>) -> Result<Verdict, Failure>;
}

/// Lets a task skip [`Pipeline::apply`], and so leave batches unopened, wherever it can.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Plan {
    /// Every record goes to `topic` as it is.
    Unchanged { topic: String },
    /// Every record goes to `topic`, and one without headers goes as it is.
    HeadersOnly { topic: String },
    /// Any record may be changed or dropped, and those that are kept go to `topic`.
    PerRecord { topic: String },
    /// Even the topic depends on the record.
    Scatter,
}

impl Plan {
    /// The one topic that the records go to, if there is one.
    pub fn topic(&self) -> Option<&str> {
        match self {
            Self::Unchanged { topic } | Self::HeadersOnly { topic } | Self::PerRecord { topic } => Some(topic),
            Self::Scatter => None,
        }
    }
}

/// Whether a record is still to be written after [`Pipeline::apply`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Keep,
    Drop,
}

/// The pipeline of a connector with no transforms and byte-array converters.
pub struct Unchanged;

impl Pipeline for Unchanged {
    fn plan(&self, topic: &str) -> Result<Plan, Failure> {
        Ok(Plan::Unchanged { topic: topic.to_owned() })
    }

    fn apply(&self, _record: &mut Record<'_>) -> Result<Verdict, Failure> {
        Ok(Verdict::Keep)
    }
}
