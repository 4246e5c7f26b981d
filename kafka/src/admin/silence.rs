//! Cuts work short once a whole cluster has fallen silent, which its calls' own timeouts take a minute to show.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use crate::{Client, Error, Result};

/// Far longer than it takes to turn from a silent broker to another.
const PATIENCE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_secs(1);

impl Client {
    /// For work that someone waits for, and that needs this cluster. It may take any time while some broker answers.
    pub async fn unless_silent<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        tokio::select! {
            biased;
            done = Box::pin(work) => Ok(done),
            error = self.silence() => Err(error),
        }
    }

    async fn silence(&self) -> Error {
        loop {
            let cause = format!("no answer in {} s", PATIENCE.as_secs());
            let mut failure = Error::Unreachable { place: self.alias().to_owned(), cause };
            let answer = async {
                while let Err(error) = self.metadata(Some(&[])).await {
                    failure = error;
                    sleep(PAUSE).await;
                }
            };
            if timeout(PATIENCE, answer).await.is_err() {
                return failure;
            }
            sleep(PAUSE).await;
        }
    }
}
