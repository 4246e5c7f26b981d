//! Rewrites a Java regex for fancy-regex, which rejects some of Java's syntax and silently reads
//! more of it differently. Nothing is passed through unread.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use super::globs::Globs;
use super::{MAX_REGEX_BYTES, RegexError, group_number};

/// Bounds the recursion on classes within classes.
const MAX_CLASS_DEPTH: usize = 32;
const WORD: &str = "0-9A-Za-z_";
const SPACE: &str = r"\x20\t-\r";

pub(super) struct Translation {
    pub pattern: String,
    /// Named groups become numbered ones, since fancy-regex cannot refer to both kinds at once.
    pub names: Vec<(String, usize)>,
}

pub(super) fn translate(pattern: &str) -> Result<Translation, RegexError> {
    let unquoted = unquote(pattern);
    let mut translator = Translator { rest: &unquoted, ..Translator::default() };
    translator.alternative()?;
    while translator.eat("|") {
        translator.out.push('|');
        translator.alternative()?;
    }
    Ok(Translation { pattern: translator.out, names: translator.names })
}

/// Sets apart the alternatives that need no regex engine, and translates the others, if there are any.
pub(super) fn translate_list(pattern: &str) -> Result<(Globs, Option<String>), RegexError> {
    let unquoted = unquote(pattern);
    let mut translator = Translator { rest: &unquoted, ..Translator::default() };
    let mut globs = Globs::default();
    loop {
        match (!translator.has_outer_flags).then(|| globs.take(translator.rest)).flatten() {
            Some(rest) => translator.rest = rest,
            None => {
                translator.alternative()?;
                translator.out.push('|');
            }
        }
        if !translator.eat("|") {
            return Ok((globs, translator.out.pop().map(|_| translator.out)));
        }
    }
}

/// Replaces each `\Q...\E` with escapes.
fn unquote(pattern: &str) -> Cow<'_, str> {
    if !pattern.contains('\\') {
        return pattern.into();
    }
    let mut out = String::new();
    let mut rest = pattern.chars();
    while let Some(next) = rest.next() {
        if next != '\\' {
            out.push(next);
        } else if let Some(quoted) = rest.as_str().strip_prefix('Q') {
            let (text, after) = quoted.split_once(r"\E").unwrap_or((quoted, ""));
            out.extend(text.chars().map(hex_escape));
            rest = after.chars();
        } else {
            out.push(next);
            out.extend(rest.next());
        }
    }
    out.into()
}

fn hex_escape(character: char) -> String {
    format!(r"\x{{{:X}}}", u32::from(character))
}

type Step<T = ()> = Result<T, &'static str>;

/// The inline flags that the translation acts on itself.
#[derive(Clone, Copy, Default)]
struct Flags {
    comments: bool,
    dot_all: bool,
    unicode_classes: bool,
}

enum Item {
    Literal(char),
    /// A bracketed class, which may also stand inside another.
    Set(String),
}

#[derive(Default)]
struct Translator<'a> {
    rest: &'a str,
    out: String,
    flags: Flags,
    /// For each open group, the flags to restore at its end.
    open: Vec<Flags>,
    /// Whether a flag has been set outside all groups, and so covers the alternatives that follow.
    has_outer_flags: bool,
    /// How much has been translated.
    read_bytes: usize,
    groups: usize,
    names: Vec<(String, usize)>,
}

impl<'a> Translator<'a> {
    /// Translates up to the next `|` outside all groups.
    fn alternative(&mut self) -> Result<(), RegexError> {
        let outcome = self.run();
        if self.read_bytes > MAX_REGEX_BYTES {
            return Err(RegexError::TooLong);
        }
        outcome.map_err(|reason| RegexError::Syntax(reason.to_owned()))
    }

