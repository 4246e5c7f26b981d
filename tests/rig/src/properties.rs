//! The settings of a broker or a worker, as a .properties file.

use std::fmt::{self, Display};

/// Keys in the order they were first set. Values are written as they are, so a backslash must come doubled.
#[derive(Clone, Debug, Default)]
pub struct Properties(Vec<(String, String)>);

impl Properties {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn with(mut self, key: impl Display, value: impl Display) -> Self {
        let (key, value) = (key.to_string(), value.to_string());
        match self.0.iter_mut().find(|(known, _)| *known == key) {
            Some((_, old)) => *old = value,
            None => self.0.push((key, value)),
        }
        self
    }

    pub fn with_all<K: Display, V: Display>(self, pairs: impl IntoIterator<Item = (K, V)>) -> Self {
        pairs.into_iter().fold(self, |all, (key, value)| all.with(key, value))
    }

    /// Sets `key` unless it has a value already.
    pub fn with_default(self, key: &str, value: impl Display) -> Self {
        if self.get(key).is_some() { self } else { self.with(key, value) }
    }

    pub fn without(mut self, key: &str) -> Self {
        self.0.retain(|(known, _)| known != key);
        self
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find(|(known, _)| *known == key).map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }
}

impl Display for Properties {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.iter().try_for_each(|(key, value)| writeln!(out, "{key}={value}"))
    }
}
