//! Ends the wait for a broker that its cluster has given up.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;

/// How late a broker may be before its cluster is asked about it.
const OVERDUE_AFTER: Duration = Duration::from_secs(1);

/// Gives a future that resolves once the cluster no longer lists the connection's broker.
pub(crate) type Departure = Arc<dyn Fn() -> BoxFuture<'static, ()> + Send + Sync>;

/// Waits for `answer`, which the broker may rightly hold back for `max_wait`.
pub(super) async fn unless_departed<T>(
    departure: Option<&Departure>,
    max_wait: Duration,
    answer: impl Future<Output = T>,
) -> io::Result<T> {
    let Some(departure) = departure else { return Ok(answer.await) };
    let departed = async {
        tokio::time::sleep(max_wait + OVERDUE_AFTER).await;
        departure().await;
    };
    tokio::select! {
        biased;
        answer = answer => Ok(answer),
        () = departed => Err(io::Error::other("no reply, and the cluster no longer lists the broker as alive")),
    }
}
