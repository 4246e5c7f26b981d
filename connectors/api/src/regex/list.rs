//! MirrorMaker's filters: regexes between commas, of which one must match the whole name.

use std::sync::Arc;

use fancy_regex::Regex;

use super::globs::{GlobSet, Globs};
use super::translate::translate_list;
use super::{RegexError, compile_whole};
use crate::config::split_list;

/// Names, with or without `.` and `.*`, cost by their length, however many there are.
#[derive(Clone, Debug)]
pub struct PatternList {
    globs: Arc<GlobSet>,
    others: Option<Regex>,
}

impl PatternList {
    pub fn new(list: &str) -> Result<Self, RegexError> {
        let (globs, others) = parse(&joined(list))?;
        Ok(Self { globs: Arc::new(globs.into_set()), others })
    }

    /// An empty list matches nothing.
    pub fn matches(&self, name: &str) -> Result<bool, RegexError> {
        match &self.others {
            _ if self.globs.matches(name) => Ok(true),
            Some(regex) => regex.is_match(name).map_err(|_| RegexError::TooMuchWork),
            None => Ok(false),
        }
    }
}

/// A [`crate::config::Check`] for a setting that holds a [`PatternList`].
pub fn check_pattern_list(list: &str) -> Result<(), String> {
    parse(&joined(list)).map(drop).map_err(|error| match error {
        RegexError::Syntax(_) if parse(list).is_ok() => {
            format!("{error}; every comma ends an entry, even inside braces or brackets")
        }
        _ => error.to_string(),
    })
}

/// The entries become one alternation, as in Java, so an inline flag covers those after it.
fn joined(list: &str) -> String {
    split_list(list).collect::<Vec<_>>().join("|")
}

fn parse(alternation: &str) -> Result<(Globs, Option<Regex>), RegexError> {
    if alternation.is_empty() {
        return Ok(Default::default());
    }
    let (globs, others) = translate_list(alternation)?;
    Ok((globs, others.as_deref().map(compile_whole).transpose()?))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::JavaRegex;
    use super::*;

    #[test]
    fn a_list_is_one_alternation_of_whole_names() {
        let list = PatternList::new(" orders , (?i)pay.* ,logs ").unwrap();
        let matched = ["orders", "ORDERS", "orders2", "Payments", "LOGS"].map(|name| list.matches(name).unwrap());
        assert_eq!(matched, [true, false, false, true, true]);
        assert_eq!(PatternList::new(" ").unwrap().matches(""), Ok(false));
        assert!(check_pattern_list("a{1,3}").unwrap_err().contains("comma"));
    }

    #[test]
    fn a_hundred_thousand_names_keep_their_wildcards_however_they_are_written() {
        let name = |n| match n % 5 {
            0 => format!("team{n}.service-{n}.events,"),
            1 => format!(r"team{n}\.service-{n}\.events|"),
            2 => format!(r"^team{n}.service-{n}.events$,"),
            3 => format!(r"\Qteam{n}.\E.*,"),
            _ => format!(r".*-{n}.events,"),
        };
        let list = PatternList::new(&((0..100_000).map(name).collect::<String>() + r"audit-\d+")).unwrap();
        for n in 99_990..100_010 {
            assert_eq!(list.matches(&format!("team{n}.service-{n}.events")), Ok(n < 100_000), "{n}");
        }
        let others = ["team5_service-5-events", "team6_service-6-events", "team5.service-5.events2", "audit-12"];
        assert_eq!(others.map(|name| list.matches(name).unwrap()), [true, false, false, true]);
    }

    #[test]
    fn too_many_real_regexes_are_refused_by_the_limit() {
        let refusal = check_pattern_list(&r"audit-\d+,".repeat(100_000)).unwrap_err();
        assert!(refusal.contains("limit of 64 KiB"), "{refusal}");
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_list_means_what_the_regex_engine_makes_of_it(
            list in r"(a|b|é|\.|\.\*|\\\.|,|,|\||\^|\$|\\Q\.\\E|\(a,b\)|\[a,\]|\(\?i\)|\?){1,7}",
            names in prop::collection::vec("[abAé.|\n]{0,3}", 60),
        ) {
            let (ours, engines) = (PatternList::new(&list), JavaRegex::new(&joined(&list)));
            prop_assert_eq!(ours.as_ref().err(), engines.as_ref().err());
            if let (Ok(ours), Ok(engines)) = (ours, engines) {
                for name in names {
                    prop_assert_eq!(ours.matches(&name), engines.matches(&name), "{:?}", name);
                }
            }
        }
    }
}
