//! `JsonConverter`: bytes become a base64 string, by default inside an envelope with its schema.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use tain_connector::config::{Importance, Setting};

use super::{Converter, Field};
use crate::class::Class;
use crate::literal::{Literal, Style, TimeUnit};

const SCHEMAS: Setting<bool> = Setting::new("schemas.enable", "true", "Whether to wrap each value with its schema.")
    .importance(Importance::High)
    .shown_as("Schemas", "Enable Schemas");
const CACHE_SIZE: Setting<i32> = Setting::new("schemas.cache.size", "1000", "Has no effect: there is no cache.");
const DECIMALS: Setting<String> =
    Setting::new("decimal.format", "BASE64", "Has no effect: mirrored records hold no decimals.")
        .one_of(&["BASE64", "NUMERIC"]);
const NULLS: Setting<bool> =
    Setting::new("replace.null.with.default", "true", "Has no effect: mirrored records have no defaults.");

pub(crate) const CLASS: Class<dyn Converter> = Class {
    name: "org.apache.kafka.connect.json.JsonConverter",
    definitions: &[SCHEMAS.definition, CACHE_SIZE.definition, DECIMALS.definition, NULLS.definition],
    build: |config| Ok(Box::new(Json { schemas: SCHEMAS.get(config)? })),
};

const MILLIS_PER_DAY: i64 = 86_400_000;
const NUMBER_TYPES: [&str; 6] = ["int8", "int16", "int32", "int64", "float", "double"];

const STYLE: Style = Style {
    comma: ",",
    colon: ":",
    text: |text| Value::from(text).to_string(),
    time: |unit, millis, _| if unit == TimeUnit::Date { millis / MILLIS_PER_DAY } else { millis }.to_string(),
};

struct Json {
    schemas: bool,
}

impl Json {
    fn wrap(&self, schema: &str, payload: String) -> Vec<u8> {
        if self.schemas { format!(r#"{{"schema":{schema},"payload":{payload}}}"#) } else { payload }.into_bytes()
    }
}

impl Converter for Json {
    fn changes_bytes(&self) -> bool {
        true
    }

    fn convert(&self, field: &mut Field<'_>, optional: bool) -> Result<(), String> {
        let payload = match field {
            Some(bytes) => format!("\"{}\"", BASE64_STANDARD.encode(bytes)),
            None if optional => "null".to_owned(),
            None => return Err("JsonConverter cannot write a null here; ByteArrayConverter can".to_owned()),
        };
        let schema =
            if optional { r#"{"type":"bytes","optional":true}"# } else { r#"{"type":"bytes","optional":false}"# };
        *field = Some(self.wrap(schema, payload).into());
        Ok(())
    }

    fn convert_literal(&self, literal: &Literal) -> Result<Vec<u8>, String> {
        Ok(self.wrap(&schema_of(literal), literal.print(&STYLE)))
    }
}

fn schema_of(literal: &Literal) -> String {
    match literal {
        Literal::Null => "null".to_owned(),
        Literal::Boolean(_) => plain("boolean"),
        Literal::Integer(value) if i8::try_from(*value).is_ok() => plain("int8"),
        Literal::Integer(value) if i16::try_from(*value).is_ok() => plain("int16"),
        Literal::Integer(value) if i32::try_from(*value).is_ok() => plain("int32"),
        Literal::Integer(_) => plain("int64"),
        Literal::Float(_) => plain("float"),
        Literal::Double(_) => plain("double"),
        Literal::Text(_) => plain("string"),
        Literal::Time { unit, .. } => {
            let kind = if *unit == TimeUnit::Timestamp { "int64" } else { "int32" };
            format!(
                r#"{{"type":"{kind}","optional":false,"name":"org.apache.kafka.connect.data.{unit:?}","version":1}}"#
            )
        }
        Literal::List(items) => format!(r#"{{"type":"array","items":{},"optional":false}}"#, common_schema(items)),
        Literal::Map(entries) => {
            let keys = if entries.is_empty() { "null".to_owned() } else { plain("string") };
            let values = common_schema(entries.iter().map(|(_, value)| value));
            format!(r#"{{"type":"map","keys":{keys},"values":{values},"optional":false}}"#)
        }
    }
}

fn plain(kind: &str) -> String {
    format!(r#"{{"type":"{kind}","optional":false}}"#)
}

/// The schema that all share, or the widest of several number types, or else none.
fn common_schema<'a>(items: impl IntoIterator<Item = &'a Literal>) -> String {
    let schemas: Vec<String> = items.into_iter().filter(|item| **item != Literal::Null).map(schema_of).collect();
    let width = |schema: &String| NUMBER_TYPES.iter().position(|kind| plain(kind) == *schema);
    let alike = schemas.iter().all(|schema| *schema == schemas[0]) || schemas.iter().all(|s| width(s).is_some());
    schemas.into_iter().max_by_key(width).filter(|_| alike).unwrap_or_else(|| "null".to_owned())
}
