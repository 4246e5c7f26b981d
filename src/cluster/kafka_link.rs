//! Connections to Kafka that are the cluster's alone, and that are given up when they fall silent.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tain_kafka::{Client, Error, Result};

pub struct KafkaLink(Mutex<Client>);

impl KafkaLink {
    /// Connects like `client`, but shares no connection with it, nor the threads that serve them.
    pub fn like(client: &Client) -> Self {
        Self(Mutex::new(unconnected(client)))
    }

    /// A connection to a vanished broker would otherwise hold us up for `request.timeout.ms`.
    pub async fn within<T, F>(&self, limit: Duration, request: impl FnOnce(Client) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let client = self.client().clone();
        tokio::time::timeout(limit, request(client.clone())).await.unwrap_or_else(|_| {
            *self.client() = unconnected(&client);
            Err(Error::Disconnected { place: client.alias().to_owned(), cause: format!("no answer in {limit:?}") })
        })
    }

    fn client(&self) -> MutexGuard<'_, Client> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn unconnected(client: &Client) -> Client {
    Client::new(client.alias(), client.settings().clone())
}

pub fn is_denial(error: &Error) -> bool {
    error.code().is_some_and(|code| code.is_authorization())
}
