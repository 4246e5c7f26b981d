//! Regular expressions in Java's syntax, as users' filters and routers are written.

mod globs;
mod list;
mod translate;

use fancy_regex::{Captures, CompileError, Error, Regex, RegexBuilder};

pub use list::{PatternList, check_pattern_list};
use translate::translate;

/// Far above what any honest filter needs on a name, and a fraction of a second's work.
const BACKTRACK_LIMIT: usize = 1_000_000;
/// Compiling takes hundreds of bytes for each character.
const MAX_REGEX_BYTES: usize = 64 << 10;

/// None of these repeats the pattern, which a config provider may have resolved.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RegexError {
    #[error("Invalid regex: {0}")]
    Syntax(String),
    #[error("Invalid replacement: {0}")]
    Replacement(&'static str),
    #[error("the regex gave up after {BACKTRACK_LIMIT} steps of backtracking; write it without nested repeats")]
    TooMuchWork,
    #[error(
        "the regex is over the limit of {} KiB; in a list, entries that are names with only . and .* do not count",
        MAX_REGEX_BYTES >> 10
    )]
    TooLong,
}

/// A pattern with the meaning that `java.util.regex` gives it. Matching does a bounded amount of work.
#[derive(Clone, Debug)]
pub struct JavaRegex {
    whole: Regex,
    anywhere: Regex,
    /// Each named group with its number.
    names: Vec<(String, usize)>,
}

impl JavaRegex {
    pub fn new(pattern: &str) -> Result<Self, RegexError> {
        let translation = translate(pattern)?;
        let (whole, anywhere) = (compile_whole(&translation.pattern)?, compile(&translation.pattern)?);
        Ok(Self { whole, anywhere, names: translation.names })
    }

    /// Whether the whole of `text` matches.
    pub fn matches(&self, text: &str) -> Result<bool, RegexError> {
        self.whole.is_match(text).map_err(|_| RegexError::TooMuchWork)
    }

    /// Java's `replaceFirst`: `$1` and `${name}` stand for groups, and a backslash quotes.
    pub fn replace_first(&self, text: &str, replacement: &str) -> Result<String, RegexError> {
        let captures = self.anywhere.captures(text).map_err(|_| RegexError::TooMuchWork)?;
        let Some((found, captures)) = captures.and_then(|captures| Some((captures.get(0)?, captures))) else {
            return Ok(text.to_owned());
        };
        let middle = self.expand(replacement, Some(&captures))?;
        Ok([&text[..found.start()], &middle, &text[found.end()..]].concat())
    }

    /// `replacement` with its groups filled in, if the whole of `text` matches.
    pub fn replace_whole(&self, text: &str, replacement: &str) -> Result<Option<String>, RegexError> {
        let captures = self.whole.captures(text).map_err(|_| RegexError::TooMuchWork)?;
        captures.map(|captures| self.expand(replacement, Some(&captures))).transpose()
    }

    /// `replacement` without its groups.
    pub fn literal_part(&self, replacement: &str) -> Result<String, RegexError> {
        self.expand(replacement, None)
    }

    /// Finds the faults of a replacement without waiting for a text that matches.
    pub fn check_replacement(&self, replacement: &str) -> Result<(), RegexError> {
        self.literal_part(replacement).map(drop)
    }

    fn expand(&self, replacement: &str, captures: Option<&Captures<'_, str>>) -> Result<String, RegexError> {
        let mut expanded = String::new();
        let mut rest = replacement.chars();
        while let Some(next) = rest.next() {
            match next {
                '\\' => expanded.push(rest.next().ok_or(RegexError::Replacement("it ends in a backslash"))?),
                '$' => {
                    let (group, after) = self.group_reference(rest.as_str())?;
                    expanded.extend(captures.and_then(|captures| captures.get(group)).map(|found| found.as_str()));
                    rest = after.chars();
                }
                literal => expanded.push(literal),
            }
        }
        Ok(expanded)
    }

    /// The group that `text` names just after a `$`, and what follows the name.
    fn group_reference<'a>(&self, text: &'a str) -> Result<(usize, &'a str), RegexError> {
        let groups = self.anywhere.captures_len() - 1;
        let reference = match text.strip_prefix('{').and_then(|text| text.split_once('}')) {
            Some((name, after)) => self.names.iter().find(|(known, _)| known == name).map(|named| (named.1, after)),
            None => Some(group_number(text, groups).ok_or(RegexError::Replacement("a $ needs a group after it"))?),
        };
        reference.filter(|(group, _)| *group <= groups).ok_or(RegexError::Replacement("the regex has no such group"))
    }
}

/// One digit, and as many more as still name one of `groups` groups; then the rest of `text`.
fn group_number(text: &str, groups: usize) -> Option<(usize, &str)> {
    let mut digits = text.chars().map_while(|digit| digit.to_digit(10)).map(|digit| digit as usize);
    let (mut number, mut length) = (digits.next()?, 1);
    for digit in digits {
        if number * 10 + digit > groups {
            break;
        }
        (number, length) = (number * 10 + digit, length + 1);
    }
    Some((number, &text[length..]))
}