    fn run(&mut self) -> Step {
        let mut repeatable = false;
        loop {
            self.skip_comments();
            if self.open.is_empty() && self.rest.starts_with('|') {
                self.read_bytes += 1;
                return Ok(());
            }
            let Some(next) = self.next_char() else { break };
            match next {
                '*' | '+' | '?' if !repeatable => return Err("*, + or ? has nothing to repeat; any text is .*"),
                // Java lets this pass, and matches what nobody would expect.
                '{' if !repeatable => return Err("a { has nothing to repeat"),
                '*' | '+' | '?' | '{' => self.quantifier(next)?,
                '(' => self.open_group()?,
                ')' => {
                    self.flags = self.open.pop().ok_or("a ) closes no group")?;
                    self.out.push(')');
                }
                '[' => self.class(0)?,
                '\\' => self.escape_outside_class()?,
                '.' if self.flags.dot_all => self.out.push_str("(?s:.)"),
                '.' => self.out.push_str(r"[^\n\r\x{85}\x{2028}\x{2029}]"),
                '|' | '^' | '$' => self.out.push(next),
                literal => self.push(Item::Literal(literal)),
            }
            repeatable = !matches!(next, '*' | '+' | '?' | '{' | '(' | '|');
        }
        if self.open.is_empty() { Ok(()) } else { Err("a ( is never closed") }
    }

    /// `None` past the limit too, which ends every loop.
    fn next_char(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let next = chars.next()?;
        (self.rest, self.read_bytes) = (chars.as_str(), self.read_bytes + next.len_utf8());
        (self.read_bytes <= MAX_REGEX_BYTES).then_some(next)
    }

    /// The next character that is not a blank or a comment under `(?x)`.
    fn next_token(&mut self) -> Option<char> {
        self.skip_comments();
        self.next_char()
    }

