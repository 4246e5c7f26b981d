//! Reads a client's settings, in which a blank value counts as unset, and says what is wrong with them.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Secret;
use super::definition::{Fault, Kind, Setting, Value, split_list};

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
    pub fn error<T: Value>(self, setting: &Setting<T>, reason: impl Into<String>) -> SettingsError {
        let value = self.0.get(setting.key()).filter(|_| setting.definition.kind != Kind::Password).cloned();
        SettingsError { key: setting.key().into(), value, reason: reason.into() }
    }

    /// The text without the blanks around it, unchecked. An empty one counts as unset.
    pub fn text<T: Value>(self, setting: &Setting<T>) -> Option<&'a str> {
        self.0.get(setting.key()).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    pub fn find<T: Value>(self, setting: &Setting<T>) -> Parsed<Option<T>> {
        setting.read(self.text(setting)).map_err(|error| match error.fault {
            Fault::Invalid { reason, .. } => self.error(setting, reason),
            Fault::Missing => self.error(setting, "must be set"),
        })
    }

    /// For a setting that has a default.
    pub fn get<T: Value>(self, setting: &Setting<T>) -> Parsed<T> {
        self.find(setting)?.ok_or_else(|| self.error(setting, "must be set"))
    }

    pub fn list(self, setting: &Setting<Vec<String>>) -> impl Iterator<Item = &'a str> + use<'a> {
        split_list(self.text(setting).unwrap_or_default()).filter(|entry| !entry.is_empty())
    }

    /// Of `meanings`, the one in the place of the setting's choice.
    pub fn choice<T: Copy>(self, setting: &Setting<String>, meanings: &[T]) -> Parsed<Option<T>> {
        let place = |text: String| setting.definition.choices.iter().position(|name| name.eq_ignore_ascii_case(&text));
        Ok(self.find(setting)?.and_then(place).map(|place| meanings[place]))
    }

    pub fn secret(self, setting: &Setting<String>) -> Parsed<Option<Secret>> {
        match self.text(setting) {
            Some(text) if text.contains('\0') => Err(self.error(setting, "must be free of NUL characters")),
            text => Ok(text.map(Secret::new)),
        }
    }

    /// -1, where the setting allows it, counts as unset.
    pub fn size(self, setting: &Setting<i32>) -> Parsed<Option<usize>> {
        Ok(self.find(setting)?.and_then(|size| size.try_into().ok()))
    }

    pub fn millis<T: Value + Into<i64>>(self, setting: &Setting<T>) -> Parsed<Duration> {
        Ok(Duration::from_millis(self.get(setting)?.into().unsigned_abs()).min(FOR_EVER))
    }
}
