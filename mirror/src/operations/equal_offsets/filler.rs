//! Tells the records that only fill an offset from the others.

use tain_kafka::batch::RawRecord;

use crate::state::map::is_filler_tombstone;

/// A filler tombstone, or a record of padding. A topic that `restamps` gives padding a timestamp.
pub(crate) fn is_filler(record: &RawRecord<'_>, restamps: bool) -> bool {
    record.fields().is_ok_and(|fields| {
        let is_empty = (fields.key, fields.value) == (Some(&[][..]), None) && fields.headers.is_empty();
        is_filler_tombstone(&fields) || (is_empty && (restamps || record.timestamp < 0))
    })
}
