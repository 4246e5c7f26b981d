//! What a verdict has found wrong.

use std::collections::BTreeMap;

use crate::journal::Journal;

/// A description of each case, by kind.
#[derive(Default)]
pub struct Tally(BTreeMap<&'static str, Vec<String>>);

impl Tally {
    pub fn add(&mut self, kind: &'static str, cases: impl IntoIterator<Item = String>) {
        self.0.entry(kind).or_default().extend(cases);
    }

    /// Prints the count of each of `kinds`, and returns whether there is no case at all.
    pub fn report(&self, kinds: &[&str], journal: &Journal) -> bool {
        for kind in kinds {
            let cases = self.0.get(kind).map_or(&[][..], Vec::as_slice);
            let first = cases.first().map(|case| format!(", the first: {case}")).unwrap_or_default();
            journal.note(format_args!("{kind}: {}{first}", cases.len()));
            journal.append("findings.txt", &String::from_iter(cases.iter().map(|case| format!("{kind}: {case}\n"))));
        }
        self.0.values().all(Vec::is_empty)
    }
}
