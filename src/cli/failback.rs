//! `tain failback`: moves what was failed over back to the source.

use tain_mirror::failover::fail_back;

use super::Exit;
use super::moves::MoveArguments;

const EXAMPLES: &str = "\
Examples:
  Name the flow as for the failover. Once the applications have stopped on B, bring everything home:
    tain failback mm2.properties --flow 'A->B' --drain
  Move one group back:
    tain failback mm2.properties --flow 'A->B' --groups billing

Exits 0 when every group in scope has moved; until then copying stays stopped.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(flatten)]
    moves: MoveArguments,
}

pub(super) async fn run(Arguments { moves }: Arguments) -> Result<(), Exit> {
    moves.run(fail_back).await
}
