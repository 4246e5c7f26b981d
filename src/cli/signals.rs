//! The signals that a command obeys which runs until it is told to stop.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};

pub struct Signals {
    terminate: Signal,
    interrupt: Signal,
    hang_up: Signal,
}

impl Signals {
    /// From here on, none of them ends the process by itself.
    pub fn catch() -> io::Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
            hang_up: signal(SignalKind::hangup())?,
        })
    }

    /// Gives the name of the next that says to stop. Meanwhile it calls `reload` for each SIGHUP.
    pub async fn next(&mut self, mut reload: impl FnMut()) -> &'static str {
        loop {
            tokio::select! {
                _ = self.terminate.recv() => return "SIGTERM",
                _ = self.interrupt.recv() => return "SIGINT",
                _ = self.hang_up.recv() => reload(),
            }
        }
    }
}

/// For a command whose file holds only what it reads at its start.
pub fn cannot_reload() {
    tracing::warn!("SIGHUP received: nothing was reloaded, since every setting of this file needs a restart");
}
