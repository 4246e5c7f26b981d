//! What the copy of a source record should hold.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tain_connector::{Header, Pipeline, Record, Verdict};
use tain_kafka::batch::{BatchError, RawRecord};

/// The part of a record in which a copy differs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Field {
    Key,
    Value,
    Headers,
    Timestamp,
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Key => "keys",
            Self::Value => "values",
            Self::Headers => "headers",
            Self::Timestamp => "timestamps",
        })
    }
}

/// A flow's transforms and converters, for a topic whose records they may change.
#[derive(Clone)]
pub(crate) struct Transforms {
    pub pipeline: Arc<dyn Pipeline>,
    /// As the policy names it.
    pub topic: String,
    pub partition: i32,
}

pub(crate) enum Expected<'a> {
    Same(RawRecord<'a>),
    Transformed(Record<'a>),
    /// A transform drops the record.
    Nothing,
    /// The record is damaged or fails in a transform, so nothing can be its copy.
    Impossible,
}

impl<'a> Expected<'a> {
    pub fn of(original: RawRecord<'a>, transforms: Option<&'a Transforms>) -> Self {
        let Some(Transforms { pipeline, topic, partition }) = transforms else { return Self::Same(original) };
        let Ok(mut record) = decode(&original, topic, *partition) else { return Self::Impossible };
        match pipeline.apply(&mut record) {
            Ok(Verdict::Keep) => Self::Transformed(record),
            Ok(Verdict::Drop) => Self::Nothing,
            Err(_) => Self::Impossible,
        }
    }

    /// `None` for a record that stands for no row of a table.
    pub fn key_and_value(&self) -> Option<(&[u8], Option<&[u8]>)> {
        match self {
            Self::Same(record) => record.fields().ok().and_then(|fields| Some((fields.key?, fields.value))),
            Self::Transformed(record) => Some((record.key.as_deref()?, record.value.as_deref())),
            Self::Nothing | Self::Impossible => None,
        }
    }

    /// The first field in which `copy` differs. A target with LogAppendTime does not keep timestamps.
    pub fn mismatch(&self, copy: &RawRecord<'_>, keeps_timestamps: bool) -> Option<Field> {
        let (body, timestamp) = match self {
            Self::Same(original) if original.body == copy.body => (None, original.timestamp),
            Self::Same(original) => match decode(original, "", 0) {
                Ok(record) => (body_mismatch(&record, copy), record.timestamp),
                Err(_) => return Some(Field::Value),
            },
            Self::Transformed(record) => (body_mismatch(record, copy), record.timestamp),
            Self::Nothing | Self::Impossible => return Some(Field::Value),
        };
        // A record without a timestamp is given one on its way.
        body.or((keeps_timestamps && timestamp >= 0 && timestamp != copy.timestamp).then_some(Field::Timestamp))
    }
}

fn body_mismatch(expected: &Record<'_>, copy: &RawRecord<'_>) -> Option<Field> {
    let Ok(copy) = decode(copy, "", 0) else { return Some(Field::Value) };
    let fields = [
        (Field::Key, expected.key == copy.key),
        (Field::Value, expected.value == copy.value),
        (Field::Headers, expected.headers == copy.headers),
    ];
    fields.into_iter().find_map(|(field, same)| (!same).then_some(field))
}

fn decode<'a>(raw: &RawRecord<'a>, topic: &'a str, partition: i32) -> Result<Record<'a>, BatchError> {
    let fields = raw.fields()?;
    let header = |(key, value): (&'a [u8], Option<&'a [u8]>)| Header { key: key.into(), value: value.map(Cow::from) };
    Ok(Record {
        topic: topic.into(),
        partition,
        timestamp: raw.timestamp,
        key: fields.key.map(Cow::from),
        value: fields.value.map(Cow::from),
        headers: fields.headers.into_iter().map(header).collect(),
    })
}
