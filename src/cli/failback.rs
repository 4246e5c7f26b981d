//! `tain failback`: moves what was failed over back to the source.

use tain_rest_api::types::{FailbackOrder, OrderRequest, RestoreOrder, Stranded};

use super::Exit;
use super::moves::{MoveArguments, render};

const EXAMPLES: &str = "\
Examples:
  Name the flow as for the failover. Once the applications have stopped on B, bring everything back:
    tain failback mm2.properties --flow 'A->B' --restore --drain
  While they still work on B, copy back what is there so far, and fail nothing back:
    tain failback mm2.properties --flow 'A->B' --copy-only
  Also copy what was stranded on A to B now, so that stateful applications read it there:
    tain failback mm2.properties --flow 'A->B' --copy-only --stranded copy
  Move one group back:
    tain failback mm2.properties --flow 'A->B' --groups billing

Exits 0 when every group in scope has moved; until then copying stays stopped.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(flatten)]
    moves: MoveArguments,
    /// First copy back what only the target has: records written there, and copies whose originals are lost
    #[arg(long, group = "waiting")]
    restore: bool,
    /// Only restore: move no group and clear no mark, so that the applications can stay on the target
    #[arg(long, group = "waiting", conflicts_with_all = ["drain", "ignore_local"])]
    copy_only: bool,
    /// Go on even where that leaves records on the target for good, as on a compacted topic
    #[arg(long, conflicts_with_all = ["restore", "copy_only"])]
    no_restore: bool,
    /// What becomes of records that never reached the target [default: copy, but a compacted topic may need a choice]
    #[arg(long, value_enum)]
    stranded: Option<StrandedChoice>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum StrandedChoice {
    /// The mirror copies them late, behind the records that were written on the target. On a compacted topic, a key
    /// that was also written there keeps the target's value
    Copy,
    /// They stay on the source alone
    Skip,
}

pub(super) async fn run(Arguments { moves, restore, copy_only, no_restore, stranded }: Arguments) -> Result<(), Exit> {
    let stranded = stranded.map(|choice| match choice {
        StrandedChoice::Copy => Stranded::Copy,
        StrandedChoice::Skip => Stranded::Skip,
    });
    let MoveArguments { flow, groups, topics, drain, timeout, ignore_local, dry_run } = moves;
    let timeout = (drain || restore || copy_only).then_some(timeout);
    let request = match copy_only {
        true => {
            OrderRequest::Restore(RestoreOrder { groups, topics, stranded, timeout, dry_run, ..Default::default() })
        }
        false => OrderRequest::Failback(FailbackOrder {
            groups,
            topics,
            drain,
            timeout,
            ignore_local,
            restore,
            no_restore,
            stranded,
            dry_run,
            ..Default::default()
        }),
    };
    flow.order(request, render).await
}
