//! `tain status`: a running cluster's members, connectors, tasks and problems.

mod snapshot;
mod text;

use tain_kafka::epoch_millis;
use tain_rest_api::{Client, ClientError};

use self::snapshot::Snapshot;
use super::Exit;
use super::remote::Remote;
use super::watch::{self, Watchable};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    remote: Remote,
    /// Refresh every two seconds until interrupted
    #[arg(long)]
    watch: bool,
    /// Print JSON; with --watch, one line per refresh
    #[arg(long)]
    json: bool,
}

pub(super) async fn run(arguments: Arguments) -> Result<(), Exit> {
    let client = arguments.remote.client().map_err(Exit::usage)?;
    watch::show::<Snapshot>(&client, arguments.watch, arguments.json).await
}

impl Watchable for Snapshot {
    async fn take(client: &Client) -> Result<Self, ClientError> {
        Snapshot::take(client).await
    }

    fn is_ok(&self) -> bool {
        self.ok
    }

    fn render(&self) -> String {
        text::render(self, epoch_millis())
    }
}
