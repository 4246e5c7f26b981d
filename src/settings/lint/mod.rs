//! What is doubtful in a file that may still run: ambiguous lines, and keys that do nothing.
//!
//! No message repeats a value.

mod flows;
mod lines;
mod placement;
mod spelling;
#[cfg(test)]
mod tests;
mod vocabulary;

use std::collections::BTreeSet;

use super::{MirrorFile, PropertiesFile, SettingsError, looks_like_a_setting};
use placement::{ConnectorKeys, KeySpace, MirrorKeys, WorkerKeys};
use vocabulary::Use;
pub use vocabulary::Vocabulary;

/// Looking for a likely key is slow, and a file with more unknown keys is not a settings file.
const MAX_SUGGESTIONS: usize = 200;

/// The warnings for an mm2.properties file.
pub fn mirror_file(mirror: &MirrorFile, vocabulary: &Vocabulary) -> Vec<SettingsError> {
    // Without its clusters, nearly every key of the file would seem to be misplaced.
    if mirror.clusters().len() < 2 {
        return lines::doubts(mirror.file()).warnings;
    }
    let mut warnings = lint(mirror.file(), vocabulary, &MirrorKeys::new(mirror, vocabulary));
    warnings.extend(flows::warnings(mirror));
    warnings
}

pub fn worker_file(file: &PropertiesFile, vocabulary: &Vocabulary) -> Vec<SettingsError> {
    lint(file, vocabulary, &WorkerKeys(vocabulary))
}

pub fn connector_file(file: &PropertiesFile, vocabulary: &Vocabulary) -> Vec<SettingsError> {
    let mut warnings = lint(file, vocabulary, &ConnectorKeys(vocabulary));
    warnings.extend(flows::unlisted_aliases(file.props()).map(|(key, message)| file.error(key, message)));
    warnings
}

fn lint(file: &PropertiesFile, vocabulary: &Vocabulary, space: &dyn KeySpace) -> Vec<SettingsError> {
    let lines::Doubts { mut warnings, not_settings } = lines::doubts(file);
    let names = vocabulary.names();
    let mut suggestions = 0..MAX_SUGGESTIONS;
    for (key, value) in file.props().iter().filter(|(key, _)| !not_settings.contains(key.as_str())) {
        let fault = match space.use_of(key) {
            Use::Used => continue,
            Use::Ignored(reason) => {
                warnings.push(file.error(key, format!("is accepted and ignored: {reason}")));
                continue;
            }
            Use::Unknown if !looks_like_a_setting(key, value) => {
                warnings.push(file.stray_line(key));
                continue;
            }
            Use::Unknown => "is an unknown key, and is ignored".to_owned(),
            Use::Misplaced(reason) => reason,
        };
        let likely = suggestions.next().and_then(|_| likely_key(key, &names, space));
        let message = match likely {
            Some(likely) if space.use_of(&likely) == Use::Used => format!("{fault}; did you mean {likely}?"),
            Some(likely) => format!("{fault}; Java reads {likely}, which Tain accepts and ignores"),
            None => fault,
        };
        warnings.push(file.error(key, message));
    }
    warnings.sort_by_key(|warning| warning.line);
    warnings
}

/// The same name in a place where it works, or else a similar name.
fn likely_key(key: &str, names: &BTreeSet<&'static str>, space: &dyn KeySpace) -> Option<String> {
    let respelled = spelling::respellings(key, names);
    let moved = respelled.iter().flat_map(|respelled| space.other_places(respelled));
    let candidates = space.other_places(key).into_iter().chain(respelled.iter().cloned()).chain(moved);
    candidates.filter(|candidate| candidate != key).find(|candidate| space.use_of(candidate).is_in_place())
}
