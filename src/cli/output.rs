//! How commands print: tables and paragraphs for people, JSON for programs.

use std::fmt::Display;
use std::io::{self, Write};

use comfy_table::{Table, presets};
use serde::Serialize;
pub use tain_mirror::flow::{age, ago, counted};

/// Prints `report` as JSON, or else what `text` makes of it.
pub fn print<T: Serialize>(report: &T, json: bool, text: impl FnOnce(&T) -> String) -> io::Result<()> {
    show(&if json { serde_json::to_string_pretty(report)? } else { text(report) }).map(drop)
}

/// False once the reader has gone, as `head` does.
pub fn show(text: &str) -> io::Result<bool> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        outcome => outcome.map(|()| true),
    }
}

/// Names and causes come from users and brokers, and must not drive the terminal.
pub fn plain(text: &impl Display) -> String {
    text.to_string().replace(char::is_control, " ")
}

pub fn paragraph(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| plain(&line)).collect::<Vec<_>>().join("\n")
}

/// Empty when there are no rows.
pub fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows.map(|row| row.map(|cell| plain(&cell))));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    if table.is_empty() { String::new() } else { table.trim_fmt() }
}

/// Puts a blank line between the parts that are not empty.
pub fn blocks(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

/// A table's cell.
pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}
