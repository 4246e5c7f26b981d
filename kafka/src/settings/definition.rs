//! Settings declared once. A [`Setting`] is a typed constant that reads its value, and its
//! [`Definition`] drives validation and the reference in the docs.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;

/// Settings as users write them: text keys and text values.
pub type Props = BTreeMap<String, String>;

/// Kafka's names for the types of settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Boolean,
    String,
    Password,
    Short,
    Int,
    Long,
    Double,
    List,
    Class,
}

/// How prominently a form shows a setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Importance {
    High,
    Medium,
    Low,
}

/// What applies when a config lacks the key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fallback {
    /// The config is refused.
    Required,
    /// The setting has no value.
    Unset,
    /// A default, which is checked as any value is.
    Value(&'static str),
}

/// Judges a value's trimmed text, and gives the reason when it is bad.
pub type Check = fn(&str) -> Result<(), String>;

/// All that is known of one key. [`Setting`] builds it.
#[derive(Clone, Copy, Debug)]
pub struct Definition {
    pub key: &'static str,
    pub kind: Kind,
    pub fallback: Fallback,
    pub help: &'static str,
    pub importance: Importance,
    /// The heading that a form shows it under.
    pub group: Option<&'static str>,
    pub display_name: Option<&'static str>,
    /// The only values allowed, in any case. Empty allows all.
    pub choices: &'static [&'static str],
    /// For the whole-number kinds.
    pub minimum: Option<i64>,
    /// Runs once the kind, the minimum and the choices have passed the text.
    pub check: Option<Check>,
}

/// The settings of one plugin, in the order that forms show them.
pub type ConfigDef = Vec<Definition>;

/// A bad or missing setting. Worded as Java words it, since tools match on the first words.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConfigError {
    pub key: String,
    pub fault: Fault,
}

/// What is wrong with a key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// It is required, and not set.
    Missing,
    /// `value` is left out where it may be a secret, and `reason` never repeats it.
    Invalid { value: Option<String>, reason: String },
}

impl ConfigError {
    pub fn missing(key: impl Into<String>) -> Self {
        Self { key: key.into(), fault: Fault::Missing }
    }

    /// Give no `value` where it may be a secret.
    pub fn invalid(key: impl Into<String>, value: Option<&str>, reason: impl Into<String>) -> Self {
        Self { key: key.into(), fault: Fault::Invalid { value: value.map(str::to_owned), reason: reason.into() } }
    }

    /// The same error without the value, for one that a config provider resolved.
    pub fn hidden(mut self) -> Self {
        if let Fault::Invalid { value, .. } = &mut self.fault {
            *value = None;
        }
        self
    }

    /// The same error as seen from a config that holds the key under `prefix`.
    pub fn under(mut self, prefix: &str) -> Self {
        self.key.insert_str(0, prefix);
        self
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = &self.key;
        match &self.fault {
            Fault::Missing => write!(f, "Missing required configuration \"{key}\" which has no default value."),
            Fault::Invalid { value, reason } => {
                write!(f, "Invalid value {} for configuration {key}: {reason}", value.as_deref().unwrap_or("[hidden]"))
            }
        }
    }
}

impl std::error::Error for ConfigError {}

impl Definition {
    /// The trimmed text that applies in `config`, once it has passed every check.
    pub fn text<'a>(&self, config: &'a Props) -> Result<Option<&'a str>, ConfigError> {
        self.text_of(config.get(self.key).map(String::as_str))
    }

    fn text_of<'a>(&self, given: Option<&'a str>) -> Result<Option<&'a str>, ConfigError> {
        let text = match (given, self.fallback) {
            (Some(text), _) => text.trim(),
            (None, Fallback::Value(text)) => text,
            (None, Fallback::Unset) => return Ok(None),
            (None, Fallback::Required) => return Err(ConfigError::missing(self.key)),
        };
        self.judge(text).map_err(|reason| self.invalid(text, reason))?;
        Ok(Some(text))
    }

    fn judge(&self, text: &str) -> Result<(), String> {
        let number = match self.kind {
            Kind::Boolean => bool::parse(text).map(|_| None)?,
            Kind::Double => f64::parse(text).map(|_| None)?,
            Kind::Short => Some(i16::parse(text)?.into()),
            Kind::Int => Some(i32::parse(text)?.into()),
            Kind::Long => Some(i64::parse(text)?),
            Kind::String | Kind::Password | Kind::List | Kind::Class => None,
        };
        if let (Some(number), Some(minimum)) = (number, self.minimum)
            && number < minimum
        {
            return Err(format!("Value must be at least {minimum}"));
        }
        if !self.choices.is_empty() && !self.choices.iter().any(|choice| choice.eq_ignore_ascii_case(text)) {
            return Err(format!("String must be one of: {}", self.choices.join(", ")));
        }
        self.check.map_or(Ok(()), |check| check(text))
    }

    fn invalid(&self, text: &str, reason: String) -> ConfigError {
        ConfigError::invalid(self.key, (self.kind != Kind::Password).then_some(text), reason)
    }
}

/// A Rust type that a setting's text can be read as.
pub trait Value: Sized {
    const KIND: Kind;
    /// The error is the reason, and does not repeat the text.
    fn parse(text: &str) -> Result<Self, String>;
}

impl Value for bool {
    const KIND: Kind = Kind::Boolean;
    fn parse(text: &str) -> Result<Self, String> {
        text.to_ascii_lowercase().parse().map_err(|_| "Expected value to be either true or false".to_owned())
    }
}

