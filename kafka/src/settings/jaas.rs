//! The syntax of a JAAS entry, `module flag key=value ... ;`, and of a file of them.
//!
//! Any part of the text may be a password, so an error gives a position and quotes nothing.

use std::collections::BTreeMap;

const FLAGS: [&str; 4] = ["required", "requisite", "sufficient", "optional"];

pub struct Entry {
    pub module: String,
    pub options: BTreeMap<String, String>,
}

/// The value of `sasl.jaas.config`.
pub(crate) fn parse(text: &str) -> Result<Entry, String> {
    let is_bare = |letter: char| letter.is_alphanumeric() || ".-_$".contains(letter);
    Scanner::scan(text, is_bare, |scanner| {
        let entry = scanner.entry()?;
        if scanner.is_at_end() { Ok(entry) } else { Err("nothing after the semicolon") }
    })
}

/// The entries of one section of a JVM's JAAS file, which is a series of `name { entries };`.
pub fn section(file: &str, name: &str) -> Result<Vec<Entry>, String> {
    let is_bare = |letter: char| !letter.is_whitespace() && !"{}=;".contains(letter);
    Scanner::scan(file, is_bare, |scanner| {
        while !scanner.is_at_end() {
            let (found, mut entries) = (scanner.string("a section's name")?, Vec::new());
            scanner.symbol('{').then_some(()).ok_or("an opening brace")?;
            while !scanner.symbol('}') {
                entries.push(scanner.entry()?);
            }
            if found == name {
                return Ok(entries);
            }
            scanner.symbol(';');
        }
        Ok(Vec::new())
    })
}

struct Scanner<'a> {
    rest: &'a str,
    /// Whether a letter may stand outside quotes.
    is_bare: fn(char) -> bool,
}

/// The error names what was expected.
type Scanned<T> = Result<T, &'static str>;

impl Scanner<'_> {
    fn scan<T>(
        text: &str,
        is_bare: fn(char) -> bool,
        read: impl FnOnce(&mut Scanner<'_>) -> Scanned<T>,
    ) -> Result<T, String> {
        let mut scanner = Scanner { rest: text, is_bare };
        read(&mut scanner).map_err(|expected| match scanner.rest {
            "" => format!("expected {expected} at the end"),
            rest => format!("expected {expected} at character {}", text.chars().count() - rest.chars().count() + 1),
        })
    }

    fn entry(&mut self) -> Scanned<Entry> {
        let module = self.string("a login module's class")?;
        let flag = self.string("the word required after the class")?;
        if !FLAGS.iter().any(|known| known.eq_ignore_ascii_case(&flag)) {
            return Err("the word required after the class, which ends");
        }
        let mut options = BTreeMap::new();
        while !self.symbol(';') {
            let key = self.string("a semicolon or an option (a value with punctuation needs quotes)")?;
            if !self.symbol('=') {
                return Err("an equals sign (a value with blanks needs quotes)");
            }
            options.insert(key, self.string("a value, in straight quotes if it has punctuation,")?);
        }
        Ok(Entry { module, options })
    }

    fn is_at_end(&mut self) -> bool {
        self.skip_blanks();
        self.rest.is_empty()
    }

    fn symbol(&mut self, symbol: char) -> bool {
        self.skip_blanks();
        self.rest.strip_prefix(symbol).map(|rest| self.rest = rest).is_some()
    }

    /// A bare word or a quoted string.
    fn string(&mut self, expected: &'static str) -> Scanned<String> {
        if let Some(quote) = ['"', '\''].into_iter().find(|quote| self.symbol(*quote)) {
            return self.quoted(quote);
        }
        let (word, rest) =
            self.rest.split_at(self.rest.find(|letter| !(self.is_bare)(letter)).unwrap_or(self.rest.len()));
        self.rest = rest;
        if word.is_empty() { Err(expected) } else { Ok(word.into()) }
    }

    fn quoted(&mut self, quote: char) -> Scanned<String> {
        let mut text = String::new();
        loop {
            match self.letter()? {
                '\\' => text.push(self.escaped()?),
                letter if letter == quote => return Ok(text),
                letter => text.push(letter),
            }
        }
    }

    /// As Java's `StreamTokenizer` reads them: an unknown escape loses its backslash.
    fn escaped(&mut self) -> Scanned<char> {
        let longest = if self.rest.starts_with(['0', '1', '2', '3']) { 3 } else { 2 };
        let digits = self.rest.bytes().take(longest).take_while(|byte| (b'0'..=b'7').contains(byte)).count();
        if let Ok(code) = u8::from_str_radix(&self.rest[..digits], 8) {
            self.rest = &self.rest[digits..];
            return Ok(code.into());
        }
        Ok(match self.letter()? {
            'a' => '\x07',
            'b' => '\x08',
            'f' => '\x0c',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\x0b',
            other => other,
        })
    }

    fn letter(&mut self) -> Scanned<char> {
        let letter = self.rest.chars().next().ok_or("a closing quote")?;
        self.rest = &self.rest[letter.len_utf8()..];
        Ok(letter)
    }

    fn skip_blanks(&mut self) {
        loop {
            self.rest = self.rest.trim_start();
            let end = match self.rest.get(..2) {
                Some("//") => "\n",
                Some("/*") => "*/",
                _ => return,
            };
            self.rest = self.rest[2..].split_once(end).map_or("", |(_, rest)| rest);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn password(written: &str) -> Result<String, String> {
        parse(&format!("a.Module REQUIRED /* who */ username = me // why\n password={written} ; "))
            .map(|mut entry| entry.options.remove("password").unwrap())
    }

    #[test]
    fn every_quoting_is_read() {
        for (written, meant) in [
            ("API-KEY_0.$x", "API-KEY_0.$x"),
            ("'a \"b\";c//d'", "a \"b\";c//d"),
            (r#""\"\\\n\101\477\q""#, "\"\\\nA'7q"),
            ("\"\"", ""),
        ] {
            assert_eq!(password(written).as_deref(), Ok(meant));
        }
    }

    #[test]
    fn a_mistake_is_placed_and_not_quoted() {
        for (text, error) in [
            (
                "M required password='hunter2'",
                "expected a semicolon or an option (a value with punctuation needs quotes) at the end",
            ),
            ("M required password='hunter2;", "expected a closing quote at the end"),
            (
                "M required password=hunter2 x;",
                "expected an equals sign (a value with blanks needs quotes) at character 30",
            ),
            ("M required; M required;", "expected nothing after the semicolon at character 13"),
        ] {
            assert_eq!(parse(text).err().as_deref(), Some(error));
        }
    }

    #[test]
    fn fuzz_jaas() {
        tain_fuzz::text([r#"a.Module required /* who */ username='Z' password="\101\"Z" x=Z; // why"#], |text| {
            assert!(parse(text).err().is_none_or(|error| !error.contains('Z')));
        });
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_password_survives_quoting(meant in "[\\\\\"';=/* a0é\\n]{0,12}", quote in "[\"']") {
            let escaped = meant.replace('\\', "\\\\").replace(&quote, &format!("\\{quote}"));
            prop_assert_eq!(password(&format!("{quote}{escaped}{quote}")), Ok(meant));
        }

        #[test]
        fn no_error_repeats_the_text(written in "[\\\\\"';=/* Z47é]{0,12}") {
            if let Err(error) = parse(&format!("M required k={written}")) {
                prop_assert!(!error.contains(['Z', 'é']));
            }
        }
    }
}
