//! A properties file that remembers where each key stands.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tain_connector::Props;
use tain_connector::config::{ConfigError, Fault};

use super::environment::Variable;
use super::providers::has_reference;
use super::syntax::{self, Entry};
use super::{ConfigProviders, Resolved, SettingsError, concealed, holds_secret, json, text};

/// Has no `Debug`, since it holds secrets.
#[derive(Clone)]
pub struct PropertiesFile {
    path: PathBuf,
    entries: Vec<Entry>,
    props: Arc<Props>,
    lines: BTreeMap<String, usize>,
    /// By key, the names of the variables that outrank the file.
    variables: BTreeMap<String, String>,
    is_json: bool,
}

impl PropertiesFile {
    pub fn load(path: &Path) -> Result<Self, SettingsError> {
        Self::parse(path, &read_text(path)?)
    }

    /// Like [`Self::load`], but the file may also be a connector's JSON, as sent to the REST API.
    pub fn load_either(path: &Path) -> Result<Self, SettingsError> {
        let text = read_text(path)?;
        if text.trim_start().starts_with('{') || path.extension().is_some_and(|extension| extension == "json") {
            Ok(Self { is_json: true, ..Self::from_entries(path, json::connector_entries(path, &text)?) })
        } else {
            Self::parse(path, &text)
        }
    }

    pub fn parse(path: &Path, text: &str) -> Result<Self, SettingsError> {
        let entries = syntax::parse(text).map_err(|bad| SettingsError {
            path: path.to_owned(),
            line: Some(bad.line),
            key: bad.key,
            message: r"\u is not followed by a character's four hex digits; write a backslash as \\".to_owned(),
        })?;
        Ok(Self::from_entries(path, entries))
    }

    fn from_entries(path: &Path, entries: Vec<Entry>) -> Self {
        let props = entries.iter().map(|entry| (entry.key.clone(), entry.value.trim_ascii_end().to_owned())).collect();
        let lines = entries.iter().map(|entry| (entry.key.clone(), entry.line)).collect();
        Self {
            path: path.to_owned(),
            entries,
            props: Arc::new(props),
            lines,
            variables: BTreeMap::new(),
            is_json: false,
        }
    }

    /// A worker's settings: those of its file, if it has one, and over them the `CONNECT_*` variables.
    pub fn load_worker(path: Option<&Path>) -> Result<Self, SettingsError> {
        let no_file = || Ok(Self::from_entries(Path::new("the environment"), Vec::new()));
        let file = path.map_or_else(no_file, Self::load)?.with_environment();
        if path.is_none() && file.props.is_empty() {
            let message = "name a settings file, or set CONNECT_BOOTSTRAP_SERVERS and the other CONNECT_* variables";
            return Err(SettingsError { key: None, ..file.error("", message) });
        }
        Ok(file)
    }

    pub fn with_environment(mut self) -> Self {
        for Variable { name, key, value } in Variable::of_process() {
            self.entries.retain(|entry| entry.key != key);
            self.lines.remove(&key);
            Arc::make_mut(&mut self.props).insert(key.clone(), value);
            self.variables.insert(key, name);
        }
        self
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The names of the variables that were taken.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.variables.values().map(String::as_str)
    }

    pub fn is_json(&self) -> bool {
        self.is_json
    }

    /// The last value of each key, without the trailing blanks that no setting wants.
    pub fn props(&self) -> &Props {
        &self.props
    }

    pub(super) fn shared_props(&self) -> &Arc<Props> {
        &self.props
    }

    /// Like [`Self::props`] with the trailing blanks kept, for a file of passwords.
    pub fn verbatim(&self) -> Props {
        self.entries.iter().map(|entry| (entry.key.clone(), entry.value.clone())).collect()
    }

    pub(super) fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The line of the entry that counts for `key`.
    pub fn line_of(&self, key: &str) -> Option<usize> {
        self.lines.get(key).copied()
    }

    /// The settings once the config providers that the file declares have filled in their values.
    pub fn resolve(&self) -> Result<Resolved, SettingsError> {
        self.resolve_or_list_faults().map_err(|mut errors| errors.remove(0))
    }

    /// Like [`Self::resolve`], with every value that fails. The list of errors is never empty.
    pub fn resolve_or_list_faults(&self) -> Result<Resolved, Vec<SettingsError>> {
        let providers = ConfigProviders::from_config(&self.props).map_err(|error| vec![self.locate(error)])?;
        let (resolved, errors) = providers.resolve_what_can_be(&self.props);
        if errors.is_empty() { Ok(resolved) } else { Err(errors.into_iter().map(|error| self.locate(error)).collect()) }
    }

    /// Places an error about one of the file's own keys. A secret or resolved value is left out.
    pub fn locate(&self, error: ConfigError) -> SettingsError {
        let written = self.props.get(&error.key).map_or("", String::as_str);
        let error = match error.fault.clone() {
            Fault::Invalid { value: Some(value), .. }
                if holds_secret(&error.key, written) || (has_reference(written) && !written.contains(&value)) =>
            {
                concealed(error, &value)
            }
            _ => error,
        };
        let message = match error.fault {
            Fault::Missing => "must be set".to_owned(),
            Fault::Invalid { value: None, reason } => reason,
            Fault::Invalid { value: Some(value), reason } => {
                format!("invalid value \"{}\": {reason}", shortened(&value))
            }
        };
        self.error(&error.key, message)
    }

    pub fn error(&self, key: &str, message: impl Into<String>) -> SettingsError {
        let path = self.variables.get(key).map_or_else(|| self.path.clone(), |name| format!("${name}").into());
        SettingsError { path, line: self.line_of(key), key: Some(key.to_owned()), message: message.into() }
    }

    /// Names the line and not the key, which may be part of a secret.
    pub fn stray_line(&self, key: &str) -> SettingsError {
        SettingsError { key: None, ..self.error(key, "this line is not a setting; a comment starts with #") }
    }
}

pub(super) fn read_text(path: &Path) -> Result<String, SettingsError> {
    text::read(path).map_err(|error| SettingsError {
        path: path.to_owned(),
        line: None,
        key: None,
        message: format!("cannot read the file: {error}"),
    })
}

fn shortened(value: &str) -> String {
    const MAX_CHARS: usize = 120;
    value.char_indices().nth(MAX_CHARS).map_or_else(|| value.to_owned(), |(end, _)| format!("{}...", &value[..end]))
}
