//! The connections that carry one reader's or one writer's requests.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use futures::FutureExt;
use futures::future::BoxFuture;

use crate::reader::{Fetch, FetchReply};
use crate::writer::{Produce, ProduceReply};
use crate::{BrokerId, Client, Connection, Error, Reservation, Result};

/// One connection per broker, made on first use and again after it breaks.
pub struct Links {
    client: Client,
    /// Unset while connecting, and `None` if that failed.
    connections: HashMap<BrokerId, Arc<OnceLock<Option<Connection>>>>,
}

impl Links {
    pub fn new(client: Client) -> Self {
        Self { client, connections: HashMap::new() }
    }

    pub fn fetch(&mut self, fetch: Fetch, reservation: Reservation) -> BoxFuture<'static, Result<FetchReply>> {
        let timeout = self.client.settings().request_timeout;
        self.send(fetch.broker, move |connection| fetch.send(connection, timeout, Some(reservation)))
    }

    /// Requests to one broker reach it in the order of these calls, or fail.
    pub fn produce(&mut self, produce: Produce) -> BoxFuture<'static, Result<ProduceReply>> {
        let timeout = self.client.settings().request_timeout;
        self.send(produce.broker, move |connection| produce.send(connection, timeout))
    }

    fn send<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        &mut self,
        broker: BrokerId,
        send: impl FnOnce(&Connection) -> F + Send + 'static,
    ) -> BoxFuture<'static, Result<T>> {
        // The request that connects holds the slot too, and may have been dropped.
        match self.connections.get(&broker).map(|slot| (slot.get(), Arc::strong_count(slot) > 1)) {
            Some((Some(Some(connection)), _)) if !connection.is_closed() => send(connection).boxed(),
            Some((None, true)) => {
                let place = format!("{} (broker {broker})", self.client.alias());
                std::future::ready(Err(Error::Unreachable { place, cause: "still connecting".to_owned() })).boxed()
            }
            _ => {
                let (client, slot) = (self.client.clone(), Arc::new(OnceLock::new()));
                self.connections.insert(broker, Arc::clone(&slot));
                async move {
                    let connection = client.connect(broker).await;
                    let reply = connection.as_ref().map(send).map_err(Clone::clone);
                    slot.get_or_init(|| connection.ok());
                    reply?.await
                }
                .boxed()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scripted::{listen, settings};

    #[tokio::test]
    async fn a_request_that_is_dropped_while_it_connects_leaves_the_broker_reachable() {
        let (_never_accepts, address) = listen().await;
        let mut links = Links::new(Client::new("test", settings(&address, &[])));
        let mut request = || links.send(0, |_| std::future::ready(Ok(())));

        let first = request();
        assert!(request().await.unwrap_err().to_string().contains("still connecting"));
        drop(first);

        assert!(request().now_or_never().is_none(), "it connects anew");
    }
}
