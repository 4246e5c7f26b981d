//! Lets one command at a time change a flow.
//!
//! A command takes the lock at its first write, and only if no other has had it since the command began. So all that it
//! has read still holds, and one that merely waits keeps nobody out. A holder that falls silent loses the lock. Should it
//! wake, it finds that out before its next write, and at the latest before it reports success.

use std::sync::OnceLock;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::{CommandError, FlowAdmin, POLL, now};
use crate::state::map::{CommandId, CommandRecord, Key};

const RENEWAL: Duration = Duration::from_secs(1);
/// A holder that writes nothing for this long counts as dead.
const SILENCE: Duration = Duration::from_secs(10);

type LockHolder = Option<(CommandId, CommandRecord)>;

pub(crate) struct CommandLock<'a> {
    mirror: &'a FlowAdmin,
    name: &'static str,
    /// Then it is never taken, and waits for nobody.
    dry_run: bool,
    /// The command that had ended, or fallen silent, when this one began.
    previous: LockHolder,
    id: OnceLock<CommandId>,
}

impl<'a> CommandLock<'a> {
    /// Runs the command `name`, which must call [`Self::hold`] before each change.
    pub async fn around<T>(
        mirror: &'a FlowAdmin,
        name: &'static str,
        dry_run: bool,
        command: impl AsyncFnOnce(&Self) -> Result<T, CommandError>,
    ) -> Result<T, CommandError> {
        let previous = if dry_run { None } else { await_silence(mirror).await? };
        let (lock, over) = (Self { mirror, name, dry_run, previous, id: OnceLock::new() }, CancellationToken::new());
        let working = async {
            let _stop_renewing = over.clone().drop_guard();
            over.run_until_cancelled(Box::pin(command(&lock))).await
        };
        let renewing = async {
            let _stop_working = over.clone().drop_guard();
            lock.renew(&over).await
        };
        let (outcome, renewed) = tokio::join!(working, renewing);
        renewed?;
        if lock.id.get().is_some() {
            lock.write(true).await;
            lock.check()?;
        }
        outcome.unwrap_or_else(|| Err(CommandError::Failed(format!("`tain {name}` was cut short"))))
    }

    /// Takes the lock, or makes sure that this command still has it. The map topic must exist.
    pub async fn hold(&self) -> Result<(), CommandError> {
        if self.dry_run {
            return Ok(());
        }
        self.mirror.read_map().await?;
        self.check()?;
        if self.id.get().is_some() {
            return Ok(());
        }
        let round = self.previous.as_ref().map_or(0, |(id, _)| id.round).saturating_add(1);
        let id = CommandId { round, token: Uuid::new_v4() };
        let map = &self.mirror.map;
        let earlier = Vec::from_iter(map.state().commands().before(id).map(|id| Key::Command(id).tombstone()));
        let _ = self.id.set(id);
        map.write(&[vec![Key::Command(id).with(&self.record(false))], earlier].concat()).await?;
        self.check()
    }

    /// Fails if the map, as far as it has been read, shows that another command has come between.
    fn check(&self) -> Result<(), CommandError> {
        let latest = self.mirror.map.state().commands().latest();
        match (latest, self.id.get()) {
            (Some((id, other)), Some(ours)) if id > *ours => Err(CommandError::Failed(format!(
                "{other} has taken over {}, so this {} has stopped and may have been undone; see what stands with \
                 `tain failback --dry-run`",
                self.mirror.flow(),
                self.name,
            ))),
            (Some(latest), None) if !self.dry_run && Some(&latest) != self.previous.as_ref() => {
                Err(CommandError::Failed(format!(
                    "nothing was changed: {} has worked on {} since this {} began; run this again if it is still wanted",
                    latest.1,
                    self.mirror.flow(),
                    self.name,
                )))
            }
            _ => Ok(()),
        }
    }

    /// A write is never cancelled, or it could land behind the one that ends the command.
    async fn renew(&self, over: &CancellationToken) -> Result<(), CommandError> {
        while over.run_until_cancelled(sleep(RENEWAL)).await.is_some() {
            self.check()?;
            self.write(false).await;
        }
        Ok(())
    }

    /// A failure costs only the lock, which [`Self::check`] then notices.
    async fn write(&self, ended: bool) {
        let Some(&id) = self.id.get() else { return };
        if let Err(error) = self.mirror.map.write(&[Key::Command(id).with(&self.record(ended))]).await {
            tracing::warn!("cannot tell other commands whether this one runs: {error}");
        }
    }

    fn record(&self, ended: bool) -> CommandRecord {
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        CommandRecord { name: self.name.to_owned(), host, pid: std::process::id(), at: now(), ended }
    }
}

/// Gives the latest command once it is known not to run. Any new record of a command shows that one does.
async fn await_silence(mirror: &FlowAdmin) -> Result<LockHolder, CommandError> {
    mirror.read_map().await?;
    let latest = || mirror.map.state().commands().latest();
    let (found, began) = (latest(), Instant::now());
    let Some((_, holder)) = found.as_ref().filter(|(_, holder)| holder.may_be_running(now())) else { return Ok(found) };
    mirror.progress.begin(&format!("Finding out whether {holder} still runs"), None);
    while began.elapsed() < SILENCE {
        sleep(POLL).await;
        mirror.read_map().await?;
        if let Some((_, other)) = latest().filter(|latest| Some(latest) != found.as_ref()) {
            return Err(CommandError::Failed(format!(
                "nothing was changed: {other} is at work on {}; let it end, or stop it, and run this again",
                mirror.flow(),
            )));
        }
    }
    tracing::warn!("{holder} has been silent for {SILENCE:?}, and may not have finished; going on in its place");
    Ok(found)
}
