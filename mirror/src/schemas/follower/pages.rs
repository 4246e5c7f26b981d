//! Reads a list page by page while it may change, with no I/O.
//!
//! Each page starts with the last row of the one before. A deletion moves later rows up, where plain offsets would
//! pass over one without a sign. The overlap also ends the list on a registry that caps or ignores the page size.

use crate::schemas::registry::RegistryError;

/// Confluent's cap on a page, and Apicurio's on its one list of subjects.
const PAGE_ROWS: usize = 1000;
/// Far above what a registry holds, which Confluent Cloud caps at 20,000.
const MOST_ROWS: usize = 500_000;
const MOST_RESTARTS: u32 = 5;

pub(super) struct Pages<T, K> {
    rows: Vec<T>,
    key: fn(&T) -> K,
    offset: usize,
    limit: usize,
    restarts: u32,
    is_complete: bool,
}

impl<T, K: PartialEq> Pages<T, K> {
    pub fn new(key: fn(&T) -> K) -> Self {
        Self { rows: Vec::new(), key, offset: 0, limit: PAGE_ROWS, restarts: 0, is_complete: false }
    }

    /// The offset and the limit to ask with.
    pub fn wanted(&self) -> Option<(usize, usize)> {
        (!self.is_complete).then_some((self.offset, self.limit))
    }

    /// Gives the error back, unless smaller pages may help.
    pub fn on_error(&mut self, error: RegistryError) -> Result<(), RegistryError> {
        let may_shrink = matches!(error, RegistryError::TooLarge { .. }) && self.limit >= 8;
        self.limit /= 4;
        if may_shrink { Ok(()) } else { Err(error) }
    }

    /// The error completes a sentence about the registry.
    pub fn on_page(&mut self, mut page: Vec<T>) -> Result<(), String> {
        let length = page.len();
        self.is_complete = page.is_empty();
        if let (Some(first), Some(last)) = (self.rows.first().map(self.key), self.rows.last().map(self.key)) {
            let Some(overlap) = page.iter().position(|row| (self.key)(row) == last) else { return self.restart() };
            let ignores_offsets = length == self.rows.len() && (self.key)(&page[0]) == first;
            page.drain(..=overlap);
            if ignores_offsets && page.is_empty() && length == self.limit {
                return Err(format!(
                    "lists {length} rows and no more, whatever the offset; on Apicurio, raise registry.ccompat.max-subjects"
                ));
            }
            // New rows may have pushed the last one to the end of a full page.
            self.is_complete = page.is_empty() && (overlap == 0 || ignores_offsets);
        }
        self.offset += length.saturating_sub(1);
        self.rows.append(&mut page);
        if self.rows.len() > MOST_ROWS { Err(format!("lists more than the limit of {MOST_ROWS} rows")) } else { Ok(()) }
    }

    fn restart(&mut self) -> Result<(), String> {
        (self.rows, self.offset, self.restarts, self.is_complete) = (Vec::new(), 0, self.restarts + 1, false);
        if self.restarts > MOST_RESTARTS { Err("gives pages that do not follow each other".to_owned()) } else { Ok(()) }
    }

    pub fn into_rows(self) -> Vec<T> {
        self.rows
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    fn read(mut serve: impl FnMut(usize, usize) -> Vec<u32>) -> Result<Vec<u32>, String> {
        let mut pages = Pages::new(|row: &u32| *row);
        while let Some((offset, limit)) = pages.wanted() {
            pages.on_page(serve(offset, limit))?;
        }
        Ok(pages.into_rows())
    }

    #[test]
    fn a_registry_that_ignores_offsets_is_believed_unless_its_list_looks_cut() {
        assert_eq!(read(|_, _| (0..1500).collect()).map(|rows| rows.len()), Ok(1500));
        assert!(read(|_, _| (0..1000).collect()).unwrap_err().contains("max-subjects"));
        assert!(read(|offset, limit| (offset as u32..).take(limit).collect()).unwrap_err().contains("limit"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        /// Each change adds or removes one row between two pages.
        #[test]
        fn a_row_that_stays_is_read_once(
            mut list in prop::collection::btree_set(0..60u32, 0..40),
            changes in prop::collection::vec(1..60u32, 0..5),
            cap in 2..9usize,
        ) {
            // With a whole page of new rows before the first, it would look as if offsets were ignored.
            list.insert(0);
            let (lasting, mut changes) = (&list - &BTreeSet::from_iter(changes.clone()), changes.into_iter());
            let rows = read(|offset, _| {
                let page = list.iter().copied().skip(offset).take(cap).collect();
                changes.next().into_iter().for_each(|row| _ = list.remove(&row) || list.insert(row));
                page
            });
            let rows = rows.unwrap();
            prop_assert!(rows.windows(2).all(|pair| pair[0] < pair[1]) && lasting.iter().all(|row| rows.contains(row)));
        }
    }
}
