//! Guesses the key that a misspelt one stands for.

use std::collections::BTreeSet;

const MAX_KEY_LENGTH: usize = 200;
const MAX_GUESSES: usize = 10;

/// Words from older MirrorMakers and other tools.
const SYNONYMS: [(&str, &str); 6] = [
    ("topics.whitelist", "topics"),
    ("topics.include", "topics"),
    ("topics.regex", "topics"),
    ("whitelist", "topics"),
    ("groups.whitelist", "groups"),
    ("groups.include", "groups"),
];

/// `key` with one of its endings replaced by a similar one of `names`, the likeliest first.
pub(super) fn respellings(key: &str, names: &BTreeSet<&'static str>) -> Vec<String> {
    let starts = [0].into_iter().chain(key.match_indices('.').map(|(dot, _)| dot + 1));
    let mut guesses = Vec::new();
    for (prefix, ending) in starts.filter(|_| key.len() <= MAX_KEY_LENGTH).map(|start| key.split_at(start)) {
        let written = plain(ending);
        let alike = names.iter().filter(|name| **name != ending);
        guesses.extend(alike.filter_map(|name| Some((distance(&written, name)?, format!("{prefix}{name}")))));
    }
    guesses.sort();
    guesses.into_iter().take(MAX_GUESSES).map(|(_, guess)| guess).collect()
}

fn plain(key: &str) -> String {
    key.to_lowercase().replace(['_', '-'], ".")
}

/// `None` for names that are too far apart to suggest.
fn distance(written: &str, name: &str) -> Option<usize> {
    let known = plain(name);
    if words(written) == words(&known) || SYNONYMS.contains(&(written, name)) {
        return Some(0);
    }
    match known.strip_prefix(written) {
        Some(".enabled" | ".servers" | ".class" | ".seconds" | ".ms") => return Some(1),
        Some(rest) if rest.starts_with('.') && written.contains('.') => return Some(3),
        _ => {}
    }
    if written.strip_suffix(".ms").is_some_and(|stem| known.strip_suffix(".seconds") == Some(stem)) {
        return Some(2);
    }
    let allowed = (written.len() / 6).clamp(1, 3);
    let near = written.len().abs_diff(known.len()) <= allowed;
    near.then(|| strsim::osa_distance(written, &known)).filter(|edits| *edits <= allowed)
}

fn words(key: &str) -> BTreeSet<&str> {
    key.split('.').collect()
}
