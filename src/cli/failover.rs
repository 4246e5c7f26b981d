//! `tain failover`: moves groups, topics or a whole flow to the target.

use clap::builder::NonEmptyStringValueParser;
use tain_rest_api::types::{DrillOrder, FailoverOrder, OrderRequest};

use super::Exit;
use super::moves::{MoveArguments, render};

const EXAMPLES: &str = "\
Examples:
  The source is lost. Stop the whole flow, and move every group:
    tain failover mm2.properties --flow 'A->B'
  See what that would do, and which rights it would grant on B:
    tain failover mm2.properties --flow 'A->B' --acls --dry-run
  Move one application's consumers once they have stopped, while copying goes on:
    tain failover mm2.properties --flow 'A->B' --groups billing --drain
  Stop copying a topic once its producers have stopped, so that they can start on B:
    tain failover mm2.properties --flow 'A->B' --topics orders --drain
  Rehearse: place billing's offsets under the group drill-billing, and leave everything else as it is:
    tain failover mm2.properties --flow 'A->B' --groups billing --as-group drill-

Exits 0 when every group in scope has moved, with state that Tain vouches for. Running it again moves no group twice.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(flatten)]
    moves: MoveArguments,
    /// Rehearse: commit under group names that start with PREFIX, and mark or stop nothing
    #[arg(long, value_name = "PREFIX", value_parser = NonEmptyStringValueParser::new(), conflicts_with_all = ["drain", "acls"])]
    as_group: Option<String>,
    /// After a drill, delete the stand-ins whose names start with that prefix, and the topics made for them
    #[arg(long, requires = "as_group", conflicts_with_all = ["topics", "ignore_local"])]
    clean_up: bool,
    /// Also grant on the target the rights that the moved topics and groups had on the source
    #[arg(long)]
    acls: bool,
}

pub(super) async fn run(Arguments { moves, as_group, clean_up, acls }: Arguments) -> Result<(), Exit> {
    let MoveArguments { flow, groups, topics, drain, timeout, ignore_local, dry_run } = moves;
    let timeout = drain.then_some(timeout);
    let request = match as_group {
        Some(as_group) => OrderRequest::Drill(DrillOrder {
            groups,
            topics,
            as_group,
            clean_up,
            ignore_local,
            dry_run,
            ..Default::default()
        }),
        None => OrderRequest::Failover(FailoverOrder {
            groups,
            topics,
            drain,
            timeout,
            ignore_local,
            acls,
            dry_run,
            ..Default::default()
        }),
    };
    flow.order(request, render).await
}
