//! `tain failover`: moves groups, topics or a whole flow to the target.

use tain_mirror::failover::fail_over;

use super::Exit;
use super::moves::MoveArguments;

const EXAMPLES: &str = "\
Examples:
  The source is lost. Stop the whole flow, and move every group:
    tain failover mm2.properties --flow 'A->B'
  Move one application's consumers once they have stopped, while copying goes on:
    tain failover mm2.properties --flow 'A->B' --groups billing --drain
  Stop copying a topic once its producers have stopped, so that they can start on B:
    tain failover mm2.properties --flow 'A->B' --topics orders --drain

Exits 0 when every group in scope has moved. Running it again moves no group twice.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(flatten)]
    moves: MoveArguments,
}

pub(super) async fn run(Arguments { moves }: Arguments) -> Result<(), Exit> {
    moves.run(fail_over).await
}
