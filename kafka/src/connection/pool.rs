//! One shared connection per address.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::time::Instant;

use crate::{Connection, Result};

/// The outcome of the latest attempt to connect, and when it ended.
type Slot = tokio::sync::Mutex<Option<(Result<Connection>, Instant)>>;

#[derive(Debug, Default)]
pub(crate) struct Pool(Mutex<HashMap<String, Arc<Slot>>>);

impl Pool {
    /// Callers that arrive during an attempt share its outcome, so a dead broker costs them one timeout.
    pub async fn get(&self, address: &str, open: impl Future<Output = Result<Connection>>) -> Result<Connection> {
        let asked = Instant::now();
        let slot = self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(address.into()).or_default().clone();
        let mut latest = slot.lock().await;
        match &*latest {
            Some((Ok(connection), _)) if !connection.is_closed() => return Ok(connection.clone()),
            Some((Err(error), failed)) if *failed > asked => return Err(error.clone()),
            _ => {}
        }
        let outcome = open.await;
        *latest = Some((outcome.clone(), Instant::now()));
        outcome
    }

    pub fn retain(&self, is_wanted: impl Fn(&str) -> bool) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).retain(|address, _| is_wanted(address));
    }
}
