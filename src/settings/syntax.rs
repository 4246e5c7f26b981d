//! Java's properties syntax, with line numbers.

use std::iter::Peekable;

const BLANKS: [char; 3] = [' ', '\t', '\x0C'];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Entry {
    pub key: String,
    pub value: String,
    /// Where the entry starts, counted from 1.
    pub line: usize,
    /// The value before its escapes were read.
    pub written: String,
    /// The first line on which blanks follow a final backslash.
    pub blank_after_backslash: Option<usize>,
}

/// A `\u` without four hex digits, or half a surrogate pair: the only way to break the syntax.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct BadEscape {
    pub line: usize,
    pub key: Option<String>,
}

/// Every entry in the order of the text, repeated keys included.
pub(super) fn parse(text: &str) -> Result<Vec<Entry>, BadEscape> {
    let text = text.replace("\r\n", "\n");
    let mut lines = (1..).zip(text.split(['\n', '\r'])).peekable();
    let mut entries = Vec::new();
    while let Some((line, first)) = lines.next() {
        let content = first.trim_start_matches(BLANKS);
        if content.is_empty() || content == "\\" || content.starts_with(['#', '!']) {
            continue;
        }
        let (joined, blank_after_backslash) = join_continuations((line, first), &mut lines);
        let (key, written) = split_entry(&joined);
        let key = unescape(key).ok_or(BadEscape { line, key: None })?;
        let value = unescape(written).ok_or_else(|| BadEscape { line, key: Some(key.clone()) })?;
        entries.push(Entry { key, value, line, written: written.to_owned(), blank_after_backslash });
    }
    Ok(entries)
}

/// Java ends an entry at a backslash that has blanks after it. Nobody means that when the next
/// line is indented further, so there the entry goes on.
fn join_continuations<'a>(
    first: (usize, &'a str),
    rest: &mut Peekable<impl Iterator<Item = (usize, &'a str)>>,
) -> (String, Option<usize>) {
    let indent = |line: &str| line.find(|c| !BLANKS.contains(&c)).unwrap_or(0);
    let (mut joined, mut blank_after_backslash) = (String::new(), None);
    let mut current = Some(first);
    while let Some((number, line)) = current.take() {
        let line = line.trim_start_matches(BLANKS);
        let visible = line.trim_end_matches(BLANKS);
        let mut goes_on = (visible.len() - visible.trim_end_matches('\\').len()) % 2 == 1;
        if goes_on && visible.len() < line.len() {
            blank_after_backslash.get_or_insert(number);
            goes_on = rest.peek().is_some_and(|(_, next)| indent(next) > indent(first.1));
        }
        joined.push_str(if goes_on { &visible[..visible.len() - 1] } else { line });
        current = rest.next_if(|_| goes_on);
    }
    (joined, blank_after_backslash)
}

/// The key ends at the first `=`, `:` or blank that is not escaped.
fn split_entry(entry: &str) -> (&str, &str) {
    let mut escaped = false;
    let end = entry.find(|c| {
        let ends = !escaped && (c == '=' || c == ':' || BLANKS.contains(&c));
        escaped = !escaped && c == '\\';
        ends
    });
    let (key, rest) = entry.split_at(end.unwrap_or(entry.len()));
    let rest = rest.trim_start_matches(BLANKS);
    (key, rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start_matches(BLANKS))
}

fn unescape(text: &str) -> Option<String> {
    let mut units = Vec::with_capacity(text.len());
    let mut rest = text.chars();
    while let Some(next) = rest.next() {
        let plain = match (next == '\\').then(|| rest.next()).flatten() {
            None => next,
            Some('t') => '\t',
            Some('n') => '\n',
            Some('r') => '\r',
            Some('f') => '\x0C',
            Some('u') => {
                units.push((0..4).try_fold(0, |unit, _| Some(unit << 4 | rest.next()?.to_digit(16)? as u16))?);
                continue;
            }
            Some(other) => other,
        };
        units.extend_from_slice(plain.encode_utf16(&mut [0; 2]));
    }
    String::from_utf16(&units).ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn read(text: &str) -> Vec<String> {
        parse(text).unwrap().iter().map(|entry| format!("{}|{}|{}", entry.line, entry.key, entry.value)).collect()
    }

    #[test]
    fn separators_comments_and_line_ends() {
        let text = "# note \\\na=1\r\n  b : 2 \rc 3\n! note\n\nd\ne\\ f\\==:x # y\ng = = 1";
        assert_eq!(read(text), ["2|a|1", "3|b|2 ", "4|c|3", "7|d|", "8|e f=|:x # y", "9|g|= 1"]);
    }

    #[test]
    fn continuations_and_escapes() {
        let text = "a=x,\\\n   #y\\\n\nb=\\\\\nc=\\d\\t\\u00e9\\ud83d\\ude00\nd=end\\";
        assert_eq!(read(text), ["1|a|x,#y", "4|b|\\", "5|c|d\té😀", "6|d|end"]);
        assert_eq!(parse("\npath=C:\\users"), Err(BadEscape { line: 2, key: Some("path".to_owned()) }));
    }

    #[test]
    fn a_blank_after_a_backslash_continues_only_onto_an_indented_line() {
        assert_eq!(read("a=x,\\ \n  y\nb=z\\ \nc=1"), ["1|a|x,y", "3|b|z ", "4|c|1"]);
    }

    fn escape(text: &str) -> String {
        let unit = |unit: u16| match char::from_u32(unit.into()) {
            Some(plain) if plain.is_ascii_alphanumeric() => plain.to_string(),
            Some(mark) if mark.is_ascii_punctuation() => format!("\\{mark}"),
            _ => format!("\\u{unit:04x}"),
        };
        text.encode_utf16().map(unit).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_entry_survives_any_way_of_writing_it(
            key in ".{1,8}", head in ".{0,8}", tail in ".{0,8}", separator in " ?[=: ] ?", end in "\n|\r|\r\n",
        ) {
            let text = format!("#{end}{}{separator}{}\\{end}\t{}{end}", escape(&key), escape(&head), escape(&tail));
            prop_assert_eq!(read(&text), [format!("2|{key}|{head}{tail}")]);
        }

        #[test]
        fn lines_rise_in_any_text(text in r"[\\u0d8é=:# \n\r]{0,24}") {
            prop_assert!(parse(&text).unwrap_or_default().is_sorted_by(|a, b| a.line < b.line));
        }
    }
}
