//! Tells the records that only fill an offset from the others.

use tain_kafka::batch::RawRecord;

use crate::state::map::FILLER_HEADER;

/// A filler tombstone, or a record of padding. A topic that `restamps` gives padding a timestamp.
pub(crate) fn is_filler(record: &RawRecord<'_>, restamps: bool) -> bool {
    record.fields().is_ok_and(|fields| {
        fields.value.is_none()
            && match fields.headers[..] {
                [] => fields.key == Some(&[]) && (restamps || record.timestamp < 0),
                [(name, _)] => name == FILLER_HEADER.as_bytes(),
                _ => false,
            }
    })
}
