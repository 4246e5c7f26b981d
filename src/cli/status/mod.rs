//! `tain status`: a running cluster's members, connectors, tasks and problems.

mod snapshot;
mod text;

use std::io::{self, IsTerminal};
use std::time::Duration;

use serde_json::json;
use tain_rest_api::Client;

use self::snapshot::Snapshot;
use super::Exit;
use super::output::{plain, show};
use super::remote::Remote;
use crate::clock;

const REFRESH: Duration = Duration::from_secs(2);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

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
    if arguments.watch {
        return watch(&client, arguments.json).await;
    }
    let snapshot = Snapshot::take(&client).await?;
    show(&if arguments.json {
        serde_json::to_string_pretty(&snapshot)?
    } else {
        text::render(&snapshot, clock::now())
    })?;
    if snapshot.ok { Ok(()) } else { Err(Exit::Finding) }
}

/// Outlasts a worker that is down, since that is when people watch.
async fn watch(client: &Client, json: bool) -> Result<(), Exit> {
    let clear = if !json && io::stdout().is_terminal() { CLEAR_SCREEN } else { "" };
    loop {
        let frame = match Snapshot::take(client).await {
            Ok(snapshot) if json => serde_json::to_string(&snapshot)?,
            Ok(snapshot) => text::render(&snapshot, clock::now()) + "\n",
            Err(error) if json => json!({ "ok": false, "error": error.to_string() }).to_string(),
            Err(error) => plain(&error),
        };
        if !show(&format!("{clear}{frame}"))? {
            return Ok(());
        }
        tokio::time::sleep(REFRESH).await;
    }
}
