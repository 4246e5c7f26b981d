//! A connector's JSON, flat or as `{"name": ..., "config": {...}}`, read as entries with lines.

use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::{Deserializer, Value};

use super::SettingsError;
use super::syntax::Entry;

struct Member {
    key: String,
    value: Value,
    /// Where the value starts in the text.
    start: usize,
}

pub(super) fn connector_entries(path: &Path, text: &str) -> Result<Vec<Entry>, SettingsError> {
    let fault = |line, key, message| SettingsError { path: path.to_owned(), line: Some(line), key, message };
    match serde_json::from_str::<Value>(text) {
        Ok(Value::Object(_)) => {}
        Ok(_) => return Err(fault(1, None, "a connector's JSON must be one object".to_owned())),
        Err(error) => return Err(fault(error.line(), None, format!("not valid JSON: {error}"))),
    }
    let mut found = members(text, 0);
    if let Some(config) = found.iter().rfind(|member| member.key == "config" && member.value.is_object()) {
        let inner = members(text, config.start);
        found.retain(|member| member.key == "name" && inner.iter().all(|own| own.key != "name"));
        found.extend(inner);
    }
    let line_ends: Vec<_> = text.match_indices('\n').map(|(at, _)| at).collect();
    let entry = |Member { key, value, start }| {
        let line = 1 + line_ends.partition_point(|end| *end < start);
        let value = match value {
            Value::String(text) => text,
            Value::Bool(_) | Value::Number(_) => value.to_string(),
            Value::Null => return Err(fault(line, Some(key), "may not be null; leave the key out".to_owned())),
            _ => return Err(fault(line, Some(key), r#"must be text; write a list as "a,b""#.to_owned())),
        };
        Ok(Entry { key, value, line, written: String::new(), blank_after_backslash: None })
    };
    found.into_iter().map(entry).collect()
}

/// The members of the valid object at `at`. A parsed value would lose their places and repeats.
fn members(text: &str, mut at: usize) -> Vec<Member> {
    let next = || {
        let (_, key) = token(text, &mut at, &['{', ','])?;
        let (start, value) = token(text, &mut at, &[':'])?;
        Some(Member { key, value, start })
    };
    std::iter::from_fn(next).collect()
}

/// Passes over `punctuation` and reads one value, giving where it starts.
fn token<T: DeserializeOwned>(text: &str, at: &mut usize, punctuation: &[char]) -> Option<(usize, T)> {
    let rest = text[*at..].trim_start().strip_prefix(punctuation)?.trim_start();
    let start = text.len() - rest.len();
    let mut values = Deserializer::from_str(rest).into_iter();
    let value = values.next()?.ok()?;
    *at = start + values.byte_offset();
    Some((start, value))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Vec<String>, String> {
        let entries = connector_entries(Path::new("f"), text).map_err(|error| error.to_string())?;
        Ok(entries.iter().map(|entry| format!("{}|{}|{}", entry.line, entry.key, entry.value)).collect())
    }

    #[test]
    fn both_shapes_keep_their_lines_and_repeats() {
        assert_eq!(read("{\"a\": 1,\n \"b\" : true, \"a\":\"}\"}").unwrap(), ["1|a|1", "2|b|true", "2|a|}"]);
        assert_eq!(read("{\"config\": {\n\"a\": \"x\"},\n\"name\": \"n\"}").unwrap(), ["3|name|n", "2|a|x"]);
    }

    #[test]
    fn fuzz_connector_json() {
        tain_fuzz::text(["{\"name\": \"n\",\n\"config\": {\"a\": \"\\u00e9\", \"b\" : 1.5, \"c\": true}}"], |text| {
            let entries = connector_entries(Path::new("f"), text).unwrap_or_default();
            assert!(entries.iter().all(|entry| entry.line <= text.split('\n').count()));
        });
    }

    #[test]
    fn a_fault_names_its_line() {
        assert!(read("{\"a\": \"x\"\n\"b\": 1}").unwrap_err().starts_with("f:2: not valid JSON"));
        assert!(read("{\n\"topics\": [\"a\"]}").unwrap_err().starts_with("f:2: topics: must be text"));
        assert!(read("{\"topics\": null}").unwrap_err().starts_with("f:1: topics: may not be null"));
        assert!(read(&"{\"a\":".repeat(10_000)).unwrap_err().contains("recursion limit"));
    }
}
