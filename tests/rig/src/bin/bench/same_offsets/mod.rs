//! What `tain.offsets=same` costs: on plain topics beside the default mode, and for each kind of gap.

mod gaps;
mod overhead;
mod padding;
mod segments;

use std::sync::LazyLock;

use anyhow::Result;
use clap::{Args, ValueEnum};

use crate::brokers;

/// The line for Tain's file.
static SAME: LazyLock<[(String, String); 1]> =
    LazyLock::new(|| [("src->dst.tain.offsets".to_owned(), "same".to_owned())]);

#[derive(Args)]
pub struct Options {
    #[arg(long, value_delimiter = ',', default_value = "backlog,live,padding,gaps")]
    parts: Vec<Part>,
    /// How often each mode copies the backlog. Live traffic gets a third as many rounds.
    #[arg(long, default_value_t = 15, value_parser = clap::value_parser!(u8).range(2..))]
    rounds: u8,
    /// Multiplies every number of records, offsets and transactions.
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// How long a round of live traffic is measured, and at most the filling of each kind of gap.
    #[arg(long, default_value_t = 8, value_parser = clap::value_parser!(u64).range(1..))]
    seconds: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Part {
    /// The lz4 backlog, in both modes.
    Backlog,
    /// Small live batches, in both modes.
    Live,
    /// A deleted head of 500 million offsets, beside a live stream.
    Padding,
    /// Small transactions, a large aborted one, and a large compacted gap.
    Gaps,
}

impl Options {
    fn scaled(&self, count: usize) -> usize {
        ((count as f64 * self.scale) as usize).max(1)
    }
}

pub fn run(options: &Options) -> Result<()> {
    let clusters = brokers::start(1, |shape| shape.set("transaction.partition.verification.enable", false));
    // This restarts the source, and so comes before anything has warmed it up.
    let sparse = segments::write(&clusters[0], options.scaled(500_000_000) as i64, options.scaled(50_000_000) as i64)?;
    options.parts.iter().try_for_each(|part| match part {
        Part::Backlog => overhead::of_a_backlog(&clusters, options),
        Part::Live => overhead::of_live_traffic(&clusters, options),
        Part::Padding => padding::run(&clusters, &sparse.deleted_head, options),
        Part::Gaps => gaps::run(&clusters, &sparse.compacted_gap, options),
    })
}
