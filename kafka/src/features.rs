//! What an old broker or a hosted service may lack, as its list of requests shows.

use std::collections::BTreeSet;

use kafka_protocol::messages::ApiKey;

use crate::{Client, Connection, Result, reader, writer};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Feature {
    TopicIds,
    /// In metadata and in commits. Batches have them from Kafka 0.11 on.
    LeaderEpochs,
    /// Without it, an epoch's end is searched for in the log, which takes the Read right.
    EpochLookup,
    FetchSessions,
    ConfigChanges,
    IncrementalConfigChanges,
    Idempotence,
    Zstd,
    /// Saying what a principal may do (KIP-430).
    RightsLookup,
}

impl Feature {
    const ALL: [Self; 9] = [
        Self::TopicIds,
        Self::LeaderEpochs,
        Self::EpochLookup,
        Self::FetchSessions,
        Self::ConfigChanges,
        Self::IncrementalConfigChanges,
        Self::Idempotence,
        Self::Zstd,
        Self::RightsLookup,
    ];
}

impl Connection {
    pub(crate) fn has(&self, feature: Feature) -> bool {
        match feature {
            Feature::TopicIds => self.offers(ApiKey::Metadata, 10),
            Feature::LeaderEpochs => self.offers(ApiKey::Metadata, 7),
            // Earlier versions are for brokers alone.
            Feature::EpochLookup => self.offers(ApiKey::OffsetForLeaderEpoch, 3),
            Feature::FetchSessions => self.offers(ApiKey::Fetch, reader::SESSIONS),
            Feature::ConfigChanges => {
                self.offers(ApiKey::AlterConfigs, 0) || self.has(Feature::IncrementalConfigChanges)
            }
            Feature::IncrementalConfigChanges => self.offers(ApiKey::IncrementalAlterConfigs, 0),
            Feature::Idempotence => self.offers(ApiKey::InitProducerId, 0),
            Feature::Zstd => self.offers(ApiKey::Produce, writer::ZSTD),
            Feature::RightsLookup => self.offers(ApiKey::Metadata, 8),
        }
    }
}

impl Client {
    /// By any one broker.
    pub async fn missing_features(&self) -> Result<BTreeSet<Feature>> {
        let broker = self.any_connection().await?;
        Ok(Feature::ALL.into_iter().filter(|feature| !broker.has(*feature)).collect())
    }
}
