//! Tries several ways to a cluster, so that a silent one costs a moment and not a time-out.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;

use crate::{Error, Result};

/// How long one attempt may stay silent before the next begins beside it.
const HEAD_START: Duration = Duration::from_millis(500);

/// The first success of `attempts`, begun in order. Of several failures, one that waiting cannot mend says the most.
pub(crate) async fn first_success<T>(
    place: &str,
    attempts: impl IntoIterator<Item: Future<Output = Result<T>>>,
) -> Result<T> {
    let (mut untried, mut begun) = (attempts.into_iter(), FuturesUnordered::new());
    let mut failure = Error::Unreachable { place: place.into(), cause: "it has no address".into() };
    loop {
        begun.extend(untried.next());
        match tokio::time::timeout(HEAD_START, begun.next()).await {
            Ok(Some(Ok(success))) => return Ok(success),
            Ok(Some(Err(error))) if failure.is_retriable() => failure = error,
            Ok(None) => return Err(failure),
            Ok(Some(Err(_))) | Err(_) => {}
        }
    }
}
