//! Shows what a running cluster says, once or again and again.

use std::io::{self, IsTerminal};
use std::time::Duration;

use serde::Serialize;
use serde_json::json;
use tain_rest_api::{Client, ClientError};

use super::remote::Remote;
use super::{Exit, output};

const REFRESH: Duration = Duration::from_secs(2);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    remote: Remote,
    /// Refresh every two seconds until interrupted
    #[arg(long)]
    watch: bool,
    /// Print everything as JSON; with --watch, one line per refresh
    #[arg(long)]
    json: bool,
}

pub(super) trait Watchable: Serialize + Sized {
    async fn take(client: &Client) -> Result<Self, ClientError>;

    /// False makes the exit status 1.
    fn is_ok(&self) -> bool;

    fn render(&self) -> String;
}

pub(super) async fn show<T: Watchable>(arguments: Arguments) -> Result<(), Exit> {
    let (client, json) = (arguments.remote.client().map_err(Exit::usage)?, arguments.json);
    if arguments.watch {
        return watch::<T>(&client, json).await;
    }
    let answer = T::take(&client).await?;
    output::print(&answer, json, T::render)?;
    if answer.is_ok() { Ok(()) } else { Err(Exit::Finding) }
}

/// Outlasts a worker that is down, since that is when people watch.
async fn watch<T: Watchable>(client: &Client, json: bool) -> Result<(), Exit> {
    let clear = if !json && io::stdout().is_terminal() { CLEAR_SCREEN } else { "" };
    loop {
        let frame = match T::take(client).await {
            Ok(answer) if json => serde_json::to_string(&answer)?,
            Ok(answer) => answer.render() + "\n",
            Err(error) if json => json!({ "ok": false, "error": error.to_string() }).to_string(),
            Err(error) => output::plain(&error),
        };
        if !output::show(&format!("{clear}{frame}"))? {
            return Ok(());
        }
        tokio::time::sleep(REFRESH).await;
    }
}

/// `None` where the worker has no such route, as a Java worker has none of Tain's.
pub(super) fn if_served<T>(answer: Result<T, ClientError>) -> Result<Option<T>, ClientError> {
    match answer {
        Err(error) if error.is_not_found() => Ok(None),
        answer => answer.map(Some),
    }
}
