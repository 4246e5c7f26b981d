//! Request bodies: read within limits, and parsed as JSON with errors that name the place.

use std::collections::BTreeMap;

use axum::body::Body;
use axum::extract::{FromRequest, Request};
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use bytes::Bytes;
use futures::StreamExt;
use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use tokio::time::timeout;

use crate::types::{Config, ConfigPatch};
use crate::{ApiError, ApiResult, limits};

pub async fn read(body: Body) -> ApiResult<Bytes> {
    let mut chunks = body.into_data_stream();
    let collect = async {
        let mut bytes = Vec::new();
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|error| ApiError::BadRequest(format!("The request body broke off: {error}")))?;
            if bytes.len() + chunk.len() > limits::REQUEST_BYTES {
                let discard = async { while let Some(Ok(_)) = chunks.next().await {} };
                timeout(limits::DISCARD, discard).await.ok();
                return Err(ApiError::TooLarge { limit: limits::REQUEST_BYTES });
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes.into())
    };
    timeout(limits::IDLE, collect).await.unwrap_or(Err(ApiError::BodyTooSlow { seconds: limits::IDLE.as_secs() }))
}

/// A JSON object. serde_json refuses one that is nested more than 128 deep.
pub struct JsonBody<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequest<S> for JsonBody<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> ApiResult<Self> {
        if !declares_json(request.headers()) {
            return Err(ApiError::UnsupportedMediaType);
        }
        parse(&read(request.into_body()).await?).map(Self)
    }
}

pub fn declares_json(headers: &HeaderMap) -> bool {
    let declared = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    declared.is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case("application/json"))
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> ApiResult<T> {
    let refusal =
        |cause: &dyn std::fmt::Display| ApiError::BadRequest(format!("Cannot read the request body: {cause}"));
    let text = str::from_utf8(body).map_err(|error| refusal(&error))?;
    // Windows tools write a byte-order mark, and Java skips it.
    let text = text.trim_start_matches('\u{feff}');
    // serde would also fill a struct from an array.
    if !text.trim_start().starts_with('{') {
        return Err(refusal(&"it is not a JSON object"));
    }
    if count_values(text) > limits::JSON_VALUES {
        return Err(refusal(&format_args!("it has more than the limit of {} values", limits::JSON_VALUES)));
    }
    serde_json::from_str(text).map_err(|error| refusal(&error))
}

/// Each value inside an object or an array follows a bracket or a comma.
fn count_values(json: &str) -> usize {
    let (mut count, mut quoted, mut escaped) = (0, false, false);
    for byte in json.bytes() {
        quoted ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        count += usize::from(!quoted && matches!(byte, b'{' | b'[' | b','));
    }
    count
}

/// A config as it was sent. A number or a boolean keeps its exact text, so that `1.50` comes back
/// as `"1.50"`: operators compare what they read with what they wrote.
#[derive(Debug, Default)]
pub struct SentConfig(pub ConfigPatch);

impl SentConfig {
    /// The keys that have a value, and the keys that are null.
    pub fn split_nulls(self) -> (Config, Vec<String>) {
        let nulls = self.0.iter().filter(|(_, value)| value.is_none()).map(|(key, _)| key.clone()).collect();
        (self.0.into_iter().filter_map(|(key, value)| Some((key, value?))).collect(), nulls)
    }
}

pub fn null_value_error(key: &str) -> String {
    format!("Invalid value null for configuration {key}: Null value can not be supplied; leave the key out")
}

impl<'de> Deserialize<'de> for SentConfig {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let entries = BTreeMap::<String, Box<RawValue>>::deserialize(deserializer)?;
        let entries = entries.into_iter().map(|(key, value)| match scalar_text(value.get()) {
            Ok(text) => Ok((key, text)),
            Err(fault) => Err(de::Error::custom(format!("the value of {key} {fault}"))),
        });
        entries.collect::<Result<_, _>>().map(Self)
    }
}

fn scalar_text(json: &str) -> Result<Option<String>, &'static str> {
    match json.as_bytes().first() {
        Some(b'{' | b'[') => Err("must be a string, a number or a boolean"),
        Some(b'"' | b'n') => serde_json::from_str(json).map_err(|_| "holds half of a surrogate pair"),
        _ => Ok(Some(json.to_owned())),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::types::Offsets;

    #[test]
    fn scalars_keep_their_text() {
        let SentConfig(config) = parse(b"\xef\xbb\xbf {\"a\": 1.50, \"b\":1e3 ,\"c\":true,\"d\":null}").unwrap();
        let values: Vec<_> = config.values().map(Option::as_deref).collect();
        assert_eq!(values, [Some("1.50"), Some("1e3"), Some("true"), None]);
    }

    #[test]
    fn deep_nesting_is_refused_without_recursion() {
        let nested = format!("{}{}", "[".repeat(250_000), "]".repeat(250_000));
        let config = parse::<SentConfig>(format!(r#"{{"topics":{nested}}}"#).as_bytes()).unwrap_err();
        assert!(config.to_string().contains("the value of topics must be a string"), "{config}");
        let offsets = parse::<Offsets>(format!(r#"{{"offsets":[{{"partition":{{"a":{nested}}}}}]}}"#).as_bytes());
        assert!(offsets.unwrap_err().to_string().contains("recursion limit"));
    }

    #[test]
    fn values_are_limited_and_commas_in_a_text_are_not() {
        let many = "0,".repeat(limits::JSON_VALUES);
        assert!(parse::<SentConfig>(format!(r#"{{"a":"\\","topics":"\"{many}"}}"#).as_bytes()).is_ok());
        let refusal = parse::<Offsets>(format!(r#"{{"offsets":[{many}0]}}"#).as_bytes()).unwrap_err();
        assert!(refusal.to_string().contains("limit of 300000 values"), "{refusal}");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_config_round_trips(config: ConfigPatch) {
            let SentConfig(read) = parse(&serde_json::to_vec(&config).unwrap()).unwrap();
            prop_assert_eq!(read, config);
        }

        #[test]
        fn a_config_cut_short_is_a_bad_request(config: ConfigPatch, cut: prop::sample::Index) {
            let json = serde_json::to_vec(&config).unwrap();
            let outcome = parse::<SentConfig>(&json[..cut.index(json.len())]);
            prop_assert!(matches!(outcome, Err(ApiError::BadRequest(_))));
        }
    }
}