/// A [`crate::config::Check`] for a setting that holds one regex.
pub fn check_regex(pattern: &str) -> Result<(), String> {
    JavaRegex::new(pattern).map(drop).map_err(|error| error.to_string())
}

fn compile_whole(translated: &str) -> Result<Regex, RegexError> {
    compile(&format!(r"\A(?:{translated})\z"))
}

fn compile(translated: &str) -> Result<Regex, RegexError> {
    RegexBuilder::new(translated).backtrack_limit(BACKTRACK_LIMIT).build().map_err(|error| {
        let reason = match &error {
            Error::CompileError(error) => match **error {
                CompileError::InvalidBackref(_) => "a back-reference names no group",
                CompileError::LookBehindNotConst => "a look-behind has no fixed length",
                CompileError::InnerError(ref inner) if inner.size_limit().is_some() => {
                    "it compiles to more than the limit of 10 MiB"
                }
                _ => "it names an unknown character property",
            },
            _ => "it is nested too deeply, or uses a construct that Tain does not support",
        };
        RegexError::Syntax(reason.to_owned())
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn java_syntax_keeps_its_meaning() {
        let cases = [
            (r"[\w-.]+", "a-b.c", "a b"),
            (r"\Qa.b\E.*", "a.bc", "axbc"),
            (r"\w+", "a_1", "é"),
            (r"\d", "7", "٣"),
            (r"a\hb", "a b", "afb"),
            (r"\<a\>", "<a>", "a"),
            (r"\p{Punct}", "$", "¿"),
            (r"\p{javaLowerCase}", "é", "É"),
            (r"[[:alpha:]]", ":", "b"),
            (r"[a-z&&[^aeiou]]", "b", "a"),
            (r"[]a\-z]", "-", "b"),
            (r"[a~~b]", "~", "c"),
            (r"(?!tmp).*", "orders", "tmp-orders"),
            (r"(?<x>a)(b)\2\k<x>", "abba", "abab"),
            (r"(?x) a \  b # comment", "a b", "ab"),
            (r"a.b", "a-b", "a\rb"),
            (r"a|ab", "ab", "abc"),
            (r"\x41\u0042\0103\cJ", "ABC\n", "ABC"),
        ];
        for (pattern, accepted, refused) in cases {
            let regex = JavaRegex::new(pattern).unwrap_or_else(|error| panic!("{pattern}: {error}"));
            assert_eq!((regex.matches(accepted), regex.matches(refused)), (Ok(true), Ok(false)), "{pattern}");
        }
    }

    #[test]
    fn what_java_refuses_is_refused_without_repeating_it() {
        for fault in ["|*", "**", "(", ")", "[", "{1", "{x}", "{2,1}", "\\", r"\y", "[z-a]", r"\p{Nope}", "(?P<n>a)"] {
            let reason = check_regex(&format!("hunter{fault}")).expect_err(fault);
            assert!(!reason.contains("hunter") && !reason.contains("Nope"), "{reason}");
        }
    }

    #[test]
    fn a_count_with_nothing_to_repeat_is_refused() {
        assert!(["{2}", "a|{2}", "a+{2}"].into_iter().all(|pattern| check_regex(pattern).is_err()));
    }

    #[test]
    fn runaway_backtracking_is_an_error_not_a_miss() {
        assert_eq!(JavaRegex::new(r"(a*)*\1b").unwrap().matches(&"a".repeat(60)), Err(RegexError::TooMuchWork));
    }

    #[test]
    fn replacement_follows_java() {
        let replace = |pattern, replacement| JavaRegex::new(pattern).unwrap().replace_first("abc", replacement);
        assert_eq!(replace("(.*?)", "x-$1-y").unwrap(), "x--yabc");
        assert_eq!(replace("(?<head>a)(x)?", r"${head}$1_z$2$10\$").unwrap(), "aa_za0$bc");
        for bad in ["$2", "$", "$x", "${nope}", "\\"] {
            assert!(matches!(replace("(a)", bad), Err(RegexError::Replacement(_))), "{bad}");
        }
    }

    #[test]
    fn fuzz_patterns() {
        let seeds = [r"(?i)a[^b-d&&\p{Lower}]{1,2}+\Q.\E|(?<n>\x41\u00e9)\k<n>$", r"(?x) (?!__) .*? \. \d # note"];
        tain_fuzz::text(seeds, |pattern| {
            let Ok(regex) = JavaRegex::new(pattern) else { return };
            assert!(matches!(regex.matches("ab-é"), Ok(_) | Err(RegexError::TooMuchWork)));
            assert!(!matches!(regex.replace_first("ab-é", pattern), Err(RegexError::Syntax(_))));
        });
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_pattern_panics(pattern in r"[\\()\[\]{}?*+|^$<>=!:&,.0-2a-dikpxuQEé -]{0,12}") {
            if let Ok(regex) = JavaRegex::new(&pattern) {
                prop_assert!(regex.matches("ab-é").is_ok());
            }
        }

        #[test]
        fn quoted_text_matches_itself(text in r"[ -DF-~é]{0,12}") {
            prop_assert_eq!(JavaRegex::new(&format!(r"\Q{text}\E")).unwrap().matches(&text), Ok(true));
        }
    }
}