impl Value for String {
    const KIND: Kind = Kind::String;
    fn parse(text: &str) -> Result<Self, String> {
        Ok(text.to_owned())
    }
}

impl Value for Vec<String> {
    const KIND: Kind = Kind::List;
    fn parse(text: &str) -> Result<Self, String> {
        Ok(split_list(text).map(str::to_owned).collect())
    }
}

macro_rules! number {
    ($($rust:ty => $kind:ident $name:literal),*) => {$(
        impl Value for $rust {
            const KIND: Kind = Kind::$kind;
            fn parse(text: &str) -> Result<Self, String> {
                text.parse().map_err(|_| concat!("Not a number of type ", $name).to_owned())
            }
        }
    )*};
}
number!(i16 => Short "SHORT", i32 => Int "INT", i64 => Long "LONG", f64 => Double "DOUBLE");

/// A [`Check`] for a setting that must have some text.
pub fn not_empty(text: &str) -> Result<(), String> {
    if text.is_empty() { Err("String must be non-empty".to_owned()) } else { Ok(()) }
}

/// The entries of a comma-separated list. A blank text has none.
pub fn split_list(text: &str) -> impl Iterator<Item = &str> {
    let text = text.trim();
    text.split(',').map(str::trim).filter(move |_| !text.is_empty())
}

/// The entries of `config` whose keys start with `prefix`, with the prefix removed.
pub fn with_prefix(config: &Props, prefix: &str) -> Props {
    config.iter().filter_map(|(key, value)| Some((key.strip_prefix(prefix)?.to_owned(), value.clone()))).collect()
}

/// A [`Definition`] that knows the Rust type of its value.
pub struct Setting<T> {
    pub definition: Definition,
    value: PhantomData<fn() -> T>,
}

impl<T: Value> Setting<T> {
    /// A setting with a default.
    pub const fn new(key: &'static str, default: &'static str, help: &'static str) -> Self {
        Self::with_fallback(key, Fallback::Value(default), help)
    }

    /// A setting that every config must have.
    pub const fn required(key: &'static str, help: &'static str) -> Self {
        Self::with_fallback(key, Fallback::Required, help).importance(Importance::High)
    }

    /// A setting with no default. Read it with [`Self::find`].
    pub const fn optional(key: &'static str, help: &'static str) -> Self {
        Self::with_fallback(key, Fallback::Unset, help)
    }

    const fn with_fallback(key: &'static str, fallback: Fallback, help: &'static str) -> Self {
        let definition = Definition {
            key,
            kind: T::KIND,
            fallback,
            help,
            importance: Importance::Low,
            group: None,
            display_name: None,
            choices: &[],
            minimum: None,
            check: None,
        };
        Self { definition, value: PhantomData }
    }

    /// For a text that is a password or a class name.
    pub const fn kind(mut self, kind: Kind) -> Self {
        self.definition.kind = kind;
        self
    }

    pub const fn importance(mut self, importance: Importance) -> Self {
        self.definition.importance = importance;
        self
    }

    /// Where a form shows the setting, and under which name.
    pub const fn shown_as(mut self, group: &'static str, display_name: &'static str) -> Self {
        self.definition.group = Some(group);
        self.definition.display_name = Some(display_name);
        self
    }

    /// Allows only these values, in any case.
    pub const fn one_of(mut self, choices: &'static [&'static str]) -> Self {
        self.definition.choices = choices;
        self
    }

    pub const fn at_least(mut self, minimum: i64) -> Self {
        self.definition.minimum = Some(minimum);
        self
    }

    pub const fn checked_by(mut self, check: Check) -> Self {
        self.definition.check = Some(check);
        self
    }

    pub const fn key(&self) -> &'static str {
        self.definition.key
    }

    /// The value in `config`, or the default.
    pub fn get(&self, config: &Props) -> Result<T, ConfigError> {
        self.find(config)?.ok_or_else(|| ConfigError::missing(self.key()))
    }

    /// Like [`Self::get`], for a setting that may have no value.
    pub fn find(&self, config: &Props) -> Result<Option<T>, ConfigError> {
        self.read(config.get(self.key()).map(String::as_str))
    }

    /// The value that applies where a config has the text `given` for it.
    pub(super) fn read(&self, given: Option<&str>) -> Result<Option<T>, ConfigError> {
        let parse = |text| T::parse(text).map_err(|reason| self.definition.invalid(text, reason));
        self.definition.text_of(given)?.map(parse).transpose()
    }

    /// Whether `config` has the key itself, whatever the default.
    pub fn is_set(&self, config: &Props) -> bool {
        config.contains_key(self.key())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const COUNT: Setting<i32> = Setting::new("count", "2", "How many.").at_least(1);
    const SECRET: Setting<String> = Setting::required("secret", "").kind(Kind::Password).one_of(&["right"]);

    fn config(key: &str, value: &str) -> Props {
        Props::from([(key.to_owned(), value.to_owned())])
    }

    #[test]
    fn a_value_is_trimmed_checked_and_defaulted() {
        assert_eq!(COUNT.get(&Props::new()), Ok(2));
        assert_eq!(COUNT.get(&config("count", " 7 ")), Ok(7));
        assert_eq!(
            COUNT.get(&config("count", "0")).unwrap_err().to_string(),
            "Invalid value 0 for configuration count: Value must be at least 1"
        );
    }

    #[test]
    fn an_error_never_shows_a_password() {
        let message = SECRET.get(&config("secret", "hunter2")).unwrap_err().to_string();
        assert!(message.contains("[hidden]") && !message.contains("hunter2"), "{message}");
    }
}
