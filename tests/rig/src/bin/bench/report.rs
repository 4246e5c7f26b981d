//! Results as a Markdown table, with Tain's ratio to each other engine.

use clap::ValueEnum;
use comfy_table::presets::ASCII_MARKDOWN;
use comfy_table::{CellAlignment, Table};

use crate::contender::Contender;

/// A title, and the decimal places of the figures under it.
pub type Column = (&'static str, usize);

pub fn mebibytes(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}

/// As it is written on the command line.
pub fn name_of(value: impl ValueEnum) -> String {
    value.to_possible_value().expect("no value is skipped").get_name().to_owned()
}

/// The value that a `share` of `values` does not exceed.
pub fn percentile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut sorted: Vec<_> = values.into_iter().collect();
    sorted.sort_by(f64::total_cmp);
    let rank = (sorted.len() as f64 * share).ceil() as usize;
    sorted.get(rank.saturating_sub(1)).copied().unwrap_or(f64::NAN)
}

pub fn compare<const N: usize>(title: &str, columns: [Column; N], results: &[(Contender, [f64; N])]) {
    let mut table = table("Engine", columns, results.iter().map(|(contender, row)| (name_of(*contender), *row)));
    let (tain, others): (Vec<_>, Vec<_>) = results.iter().partition(|(contender, _)| *contender == Contender::Tain);
    if let Some((_, ours)) = tain.first() {
        for (contender, theirs) in others {
            let ratios = ours.iter().zip(theirs).map(|(a, b)| cell(a / b, 3, "x"));
            table.add_row([format!("tain / {}", name_of(contender))].into_iter().chain(ratios));
        }
    }
    println!("\n{title}\n\n{table}\n");
}

pub fn table<const N: usize>(
    subject: &str,
    columns: [Column; N],
    rows: impl IntoIterator<Item = (String, [f64; N])>,
) -> Table {
    let mut table = Table::new();
    table.load_style(ASCII_MARKDOWN).set_header([subject].into_iter().chain(columns.map(|(title, _)| title)));
    table.column_iter_mut().skip(1).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    for (name, figures) in rows {
        let cells = figures.into_iter().zip(columns).map(|(figure, (_, places))| cell(figure, places, ""));
        table.add_row([name].into_iter().chain(cells));
    }
    table
}

/// Empty for a figure that does not apply.
fn cell(figure: f64, places: usize, unit: &str) -> String {
    if figure.is_finite() { format!("{figure:.places$}{unit}") } else { String::new() }
}
