//! Puts lists, counts and times into few words, for logs and messages.

use std::fmt::Display;

/// Up to a handful of `items`, and how many more there are.
pub fn some_of<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    up_to(5, items)
}

pub fn up_to<T: Display>(most: usize, items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(most).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn age(seconds: u64) -> String {
    match seconds {
        0..120 => format!("{seconds} s"),
        120..7200 => format!("{} min", seconds / 60),
        _ => format!("{} h", seconds / 3600),
    }
}

/// Both times are in milliseconds since 1970.
pub fn ago(then: u64, now: u64) -> String {
    format!("{} ago", age(now.saturating_sub(then) / 1000))
}
