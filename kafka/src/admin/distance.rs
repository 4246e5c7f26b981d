//! Measures how far away a broker is.

use std::time::{Duration, Instant};

use kafka_protocol::messages::MetadataRequest;

use crate::{BrokerId, Client, Result};

/// The quickest of several tries is the link's own delay, even when either end is busy.
const TRIES: usize = 8;

impl Client {
    /// The round trip of a request that asks the broker for no work, on an idle connection.
    pub async fn round_trip(&self, broker: BrokerId) -> Result<Duration> {
        let connection = self.connect(broker).await?;
        let mut quickest = Duration::MAX;
        for _ in 0..TRIES {
            let began = Instant::now();
            connection.call(MetadataRequest::default().with_topics(Some(Vec::new()))).await?;
            quickest = quickest.min(began.elapsed());
        }
        Ok(quickest)
    }
}
