//! A properties file as Spring Boot reads it: the environment overrides keys and fills in `${...}`.

use std::collections::{BTreeMap, BTreeSet};

use crate::settings::{HIDDEN, PropertiesFile, SettingsError, holds_secret};

/// Placeholders that refer to each other can double a value at each step, or never end.
const MAX_PLACEHOLDERS: usize = 64;

/// Has no `Debug`, since it holds secrets.
pub(super) struct SpringFile<'a> {
    file: &'a PropertiesFile,
    /// The file's keys as they are written, by their names as variables.
    keys: BTreeMap<String, &'a str>,
    environment: &'a BTreeMap<String, String>,
}

/// `source.sasl.Jaas.config` is `SOURCE_SASL_JAAS_CONFIG`. Keys that agree in this form are one key.
pub(super) fn as_variable(key: &str) -> String {
    key.replace('.', "_").replace('-', "").to_ascii_uppercase()
}

impl<'a> SpringFile<'a> {
    pub fn new(file: &'a PropertiesFile, environment: &'a BTreeMap<String, String>) -> Self {
        let mut written: Vec<_> = file.props().keys().collect();
        written.sort_by_key(|key| file.line_of(key));
        Self { file, keys: written.into_iter().map(|key| (as_variable(key), key.as_str())).collect(), environment }
    }

    /// A key's value, which may be empty.
    pub fn value(&self, key: &str) -> Result<Option<String>, SettingsError> {
        self.find(key, &mut { MAX_PLACEHOLDERS }).map_err(|fault| self.error(key, fault))
    }

    /// An empty value counts as none.
    pub fn text(&self, key: &str) -> Result<Option<String>, SettingsError> {
        Ok(self.value(key)?.map(|value| value.trim().to_owned()).filter(|value| !value.is_empty()))
    }

    pub fn required(&self, key: &str) -> Result<String, SettingsError> {
        self.text(key)?.ok_or_else(|| self.error(key, "must be set"))
    }

    pub fn parsed<T>(
        &self,
        key: &str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<Option<T>, SettingsError> {
        self.text(key)?.map(|text| parse(&text).map_err(|reason| self.invalid(key, &text, &reason))).transpose()
    }

    pub fn flag(&self, key: &str) -> Result<Option<bool>, SettingsError> {
        self.parsed(key, |text| match text.to_ascii_lowercase().as_str() {
            "true" | "on" | "yes" | "1" => Ok(true),
            "false" | "off" | "no" | "0" => Ok(false),
            _ => Err("expected true or false".to_owned()),
        })
    }

    /// Repeats `value` only if the file itself shows it, since the environment is where secrets are.
    pub fn invalid(&self, key: &str, value: &str, reason: &str) -> SettingsError {
        let written = self.keys.get(&as_variable(key)).map(|written| self.file.props()[*written].trim());
        if written == Some(value) && !holds_secret(key, value) {
            return self.error(key, format!("invalid value \"{value}\": {reason}"));
        }
        // A reason may quote the value, or one entry of it.
        let secret: BTreeSet<_> = pieces(value).collect();
        let is_quoted = |word| pieces(word).any(|piece| secret.contains(piece));
        let words: Vec<_> = reason.split(' ').map(|word| if is_quoted(word) { HIDDEN } else { word }).collect();
        self.error(key, words.join(" "))
    }

    pub fn error(&self, key: &str, message: impl Into<String>) -> SettingsError {
        let variable = as_variable(key);
        if self.environment.contains_key(&variable) {
            let message = format!("{} (the variable {variable} sets it)", message.into());
            return SettingsError { line: None, ..self.file.error(key, message) };
        }
        self.file.error(self.keys.get(&variable).copied().unwrap_or(key), message)
    }

    /// A variable's value stands as it is, since a password may hold anything.
    fn find(&self, name: &str, placeholders_left: &mut usize) -> Result<Option<String>, String> {
        let variable = as_variable(name);
        if let Some(value) = self.environment.get(name).or_else(|| self.environment.get(&variable)) {
            return Ok(Some(value.clone()));
        }
        self.keys.get(&variable).map(|key| self.fill(&self.file.props()[*key], placeholders_left)).transpose()
    }

    fn fill(&self, mut text: &str, placeholders_left: &mut usize) -> Result<String, String> {
        let mut filled = String::new();
        while let Some((before, inside, after)) = first_placeholder(text) {
            let endless = || format!("its placeholders go round in a circle, or are more than {MAX_PLACEHOLDERS}");
            *placeholders_left = placeholders_left.checked_sub(1).ok_or_else(endless)?;
            let (name, default) =
                inside.split_once(':').map_or((inside, None), |(name, default)| (name, Some(default)));
            filled += before;
            filled += &match (self.find(name, placeholders_left)?, default) {
                (Some(value), _) => value,
                (None, Some(value)) => self.fill(value, placeholders_left)?,
                (None, None) => {
                    return Err(format!("the variable {name} is not set, and ${{{name}}} gives no default"));
                }
            };
            text = after;
        }
        Ok(filled + text)
    }
}

fn pieces(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| letter == ',' || letter.is_whitespace()).filter(|piece| !piece.is_empty())
}