    fn skip_comments(&mut self) {
        while self.flags.comments {
            self.rest = self.rest.trim_ascii_start();
            let Some(comment) = self.rest.strip_prefix('#') else { break };
            self.rest = comment.split_once('\n').map_or("", |(_, after)| after);
        }
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|after| self.rest = after).is_some()
    }

    fn until(&mut self, end: char) -> Option<&'a str> {
        let (before, after) = self.rest.split_once(end)?;
        self.rest = after;
        Some(before)
    }

    fn push(&mut self, item: Item) {
        match item {
            Item::Literal(plain) if plain.is_ascii_alphabetic() => self.out.push(plain),
            Item::Literal(other) => self.out.push_str(&hex_escape(other)),
            Item::Set(set) => self.out.push_str(&set),
        }
    }

    fn quantifier(&mut self, first: char) -> Step {
        self.out.push(first);
        if first == '{' {
            const MALFORMED: &str = "a { does not start a count such as {2} or {2,5}";
            let counts = self.until('}').filter(|counts| !counts.contains('+')).ok_or(MALFORMED)?;
            let (low, high) = counts.split_once(',').unwrap_or((counts, ""));
            let low: u32 = low.parse().map_err(|_| MALFORMED)?;
            if !high.is_empty() && !high.parse().is_ok_and(|high: u32| high >= low) {
                return Err(MALFORMED);
            }
            self.out.extend([counts, "}"]);
        }
        if let Some(mode) = ["?", "+"].into_iter().find(|mode| self.eat(mode)) {
            self.out.push_str(mode);
        }
        Ok(())
    }

    fn open_group(&mut self) -> Step {
        self.open.push(self.flags);
        if let Some(kind) = ["?:", "?=", "?!", "?>", "?<=", "?<!"].into_iter().find(|kind| self.eat(kind)) {
            self.out.extend(["(", kind]);
            return Ok(());
        }
        if self.eat("?<") {
            let name = self.group_name()?;
            if self.names.iter().any(|(known, _)| known == name) {
                return Err("two groups have the same name");
            }
            self.names.push((name.to_owned(), self.groups + 1));
        } else if self.eat("?") {
            return self.inline_flags();
        }
        self.groups += 1;
        self.out.push('(');
        Ok(())
    }

    fn group_name(&mut self) -> Step<&'a str> {
        self.until('>')
            .filter(|name| name.starts_with(char::is_alphabetic) && name.chars().all(|c| c.is_ascii_alphanumeric()))
            .ok_or("a group's name must be a letter followed by letters and digits")
    }

    /// What follows `(?` in `(?i)` or `(?i-s:`.
    fn inline_flags(&mut self) -> Step {
        let (mut on, mut passed) = (true, String::new());
        loop {
            match self.next_char() {
                Some('-') if on => on = false,
                Some(flag @ ('i' | 'm')) => passed.push_str(&format!("(?{}{flag})", if on { "" } else { "-" })),
                Some('s') => self.flags.dot_all = on,
                Some('x') => self.flags.comments = on,
                Some('U') => self.flags.unicode_classes = on,
                Some('d' | 'u') => {}
                Some(':') => break self.out.push_str("(?:"),
                Some(')') => {
                    self.open.pop();
                    self.has_outer_flags |= self.open.is_empty();
                    break;
                }
                _ => return Err("(? starts an unknown kind of group"),
            }
        }
        self.out.push_str(&passed);
        Ok(())
    }

    fn class(&mut self, depth: usize) -> Step {
        if depth > MAX_CLASS_DEPTH {
            return Err("character classes are nested too deeply");
        }
        let opening = if self.eat("^") { "[^" } else { "[" };
        self.out.push_str(opening);
        let start = self.out.len();
        loop {
            match self.next_token().ok_or("a [ is never closed")? {
                ']' if self.out.len() > start => break,
                '[' => self.class(depth + 1)?,
                '&' if self.eat("&") => self.out.push_str("&&"),
                first => self.class_member(first)?,
            }
        }
        self.out.push(']');
        Ok(())
    }

    /// One character, set or range. A dash after a set, as in `[\w-.]`, is a plain dash.
    fn class_member(&mut self, first: char) -> Step {
        let low = match self.class_item(first)? {
            Item::Literal(low) => low,
            set => {
                self.push(set);
                return Ok(());
            }
        };
        let mut high = low;
        if !self.rest.starts_with("-]") && !self.rest.starts_with("-[") && self.eat("-") {
            let last = self.next_token().ok_or("a [ is never closed")?;
            high = match self.class_item(last)? {
                Item::Literal(high) if high >= low => high,
                _ => return Err("a range in a character class runs backwards"),
            };
        }
        self.push_range(low..=high);
        Ok(())
    }

    fn class_item(&mut self, first: char) -> Step<Item> {
        if first == '\\' { self.escape() } else { Ok(Item::Literal(first)) }
    }

    /// Inside a class fancy-regex undoes the escape of these operators, so each gets a class of its own.
    fn push_range(&mut self, range: RangeInclusive<char>) {
        const OPERATORS: [char; 4] = ['-', '&', '~', ':'];
        for operator in OPERATORS.iter().filter(|operator| range.contains(*operator)) {
            self.out.extend(['[', *operator, ']']);
        }
        let mut plain = range.filter(|member| !OPERATORS.contains(member));
        if let Some(low) = plain.next() {
            self.out.extend([hex_escape(low), "-".to_owned(), hex_escape(plain.next_back().unwrap_or(low))]);
        }
    }

    fn escape_outside_class(&mut self) -> Step {
        if let Some(anchor) = ["A", "z", "Z", "b", "B", "G", "R"].into_iter().find(|anchor| self.eat(anchor)) {
            self.out.extend(["\\", anchor]);
            return Ok(());
        }
        let group = if self.eat("k<") {
            let name = self.group_name()?;
            self.names.iter().find(|(known, _)| known == name).ok_or("a back-reference names no group")?.1
        } else if let Some((group, after)) =
            group_number(self.rest, self.groups).filter(|_| !self.rest.starts_with('0'))
        {
            self.rest = after;
            group
        } else {
            return self.escape().map(|item| self.push(item));
        };
        self.out.push_str(&format!(r"\k<{group}>"));
        Ok(())
    }

    fn escape(&mut self) -> Step<Item> {
        let letter = self.next_char().ok_or("it ends in a backslash")?;
        let set = |members: &str| Item::Set(format!("[{}{members}]", if letter.is_uppercase() { "^" } else { "" }));
        Ok(match letter {
            'd' | 'D' | 'w' | 'W' | 's' | 'S' if self.flags.unicode_classes => Item::Set(format!(r"[\{letter}]")),
            'd' | 'D' => set("0-9"),
            'w' | 'W' => set(WORD),
            's' | 'S' => set(SPACE),
            'h' | 'H' => set(r"\t\p{Zs}\x{180E}"),
            'v' | 'V' => set(r"\n-\r\x{85}\x{2028}\x{2029}"),
            'p' | 'P' => set(&self.property()?),
            _ => Item::Literal(self.escaped_character(letter).ok_or("a backslash starts an unknown escape")?),
        })
    }

    fn escaped_character(&mut self, letter: char) -> Option<char> {
        let code = match letter {
            't' => 0x09,
            'n' => 0x0A,
            'r' => 0x0D,
            'f' => 0x0C,
            'a' => 0x07,
            'e' => 0x1B,
            'c' => u32::from(self.next_char()?) ^ 0x40,
            '0' => {
                let longest = if self.rest.starts_with(['0', '1', '2', '3']) { 3 } else { 2 };
                (1..=longest).rev().find_map(|length| self.number(length, 8))?
            }
            'x' if self.eat("{") => u32::from_str_radix(self.until('}')?, 16).ok()?,
            'x' => self.number(2, 16)?,
            'u' => match self.number(4, 16)? {
                high @ 0xD800..0xDC00 if self.eat(r"\u") => {
                    0x10000 + ((high - 0xD800) << 10) + self.number(4, 16)?.checked_sub(0xDC00)?
                }
                code => code,
            },
            _ if letter.is_ascii_alphanumeric() => return None,
            _ => letter.into(),
        };
        char::from_u32(code)
    }

    fn number(&mut self, length: usize, radix: u32) -> Option<u32> {
        let (digits, after) = self.rest.split_at_checked(length)?;
        let number = digits.chars().try_fold(0, |sum, digit| Some(sum * radix + digit.to_digit(radix)?))?;
        self.rest = after;
        Some(number)
    }

    /// The members of the class that `\p` names. Java's POSIX names cover ASCII only.
    fn property(&mut self) -> Step<String> {
        const MALFORMED: &str = r"\p needs a name in braces";
        let name = if self.eat("{") { self.until('}').map(str::to_owned) } else { self.next_char().map(String::from) };
        let name = name.filter(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || "_=".contains(c)));
        let name = name.ok_or(MALFORMED)?;
        let members = match name.as_str() {
            "Lower" => "a-z",
            "Upper" => "A-Z",
            "Alpha" => "A-Za-z",
            "Digit" => "0-9",
            "Alnum" => "0-9A-Za-z",
            "XDigit" => "0-9A-Fa-f",
            "Punct" => r"!-/:-@\[-`{-~",
            "Graph" => "!-~",
            "Print" => r"\x20-~",
            "Blank" => r"\x20\t",
            "Cntrl" => r"\x00-\x1F\x7F",
            "Space" => SPACE,
            "javaLowerCase" => r"\p{Lowercase}",
            "javaUpperCase" => r"\p{Uppercase}",
            "javaWhitespace" => r"\p{White_Space}",
            "javaDigit" => r"\p{Nd}",
            "javaLetter" => r"\p{L}",
            "javaLetterOrDigit" => r"\p{L}\p{Nd}",
            other => return Ok(format!(r"\p{{{}}}", other.strip_prefix("Is").unwrap_or(other))),
        };
        Ok(members.to_owned())
    }
}
