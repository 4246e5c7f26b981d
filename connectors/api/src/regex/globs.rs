//! The patterns that long lists are made of: names in which `.` is any character and `.*` any text.
//!
//! A regex engine needs kilobytes for each dot. Here the patterns lie sorted, so that those with a common start are one
//! range, as in a trie, and a name is led through all the ranges that still fit it at once.

use std::ops::Range;

/// No text in UTF-8 has these bytes.
const ANY_TEXT: u8 = 0xFE;
const ANY_CHARACTER: u8 = 0xFF;

#[derive(Debug, Default)]
pub(super) struct Globs {
    bytes: Vec<u8>,
    /// Where each pattern lies in `bytes`.
    spans: Vec<Range<usize>>,
}

/// [`Globs`], ready to match.
#[derive(Debug)]
pub(super) struct GlobSet(Globs);

/// The patterns `first..end`, which share their first `depth` bytes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Node {
    first: usize,
    end: usize,
    depth: usize,
}

impl Globs {
    /// Takes the alternative that `regex` starts with, if it is a glob, and returns the text from its `|` on.
    pub fn take<'a>(&mut self, regex: &'a str) -> Option<&'a str> {
        let start = self.bytes.len();
        let rest = self.parse(regex.strip_prefix('^').unwrap_or(regex));
        match rest {
            Some(_) => self.spans.push(start..self.bytes.len()),
            None => self.bytes.truncate(start),
        }
        rest
    }

    fn parse<'a>(&mut self, regex: &'a str) -> Option<&'a str> {
        let mut at = 0;
        loop {
            let (byte, length) = match regex.as_bytes()[at..] {
                [] | [b'|', ..] => return Some(&regex[at..]),
                [b'$'] | [b'$', b'|', ..] => return Some(&regex[at + 1..]),
                [b'.', b'*', ..] => (ANY_TEXT, 2),
                [b'.', ..] => (ANY_CHARACTER, 1),
                [b'\\', mark, ..] if mark.is_ascii_punctuation() => (mark, 2),
                // What `\Q...\E` has become.
                [b'\\', b'x', b'{', high @ b'0'..=b'7', low, b'}', ..] => {
                    ((high - b'0') << 4 | char::from(low).to_digit(16)? as u8, 6)
                }
                [b'\\' | b'(' | b')' | b'[' | b'{' | b'?' | b'*' | b'+' | b'^' | b'$', ..] => return None,
                [literal, ..] => (literal, 1),
            };
            self.bytes.push(byte);
            at += length;
        }
    }

    pub fn into_set(mut self) -> GlobSet {
        self.spans.sort_unstable_by(|a, b| self.bytes[a.start..a.end].cmp(&self.bytes[b.start..b.end]));
        GlobSet(self)
    }
}

impl GlobSet {
    pub fn matches(&self, name: &str) -> bool {
        let spans = &self.0.spans;
        let (mut live, mut next) = (Vec::new(), Vec::new());
        self.enter((!spans.is_empty()).then_some(Node { first: 0, end: spans.len(), depth: 0 }), &mut live);
        for character in name.chars() {
            let is_wild = !matches!(character, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}');
            for node in live.drain(..) {
                let literal =
                    character.encode_utf8(&mut [0; 4]).bytes().try_fold(node, |at, byte| self.child(at, byte));
                self.enter(literal, &mut next);
                if is_wild {
                    self.enter(self.child(node, ANY_CHARACTER), &mut next);
                    self.enter(Some(node).filter(|node| self.is_in_any_text(*node)), &mut next);
                }
            }
            next.sort_unstable();
            next.dedup();
            std::mem::swap(&mut live, &mut next);
        }
        // A pattern that ends here sorts before those that go on.
        live.iter().any(|node| spans[node.first].len() == node.depth)
    }

    /// Adds `node`, and those that follow it where a `.*` matches nothing.
    fn enter(&self, node: Option<Node>, live: &mut Vec<Node>) {
        live.extend(std::iter::successors(node, |node| self.child(*node, ANY_TEXT)));
    }

    fn child(&self, Node { first, end, depth }: Node, byte: u8) -> Option<Node> {
        let Globs { bytes, spans } = &self.0;
        let byte_of = |span: &Range<usize>| (depth < span.end - span.start).then(|| bytes[span.start + depth]);
        let first = first + spans[first..end].partition_point(|span| byte_of(span) < Some(byte));
        let end = first + spans[first..end].partition_point(|span| byte_of(span) == Some(byte));
        (first < end).then_some(Node { first, end, depth: depth + 1 })
    }

    fn is_in_any_text(&self, node: Node) -> bool {
        node.depth > 0 && self.0.bytes[self.0.spans[node.first].start + node.depth - 1] == ANY_TEXT
    }
}
