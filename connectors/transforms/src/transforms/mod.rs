//! What a transform is. Each file beside this one holds one.

pub(crate) mod drop_headers;
pub(crate) mod filter;
pub(crate) mod insert_header;
pub(crate) mod regex_router;
pub(crate) mod timestamp_router;

use tain_connector::{Record, Verdict};

use crate::literal::Literal;

pub(crate) trait Transform: Send + Sync {
    /// The most that [`Self::apply`] can do to a record bound for `topic`.
    fn effect(&self, topic: &str) -> Result<Effect, String>;

    fn apply<'t>(&'t self, draft: &mut Draft<'t, '_, '_>) -> Result<Verdict, String>;

    /// The header value that it inserts, which some converters refuse.
    fn literal(&self) -> Option<&Literal> {
        None
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    /// Sends every record to this topic, and changes nothing else.
    Route(String),
    /// Picks a topic for each record.
    Scatter,
    /// Changes only records that have headers.
    EditHeaders,
    Edit,
    Drop,
}

/// A record that has not reached the converters yet.
pub(crate) struct Draft<'t, 'r, 'a> {
    pub record: &'r mut Record<'a>,
    /// Headers that follow the record's own. Their values have a type, where its own are bytes.
    pub inserted: Vec<(&'t str, &'t Literal)>,
}
