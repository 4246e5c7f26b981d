//! A workload's results, as a Markdown table and ratios.

use std::time::Duration;

use clap::ValueEnum;
use comfy_table::presets::ASCII_MARKDOWN;
use comfy_table::{CellAlignment, Table};

use crate::contender::Contender;
use crate::workload::Workload;

const MIB: f64 = 1024.0 * 1024.0;

pub struct Measurement {
    pub records_per_cpu_second: f64,
    pub records_per_second: f64,
    pub peak_memory_bytes: u64,
    pub stored_bytes: u64,
    /// From the start of the process.
    pub first_record: Duration,
}

/// Each column's title and decimal places, in the order of `Measurement::figures`.
const COLUMNS: [(&str, usize); 5] = [
    ("Records per CPU-second", 0),
    ("Records per second", 0),
    ("Peak MiB", 0),
    ("Stored MiB", 1),
    ("First record, s", 2),
];

impl Measurement {
    fn figures(&self) -> [f64; 5] {
        [
            self.records_per_cpu_second,
            self.records_per_second,
            self.peak_memory_bytes as f64 / MIB,
            self.stored_bytes as f64 / MIB,
            self.first_record.as_secs_f64(),
        ]
    }
}

/// As it is written on the command line.
pub fn name_of(value: impl ValueEnum) -> String {
    value.to_possible_value().expect("no value is skipped").get_name().to_owned()
}

pub fn print(workload: Workload, records: i64, source_bytes: u64, results: &[(Contender, Measurement)]) {
    let mut table = Table::new();
    table.load_style(ASCII_MARKDOWN).set_header(["Engine"].into_iter().chain(COLUMNS.map(|(title, _)| title)));
    table.column_iter_mut().skip(1).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    for (contender, measurement) in results {
        let cells =
            measurement.figures().into_iter().zip(COLUMNS).map(|(figure, (_, places))| format!("{figure:.places$}"));
        table.add_row([name_of(*contender)].into_iter().chain(cells));
    }
    let (tain, others): (Vec<_>, Vec<_>) = results.iter().partition(|(contender, _)| *contender == Contender::Tain);
    if let Some((_, ours)) = tain.first() {
        for (contender, theirs) in others {
            let ratios = ours.figures().into_iter().zip(theirs.figures()).map(|(a, b)| format!("{:.3}x", a / b));
            table.add_row([format!("tain / {}", name_of(*contender))].into_iter().chain(ratios));
        }
    }
    println!(
        "\n{}: {records} records, {:.1} MiB on the source\n\n{table}\n",
        name_of(workload),
        source_bytes as f64 / MIB
    );
}
