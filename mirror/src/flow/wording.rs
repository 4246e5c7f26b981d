//! Puts long lists into few words, for logs and messages.

use std::fmt::Display;

/// Up to a handful of `items`, and how many more there are.
pub fn some_of<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    up_to(5, items)
}

pub(crate) fn up_to<T: Display>(most: usize, items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(most).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
