//! `tain.topic.names`: an ordered list of rules that say what copies are called.

use std::sync::Arc;

use tain_connector::regex::{JavaRegex, RegexError};

/// Each is compiled twice, and tried on every topic.
const MAX_RULES: usize = 1000;
pub(super) const SYNTAX: &str = "REGEX -> NAME; REGEX -> NAME";

#[derive(Clone, Default)]
pub(crate) struct NameRules(Arc<[(JavaRegex, String)]>);

impl NameRules {
    /// No topic's name has a `;`, a `>` or a blank in it, so no rule needs one.
    pub fn parse(text: &str) -> Result<Self, String> {
        let rules = Vec::from_iter(text.split(';').map(str::trim).filter(|rule| !rule.is_empty()));
        if rules.len() > MAX_RULES {
            return Err(format!("a flow may have {MAX_RULES} rules, and this one has {}", rules.len()));
        }
        let numbered = |(number, rule)| compile(rule).map_err(|fault| format!("rule {number}, \"{rule}\": {fault}"));
        (1..).zip(rules).map(numbered).collect::<Result<_, _>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// By the first rule that matches the whole name, if any does.
    pub fn name_of(&self, topic: &str) -> Result<Option<String>, RegexError> {
        self.0.iter().find_map(|(regex, name)| regex.replace_whole(topic, name).transpose()).transpose()
    }
}

fn compile(rule: &str) -> Result<(JavaRegex, String), String> {
    let sides = Vec::from_iter(rule.split("->").map(str::trim));
    let ([pattern, name], false) =
        (&sides[..], sides.iter().any(|side| side.is_empty() || side.contains(char::is_whitespace)))
    else {
        return Err(format!("write the rules as {SYNTAX}"));
    };
    let regex = JavaRegex::new(pattern).map_err(|error| error.to_string())?;
    if name.contains('\\') {
        return Err("a group goes into the name as $1, with no backslash".to_owned());
    }
    let literal = regex.literal_part(name).map_err(|error| error.to_string())?;
    match literal.chars().find(|letter| !suits_a_topic(*letter)) {
        Some(letter) => Err(format!("a topic's name cannot have {letter:?} in it")),
        None => Ok((regex, (*name).to_owned())),
    }
}

fn suits_a_topic(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || "._-".contains(letter)
}

pub fn check_topic_name(name: &str) -> Result<(), String> {
    if name.chars().all(suits_a_topic) && (1..=249).contains(&name.len()) && ![".", ".."].contains(&name) {
        return Ok(());
    }
    Err("a topic's name is 1 to 249 letters, digits, dots, hyphens and underscores".to_owned())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn the_first_rule_that_matches_the_whole_name_gives_it() {
        let rules = NameRules::parse(r" prod\.(.*) -> dr.$1; (a|ab)->x-$1;(?<all>.*-v\d) -> ${all}; ").unwrap();
        let names = ["prod.a", "ab", "t-v2", "my-prod.a"].map(|topic| rules.name_of(topic).unwrap());
        assert_eq!(names.each_ref().map(Option::as_deref), [Some("dr.a"), Some("x-ab"), Some("t-v2"), None]);
    }

    #[test]
    fn a_faulty_rule_is_named_with_its_fault() {
        let faults = [
            ("a -> b; c", "rule 2, \"c\": write the rules as"),
            ("a -> b, c -> d", "write the rules as"),
            ("(a -> b", "rule 1"),
            ("(a) -> $2", "no such group"),
            (r"(a) -> \1", "no backslash"),
            ("a -> b/c", "cannot have '/'"),
        ];
        for (text, fault) in faults {
            let said = NameRules::parse(text).err().unwrap();
            assert!(said.contains(fault), "{text}: {said}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(20), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn rules_that_are_taken_give_names_only_legal_letters(text in r"[ab.*()$1 ;/]{0,6}->[ab$1 ;/{}]{0,4}", topic in "[ab.]{1,4}") {
            let name = NameRules::parse(&text).ok().and_then(|rules| rules.name_of(&topic).unwrap());
            prop_assert!(name.unwrap_or_default().chars().all(suits_a_topic));
        }
    }
}
