//! The value of an inserted header. Connect guesses a type for its text, and converters print it
//! from that type, so `007` arrives as `7`.

use std::fmt::{Display, LowerExp};

use jiff::Timestamp;
use serde_json::Value;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Literal {
    Null,
    Boolean(bool),
    Integer(i64),
    Float(f32),
    Double(f64),
    Text(String),
    Time { unit: TimeUnit, epoch_millis: i64, text: String },
    List(Vec<Literal>),
    Map(Vec<(String, Literal)>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TimeUnit {
    Date,
    Time,
    Timestamp,
}

impl Literal {
    pub fn parse(text: &str) -> Self {
        let typed = match text {
            "null" => Some(Self::Null),
            "true" | "false" => Some(Self::Boolean(text == "true")),
            _ if text.starts_with(['[', '{']) => serde_json::from_str(text).ok().map(Self::from_json),
            // Java looks no further than the first delimiter, so `10:30` is ten.
            _ => time(text).or_else(|| number(text.split(['"', ',', ':', '[', ']', '{', '}']).next()?.trim())),
        };
        typed.unwrap_or_else(|| Self::Text(text.to_owned()))
    }

    fn from_json(json: Value) -> Self {
        match json {
            Value::String(text) => time(&text).unwrap_or(Self::Text(text)),
            Value::Array(items) => Self::List(items.into_iter().map(Self::from_json).collect()),
            Value::Object(entries) => Self::Map(entries.into_iter().map(|(k, v)| (k, Self::from_json(v))).collect()),
            scalar => Self::parse(&scalar.to_string()),
        }
    }

    /// Prints scalars as Java does, and leaves the rest to `style`.
    pub fn print(&self, style: &Style) -> String {
        let join = |parts: Vec<String>| parts.join(style.comma);
        match self {
            Self::Null => "null".to_owned(),
            Self::Boolean(value) => value.to_string(),
            Self::Integer(value) => value.to_string(),
            Self::Float(value) => java_float(*value),
            Self::Double(value) => java_float(*value),
            Self::Text(text) => (style.text)(text),
            Self::Time { unit, epoch_millis, text } => (style.time)(*unit, *epoch_millis, text),
            Self::List(items) => format!("[{}]", join(items.iter().map(|item| item.print(style)).collect())),
            Self::Map(entries) => {
                let entry = |(key, value): &(String, Self)| (style.text)(key) + style.colon + &value.print(style);
                format!("{{{}}}", join(entries.iter().map(entry).collect()))
            }
        }
    }
}

/// How one converter writes what is not a number or a boolean.
pub(crate) struct Style {
    pub comma: &'static str,
    pub colon: &'static str,
    pub text: fn(&str) -> String,
    pub time: fn(TimeUnit, i64, &str) -> String,
}

fn time(text: &str) -> Option<Literal> {
    let shape = text.replace(|c: char| c.is_ascii_digit(), "0");
    let (unit, full) = match shape.as_str() {
        "0000-00-00" => (TimeUnit::Date, format!("{text}T00:00:00Z")),
        "00:00:00.000Z" => (TimeUnit::Time, format!("1970-01-01T{text}")),
        "0000-00-00T00:00:00.000Z" => (TimeUnit::Timestamp, text.to_owned()),
        _ => return None,
    };
    Some(Literal::Time { unit, epoch_millis: full.parse::<Timestamp>().ok()?.as_millisecond(), text: text.to_owned() })
}

/// A whole number is an integer however it is written, and any other the narrowest float that
/// does not overflow.
fn number(token: &str) -> Option<Literal> {
    if !token.starts_with(|c: char| c.is_ascii_digit() || c == '+' || c == '-') {
        return None;
    }
    let double = token.parse::<f64>().ok().filter(|double| double.is_finite())?;
    if let Some(integer) = whole_number(token) {
        return Some(Literal::Integer(integer));
    }
    let float = token.parse::<f32>().ok().filter(|float| float.is_finite());
    token.contains(['.', 'e', 'E']).then(|| float.map_or(Literal::Double(double), Literal::Float))
}

fn whole_number(token: &str) -> Option<i64> {
    let (mantissa, exponent) = token.split_once(['e', 'E']).unwrap_or((token, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
    let shift = exponent.parse::<i32>().ok()?.checked_sub(fraction.len().try_into().ok()?)?;
    let scale = 10_i128.checked_pow(shift.unsigned_abs())?;
    let value = if shift < 0 { (digits % scale == 0).then(|| digits / scale) } else { digits.checked_mul(scale) };
    value?.try_into().ok()
}

/// Plain from a thousandth up to ten million and scientific otherwise, always with a point.
fn java_float<F: Copy + Display + LowerExp + Into<f64>>(value: F) -> String {
    let size = value.into().abs();
    let text = if size == 0.0 || (1e-3..1e7).contains(&size) { value.to_string() } else { format!("{value:e}") };
    let (digits, exponent) = text.split_at(text.find('e').unwrap_or(text.len()));
    format!("{digits}{}{}", if digits.contains('.') { "" } else { ".0" }, exponent.to_uppercase())
}