/// What comes before, inside and after the first `${...}`. One that is not closed is plain text.
fn first_placeholder(text: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = text.split_once("${")?;
    let mut depth = 1;
    let end = rest.find(|letter| {
        depth += i32::from(letter == '{') - i32::from(letter == '}');
        depth == 0
    })?;
    Some((before, &rest[..end], &rest[end + 1..]))
}

/// Reads a map in Spring's expression language, such as `{ 'c1':'t1,t2', c2:"t3" }`.
pub(super) fn parse_map(text: &str) -> Result<Vec<(String, String)>, String> {
    let expected = |what: &str, rest: &str| {
        let place = text[..text.len() - rest.len()].chars().count() + 1;
        format!("expected {what} at character {place}, as in {{'connector':'topic1,topic2','other':'topic3'}}")
    };
    let sign = |sign: char, rest| after_sign(sign, rest).ok_or_else(|| expected(&format!("`{sign}`"), rest));
    let word = |rest| quoted_or_bare(rest).ok_or_else(|| expected("a name in straight quotes", rest));
    let (mut entries, mut rest) = (Vec::new(), sign('{', text)?);
    if after_sign(':', rest) == Some("}") {
        return Ok(entries);
    }
    while !rest.starts_with('}') {
        let (key, after_key) = word(rest)?;
        let (value, after_value) = word(sign(':', after_key)?)?;
        entries.push((key, value));
        rest = if after_value.starts_with('}') { after_value } else { sign(',', after_value)? };
    }
    match sign('}', rest)? {
        "" => Ok(entries),
        rest => Err(expected("nothing more", rest)),
    }
}

fn after_sign(sign: char, text: &str) -> Option<&str> {
    text.strip_prefix(sign).map(str::trim_start)
}

/// Inside quotes, a doubled quote stands for one.
fn quoted_or_bare(text: &str) -> Option<(String, &str)> {
    let Some(quote) = text.chars().next().filter(|first| ['\'', '"'].contains(first)) else {
        let rest = text.trim_start_matches(|letter: char| letter.is_ascii_alphanumeric() || "._-".contains(letter));
        return (rest.len() < text.len()).then(|| (text[..text.len() - rest.len()].to_owned(), rest.trim_start()));
    };
    let (mut word, mut rest) = (String::new(), &text[1..]);
    loop {
        let (part, after) = rest.split_once(quote)?;
        word += part;
        let Some(more) = after.strip_prefix(quote) else { return Some((word, after.trim_start())) };
        word.push(quote);
        rest = more;
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use proptest::prelude::*;

    use super::*;

    fn value(text: &str, environment: &[(&str, &str)], key: &str) -> Result<Option<String>, String> {
        let file = PropertiesFile::parse(Path::new("f"), text).unwrap();
        let environment = environment.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
        SpringFile::new(&file, &environment).value(key).map_err(|error| error.to_string())
    }

    #[test]
    fn the_environment_overrides_a_key_and_fills_its_placeholders() {
        let read = |text, environment| value(text, environment, "a.b").unwrap().unwrap();
        assert_eq!(read("a.B=${UNSET}", &[("A_B", "set")]), "set");
        assert_eq!(read("a.B=<${V}|${W:h:1}|${W:}>", &[("V", "${x}")]), "<${x}|h:1|>");
        assert_eq!(read("a.b=${W:${c}}\nc=${V:no}", &[("V", "yes")]), "yes");
        assert_eq!(read("a.b=${open", &[]), "${open");
        assert_eq!(read("", &[("A_B", "pass${word}")]), "pass${word}");
        assert_eq!(
            value("\na.B=${V}", &[], "a.b").unwrap_err(),
            "f:2: a.B: the variable V is not set, and ${V} gives no default"
        );
        assert!(value("a.b=${c}${c}\nc=${a.b}", &[], "a.b").unwrap_err().contains("circle"));
    }

    #[test]
    fn a_map_may_be_empty_and_a_fault_in_it_has_a_place() {
        assert_eq!([parse_map("{}"), parse_map("{ : }")], [Ok(vec![]), Ok(vec![])]);
        assert_eq!(parse_map(r#"{c-1 : "t"}"#), Ok(vec![("c-1".to_owned(), "t".to_owned())]));
        assert!(parse_map("{'c':'t' 'd':'u'}").unwrap_err().starts_with("expected `,` at character 10"));
        assert!(parse_map("{‘c’:‘t’}").unwrap_err().starts_with("expected a name in straight quotes at character 2"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_names_survive_a_map(entries in prop::collection::vec(("[a'\":,{} é]{0,6}", "[a'\":,{} é]{0,6}"), 0..4)) {
            let quoted = |word: &str| format!("'{}'", word.replace('\'', "''"));
            let written: Vec<_> = entries.iter().map(|(key, value)| format!("{} : {}", quoted(key), quoted(value))).collect();
            prop_assert_eq!(parse_map(&format!("{{ {} }}", written.join(" , "))), Ok(entries));
        }

        #[test]
        fn any_text_is_read_or_refused(text in "[a'\":,{}$ é]{0,14}") {
            let expects = parse_map(&text).err().is_none_or(|fault| fault.starts_with("expected"));
            let filled = value(&format!("a={text}"), &[], "a");
            let is_kept = text.contains("${") || filled == Ok(Some(text.trim().to_owned()));
            prop_assert!(expects && is_kept);
        }
    }
}
