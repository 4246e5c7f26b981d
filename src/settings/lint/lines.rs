//! Lines that Java reads otherwise than their author probably meant.

use std::collections::{BTreeMap, BTreeSet};

use tain_connector::config::split_list;

use crate::settings::providers::references;
use crate::settings::syntax::Entry;
use crate::settings::{ConfigProviders, PropertiesFile, SettingsError};

/// Each gives its message for an entry that it doubts.
const VALUE_RULES: [fn(&Entry) -> Option<&'static str>; 5] =
    [inline_comment, quotes, lookalike_character, lost_backslash, list_of_names];

pub(super) struct Doubts<'a> {
    pub warnings: Vec<SettingsError>,
    /// Keys whose whole line is wrong, which need no second warning.
    pub not_settings: BTreeSet<&'a str>,
}

pub(super) fn doubts(file: &PropertiesFile) -> Doubts<'_> {
    let providers = ConfigProviders::from_config(file.props()).unwrap_or_default();
    let mut doubts = Doubts { warnings: Vec::new(), not_settings: BTreeSet::new() };
    let mut earlier = BTreeMap::new();
    for entry in file.entries() {
        let mut warn = |line, message: &str| {
            doubts.warnings.push(SettingsError { line: Some(line), ..file.error(&entry.key, message) });
        };
        if let Some(message) = broken_key(entry) {
            warn(entry.line, message);
            doubts.not_settings.insert(&entry.key);
            continue;
        }
        if let Some(line) =
            earlier.insert(&entry.key, entry.line).filter(|_| !entry.value.is_empty() || entry.key.contains('.'))
        {
            warn(entry.line, &format!("is given twice; this value replaces the one on line {line}"));
        }
        if let Some(line) = entry.blank_after_backslash {
            warn(line, "a blank follows the backslash, and Java would not continue this line; remove the blank");
        }
        for message in VALUE_RULES.iter().filter_map(|rule| rule(entry)).chain(variable(entry, &providers)) {
            warn(entry.line, message);
        }
    }
    doubts
}

fn broken_key(Entry { key, value, .. }: &Entry) -> Option<&'static str> {
    if key.starts_with('"') && key.ends_with('"') && !value.is_empty() {
        Some("looks like a pasted JSON line, whose quotes become part of the key; write key=value")
    } else if key.contains(is_invisible) && (key.contains('.') || !value.is_empty()) {
        Some("the key holds a non-breaking space or another invisible character, and so is ignored")
    } else if value.starts_with("->") || key.ends_with("->") {
        Some("a blank ends a key, so this line is ignored; write A->B with no blanks around the arrow")
    } else {
        None
    }
}

fn is_invisible(character: char) -> bool {
    matches!(character, '\u{200B}'..='\u{200F}' | '\u{2060}' | '\u{FEFF}' | '\u{AD}')
        || (character.is_whitespace() && !character.is_ascii())
}

fn inline_comment(entry: &Entry) -> Option<&'static str> {
    let mut unquoted = entry.written.split('"').step_by(2);
    let found = unquoted.any(|text| [" #", "\t#", ";#", " // "].iter().any(|start| text.contains(start)));
    (found || entry.written.starts_with("# "))
        .then_some("an inline comment becomes part of the value; move it to a line of its own")
}

fn quotes(entry: &Entry) -> Option<&'static str> {
    let value = entry.value.trim().trim_end_matches(',');
    let between = |start, end| value.strip_prefix(start).is_some_and(|rest: &str| rest.ends_with(end));
    (between("\"", '"') || between("'", '\'') || between("[\"", ']') || between("['", ']'))
        .then_some("the quotes become part of the value; remove them")
}

fn lookalike_character(entry: &Entry) -> Option<&'static str> {
    if entry.value.contains(is_invisible) {
        return Some("the value holds a non-breaking space or another invisible character");
    }
    let found = entry.value.contains(['“', '”', '‘', '’', '，', '–', '—']);
    found.then_some("the value holds a typographic quote, comma or dash where a plain one may be meant")
}

/// `\.` loses its backslash too, and still matches a dot.
fn lost_backslash(entry: &Entry) -> Option<&'static str> {
    let loses_meaning = |after: &str| after.starts_with(|c: char| c.is_ascii_alphanumeric() && !"unr".contains(c));
    let found = entry.written.replace(r"\\", "").split('\\').skip(1).any(loses_meaning);
    found.then_some(r"the file's syntax consumes a single backslash, so \d is read as d; write \\ to keep one")
}

fn list_of_names(entry: &Entry) -> Option<&'static str> {
    let key = entry.key.trim_end_matches(".exclude").trim_end_matches(".blacklist");
    let list = key.rsplit('.').next().filter(|list| ["topics", "groups"].contains(list))?;
    if key == entry.key && entry.value.trim().is_empty() {
        return Some("an empty list matches nothing; any name is .*");
    }
    if inline_comment(entry).is_some() {
        return None;
    }
    split_list(&entry.value).find_map(|pattern| {
        let ends_like_a_glob = pattern.strip_suffix('*').is_some_and(|stem| {
            stem.ends_with(|c: char| c.is_alphanumeric() || c == '-' || c == '_') && !stem.contains('\\')
        });
        if list == "topics" && pattern.contains(|c: char| c == ' ' || c == ';' || !c.is_ascii()) {
            Some("a topic's name holds only ASCII letters, digits and ._-; put commas between the entries")
        } else {
            ends_like_a_glob.then_some("entries are regexes, in which * repeats one character; any text is .*")
        }
    })
}

fn variable(entry: &Entry, providers: &ConfigProviders) -> Option<&'static str> {
    const SHELL: &str = "a shell variable is not expanded; declare EnvVarConfigProvider as env, and write ${env:NAME}";
    // Routers and rules have a `${...}` of their own.
    if [".replacement", ".topic.format", "tain.topic.names"].iter().any(|ending| entry.key.ends_with(ending)) {
        return None;
    }
    let is_shell_name = |name: &str| name.len() > 2 && name.chars().all(|c| c.is_ascii_uppercase() || c == '_');
    if entry.value.split(['"', ':', ',', ' ']).any(|word| word.strip_prefix('$').is_some_and(is_shell_name)) {
        return Some(SHELL);
    }
    references(&entry.value).find_map(|(_, reference)| match reference.split_once(':') {
        None => Some(SHELL),
        Some((alias, _)) if !providers.declares(alias) => {
            Some("the file's config.providers lacks the provider that a ${...} here names")
        }
        Some(_) => providers
            .passes_over(reference)
            .then_some("the provider has no value for a ${...} here, which is left as it is"),
    })
}
