//! Reads typed values from Java's keys, and says what is wrong with them.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::Secret;

/// Keys whose values are never repeated in a message.
const SECRET_ENDINGS: [&str; 5] = ["password", "passphrase", "secret", "jaas.config", "keystore.key"];
/// Java spells "for ever" as the largest long, which no timer takes.
pub(super) const FOR_EVER: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{key}{}: {reason}", value.as_ref().map(|value| format!("={value}")).unwrap_or_default())]
pub struct SettingsError {
    pub key: String,
    /// `None` for a secret, and for a key that is missing.
    pub value: Option<String>,
    pub reason: String,
}

pub(crate) type Parsed<T> = Result<T, SettingsError>;

#[derive(Clone, Copy)]
pub(crate) struct Values<'a>(pub &'a BTreeMap<String, String>);

impl<'a> Values<'a> {
    pub fn error(self, key: &str, reason: impl Into<String>) -> SettingsError {
        let is_secret = SECRET_ENDINGS.iter().any(|ending| key.ends_with(ending));
        SettingsError { key: key.into(), value: self.0.get(key).filter(|_| !is_secret).cloned(), reason: reason.into() }
    }

    /// The value without the blanks around it. An empty one counts as unset.
    pub fn text(self, key: &str) -> Option<&'a str> {
        self.0.get(key).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    pub fn list(self, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        self.text(key).unwrap_or_default().split(',').map(str::trim).filter(|entry| !entry.is_empty())
    }

    /// `expected` completes "must be ...".
    pub fn parsed<T>(self, key: &str, expected: &str, parse: impl FnOnce(&'a str) -> Option<T>) -> Parsed<Option<T>> {
        self.text(key).map(|text| parse(text).ok_or_else(|| self.error(key, format!("must be {expected}")))).transpose()
    }

    pub fn choice<T: Copy>(self, key: &str, choices: &[(&str, T)]) -> Parsed<Option<T>> {
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        self.parsed(key, &format!("one of {}", names.join(", ")), |text| {
            choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)).map(|(_, choice)| *choice)
        })
    }

    pub fn secret(self, key: &str) -> Parsed<Option<Secret>> {
        self.parsed(key, "free of NUL characters", |text| (!text.contains('\0')).then(|| Secret::new(text)))
    }

    /// Refuses any class but those of Kafka's whose work we do, given by their simple names.
    pub fn built_in_class(self, key: &str, built_in: &[&str]) -> Parsed<()> {
        let Some(class) = self.text(key) else { return Ok(()) };
        match class.rsplit('.').next().unwrap_or(class) {
            name if built_in.contains(&name) => Ok(()),
            name if name.starts_with("IAM") => Err(self.error(key, "MSK IAM is not supported")),
            _ => Err(self.error(key, format!("Java classes cannot be loaded; built in: {}", built_in.join(", ")))),
        }
    }

    pub fn flag(self, key: &str) -> Parsed<Option<bool>> {
        self.choice(key, &[("true", true), ("false", false)])
    }

    pub fn number(self, key: &str, range: RangeInclusive<i64>) -> Parsed<Option<i64>> {
        let expected = match *range.end() {
            i64::MAX => format!("a whole number, {} or more", range.start()),
            end => format!("a whole number from {} to {end}", range.start()),
        };
        self.parsed(key, &expected, |text| text.parse().ok().filter(|number| range.contains(number)))
    }

    /// A count or a size that fits Java's int. -1, where `least` allows it, counts as unset.
    pub fn size(self, key: &str, least: i64) -> Parsed<Option<usize>> {
        Ok(self.number(key, least..=i32::MAX.into())?.and_then(|size| size.try_into().ok()))
    }

    pub fn millis(self, key: &str, default: u64) -> Parsed<Duration> {
        let millis = self.number(key, 0..=i64::MAX)?.map_or(default, i64::unsigned_abs);
        Ok(Duration::from_millis(millis).min(FOR_EVER))
    }
}
