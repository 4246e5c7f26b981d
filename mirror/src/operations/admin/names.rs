//! Turns the names and patterns on a command line into topics or groups.

use std::collections::{BTreeMap, BTreeSet};

use tain_connector::regex::JavaRegex;

use super::CommandError;
use crate::flow::up_to;

const KNOWN_SHOWN: usize = 40;

/// Each of `wanted` is a known name, or else a pattern that matches some. So `a.b` never takes `a-b` too.
pub(crate) fn pick<T>(noun: &str, wanted: &[String], known: &BTreeSet<T>) -> Result<BTreeSet<T>, CommandError>
where
    T: AsRef<str> + Clone + Ord,
{
    let by_name: BTreeMap<_, _> = known.iter().map(|name| (name.as_ref(), name)).collect();
    let mut picked = BTreeSet::new();
    for item in wanted.iter().map(|item| item.trim()) {
        let found = match by_name.get(item) {
            Some(&name) => vec![name.clone()],
            None => matching(item, known).map_err(|error| {
                CommandError::BadRequest(format!("\"{item}\" is neither a {noun} nor a pattern: {error}"))
            })?,
        };
        if found.is_empty() {
            return Err(unknown(noun, item, known));
        }
        picked.extend(found);
    }
    Ok(picked)
}

fn matching<T: AsRef<str> + Clone>(pattern: &str, known: &BTreeSet<T>) -> Result<Vec<T>, impl std::error::Error> {
    let pattern = JavaRegex::new(pattern)?;
    let test = |name: &T| pattern.matches(name.as_ref()).map(|matches| matches.then(|| name.clone())).transpose();
    known.iter().filter_map(test).collect::<Result<_, tain_connector::regex::RegexError>>()
}

pub(crate) fn unknown<T: AsRef<str>>(noun: &str, name: &str, known: &BTreeSet<T>) -> CommandError {
    let known = if known.is_empty() { "none".to_owned() } else { up_to(KNOWN_SHOWN, known.iter().map(T::as_ref)) };
    CommandError::Unknown(format!("unknown {noun} \"{name}\"; this flow has {known}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn picked(wanted: &[&str]) -> Result<Vec<&'static str>, String> {
        let wanted: Vec<_> = wanted.iter().map(|&item| item.to_owned()).collect();
        let known = BTreeSet::from(["a.b", "a-b", "c(1"]);
        pick("group", &wanted, &known).map(Vec::from_iter).map_err(|error| error.to_string())
    }

    #[test]
    fn a_name_takes_only_itself_and_a_pattern_all_that_it_matches() {
        assert_eq!(picked(&["a.b", " c(1"]), Ok(vec!["a.b", "c(1"]));
        assert_eq!(picked(&["a.*"]), Ok(vec!["a-b", "a.b"]));
    }

    #[test]
    fn one_item_that_matches_nothing_fails_the_whole_list() {
        assert_eq!(picked(&["a.b", "a"]), Err("unknown group \"a\"; this flow has a-b, a.b, c(1".to_owned()));
        assert!(picked(&["c("]).unwrap_err().contains("neither a group nor a pattern"));
    }
}
