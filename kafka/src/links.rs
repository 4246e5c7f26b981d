//! The connections that carry one reader's or one writer's requests.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};

use crate::budget::LEASED_FROM;
use crate::reader::{Fetch, FetchReply};
use crate::writer::{Produce, ProduceReply};
use crate::{BrokerId, Client, Connection, Error, Reservation, Result};

/// A larger request is worth another thread, which encrypts and writes it.
const SMALL_REQUEST_BYTES: usize = 64 << 10;
/// A connection is busy while its requests are fewer than this many looks apart.
const BUSY_WITHIN_LOOKS: u32 = 3;

/// One connection per broker, made on first use and again after it breaks.
pub struct Links {
    client: Client,
    links: BTreeMap<BrokerId, Link>,
}

#[derive(Default)]
struct Link {
    /// Unset while connecting, and `None` if that failed.
    connection: Arc<OnceLock<Option<Connection>>>,
    /// When the last request but one was sent, and when the last.
    sent: [Option<Instant>; 2],
}

impl Link {
    fn connection(&self) -> Option<&Connection> {
        self.connection.get()?.as_ref().filter(|connection| !connection.is_closed())
    }

    fn is_busy(&self, within: Duration, now: Instant) -> bool {
        let [Some(earlier), Some(last)] = self.sent else { return false };
        last - earlier < within && now - last < within
    }
}

impl Links {
    pub fn new(client: Client) -> Self {
        Self { client, links: BTreeMap::new() }
    }

    pub fn fetch(
        &mut self,
        fetch: Fetch,
        reservation: Reservation,
        now: Instant,
    ) -> BoxFuture<'static, Result<FetchReply>> {
        let timeout = self.client.settings().request_timeout;
        self.send(fetch.broker, true, now, move |connection| {
            fetch.send(connection, timeout, Some(reservation)).and_then(verify)
        })
    }

    /// Requests to one broker reach it in the order of these calls, or fail.
    pub fn produce(&mut self, produce: Produce, now: Instant) -> BoxFuture<'static, Result<ProduceReply>> {
        let (timeout, is_small) = (self.client.settings().request_timeout, produce.bytes() <= SMALL_REQUEST_BYTES);
        self.send(produce.broker, is_small, now, move |connection| produce.send(connection, timeout))
    }

    /// Where `interval` gives one, the caller offers to [look](Self::look) that often, and a busy connection's replies no
    /// longer wake it. Gives the interval that it has to keep.
    pub fn offer_looks(&self, interval: impl Fn(BrokerId) -> Option<Duration>, now: Instant) -> Option<Duration> {
        let offer = |(broker, link): (&BrokerId, &Link)| {
            let connection = link.connection()?;
            let interval = interval(*broker).filter(|interval| link.is_busy(*interval * BUSY_WITHIN_LOOKS, now));
            // A connection that had itself watched again stays so until the next request.
            let may_change = interval.is_none() || link.sent[1] == Some(now);
            if interval.is_some() != connection.is_unwatched() && may_change {
                connection.set_unwatched(interval.is_some());
            }
            interval.filter(|_| connection.is_unwatched())
        };
        self.links.iter().filter_map(offer).min()
    }

    /// Reads the replies that have come and woken no one.
    pub fn look(&self) {
        self.links.values().filter_map(Link::connection).filter(|it| it.is_unwatched()).for_each(Connection::look);
    }

    fn send<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        &mut self,
        broker: BrokerId,
        is_small: bool,
        now: Instant,
        send: impl FnOnce(&Connection) -> F + Send + 'static,
    ) -> BoxFuture<'static, Result<T>> {
        let link = self.links.entry(broker).or_default();
        link.sent = [link.sent[1], Some(now)];
        match link.connection() {
            Some(connection) if is_small => connection.write_here(|| send(connection)).boxed(),
            Some(connection) => send(connection).boxed(),
            // The request that connects holds the slot too, and may have been dropped.
            None if link.connection.get().is_none() && Arc::strong_count(&link.connection) > 1 => {
                let place = format!("{} (broker {broker})", self.client.alias());
                std::future::ready(Err(Error::Unreachable { place, cause: "still connecting".to_owned() })).boxed()
            }
            None => {
                let (client, slot) = (self.client.clone(), Arc::new(OnceLock::new()));
                link.connection = Arc::clone(&slot);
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

/// Whoever sends a reader's requests does so on one core, and reading a large reply through is work for any.
async fn verify(reply: FetchReply) -> Result<FetchReply> {
    if reply.bytes() < LEASED_FROM {
        return Ok(reply);
    }
    let unverified = reply.clone();
    Ok(tokio::spawn(async { reply.verified() }).await.unwrap_or(unverified))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scripted::{listen, settings};

    #[tokio::test]
    async fn a_request_that_is_dropped_while_it_connects_leaves_the_broker_reachable() {
        let (_never_accepts, address) = listen().await;
        let mut links = Links::new(Client::new("test", settings(&address, &[])));
        let mut request = || links.send(0, true, Instant::now(), |_| std::future::ready(Ok(())));

        let first = request();
        assert!(request().await.unwrap_err().to_string().contains("still connecting"));
        drop(first);

        assert!(request().now_or_never().is_none(), "it connects anew");
    }
}
