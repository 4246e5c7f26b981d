//! A record of an internal topic, and the JSON that all three formats share.

use bytes::Bytes;
use serde_json::{Map, Value};

pub(super) const PROVENANCE_HEADER: &str = "tain";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub key: Bytes,
    /// `None` is a tombstone.
    pub value: Option<Bytes>,
    /// The [`PROVENANCE_HEADER`], which only offsets carry.
    pub provenance: Option<Bytes>,
}

/// Why a record cannot be read. It never quotes the value, which may hold secrets.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub(super) String);

impl Entry {
    pub(super) fn new(key: String, value: Option<Value>) -> Self {
        Self { key: key.into(), value: value.map(|value| to_json(&value).into()), provenance: None }
    }

    pub(super) fn text_key(&self) -> Result<&str, Malformed> {
        str::from_utf8(&self.key).map_err(|_| Malformed("its key is not UTF-8".to_owned()))
    }

    /// The value's fields, or `None` for a tombstone.
    pub(super) fn fields(&self) -> Result<Option<Fields>, Malformed> {
        match self.value.as_deref().map(serde_json::from_slice).transpose() {
            Ok(None | Some(Value::Null)) => Ok(None),
            Ok(Some(Value::Object(fields))) => Ok(Some(Fields(fields))),
            Ok(Some(_)) => Err(Malformed("its value is not a JSON object".to_owned())),
            Err(error) => Err(Malformed(format!("its value is not JSON ({error})"))),
        }
    }
}

pub(super) struct Fields(pub Map<String, Value>);

impl Fields {
    pub fn find<T: serde::de::DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Malformed> {
        let wrong = |_| Malformed(format!("its field {name:?} has the wrong type or an unknown value"));
        self.0.get(name).filter(|value| !value.is_null()).map(|value| T::deserialize(value).map_err(wrong)).transpose()
    }

    pub fn get<T: serde::de::DeserializeOwned>(&self, name: &str) -> Result<T, Malformed> {
        self.find(name)?.ok_or_else(|| Malformed(format!("it lacks the field {name:?}")))
    }
}

/// Compact JSON as Jackson writes it, which escapes characters outside the basic plane.
pub(super) fn to_json(value: &impl serde::Serialize) -> String {
    let plain = serde_json::to_string(value).expect("every key is a string");
    if plain.is_ascii() {
        return plain;
    }
    let mut text = String::new();
    for character in plain.chars() {
        match character.encode_utf16(&mut [0; 2]) {
            [high, low] => text.push_str(&format!("\\u{high:04X}\\u{low:04X}")),
            _ => text.push(character),
        }
    }
    text
}

/// Splits `<connector>-<index>` at its last hyphen.
pub(super) fn split_task(text: &str) -> Result<(String, u32), Malformed> {
    let task = text.rsplit_once('-').and_then(|(name, index)| Some((name.to_owned(), index.parse().ok()?)));
    task.ok_or_else(|| Malformed("its key does not end in a task number".to_owned()))
}

#[cfg(test)]
impl Entry {
    pub(super) fn text(key: &str, value: Option<&str>) -> Self {
        let value = value.map(|value| value.to_owned().into());
        Self { key: key.to_owned().into(), value, provenance: None }
    }

    pub(super) fn fuzz(log: &str, property: fn(&[Self])) {
        let own = Bytes::copy_from_slice;
        tain_fuzz::records([log], |records| {
            let entries =
                records.iter().map(|(key, value)| Self { key: own(key), value: value.map(own), provenance: None });
            property(&entries.collect::<Vec<_>>());
        });
    }
}
