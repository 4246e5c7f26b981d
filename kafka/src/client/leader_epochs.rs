//! Keeps metadata from going back to a leader that has been deposed (KIP-320).
//!
//! A broker that is cut off from its controller goes on naming itself, and its log then looks truncated.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

use crate::{Metadata, TopicId};

/// A cluster that is restored from a backup does go back, and is believed after this long.
const REMEMBERED_FOR: Duration = Duration::from_secs(300);

/// By topic, each partition's latest epoch, and when a listing last had them all.
#[derive(Debug, Default)]
pub(super) struct LeaderEpochs {
    topics: HashMap<TopicId, (Vec<i32>, Instant)>,
    swept_at: Option<Instant>,
}

impl LeaderEpochs {
    /// Takes the deposed leaders out of `metadata`, and says whether there were any.
    pub fn drop_deposed(&mut self, metadata: &mut Metadata, now: Instant) -> bool {
        if self.swept_at.is_none_or(|at| now - at >= REMEMBERED_FOR) {
            self.topics.retain(|_, (_, seen_at)| now - *seen_at < REMEMBERED_FOR);
            self.swept_at = Some(now);
        }
        let mut is_stale = false;
        for topic in metadata.topics.values_mut() {
            let Some(id) = topic.id else { continue };
            let (epochs, seen_at) = self.topics.entry(id).or_insert((Vec::new(), now));
            if now - *seen_at >= REMEMBERED_FOR {
                epochs.clear();
            }
            epochs.resize(epochs.len().max(topic.partitions.len()), -1);
            let mut is_current = true;
            for (partition, latest) in topic.partitions.iter_mut().zip(epochs) {
                if (0..*latest).contains(&partition.leader_epoch) {
                    (partition.leader, is_current) = (None, false);
                }
                *latest = partition.leader_epoch.max(*latest);
            }
            if is_current {
                *seen_at = now;
            }
            is_stale |= !is_current;
        }
        is_stale
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{PartitionMetadata, TopicMetadata};

    #[test]
    fn a_leader_of_an_earlier_epoch_is_not_believed_unless_the_topic_is_new_or_that_lasts() {
        let (mut epochs, start) = (LeaderEpochs::default(), Instant::now());
        let mut is_led = |id, leader_epoch, seconds| {
            let partitions = vec![PartitionMetadata { leader: Some(1), leader_epoch, replicas: 2 }];
            let topic = TopicMetadata { id: Some(TopicId::from_u128(id)), error: None, partitions };
            let mut metadata = Metadata { topics: [("t".into(), topic)].into(), ..Metadata::default() };
            let is_stale = epochs.drop_deposed(&mut metadata, start + Duration::from_secs(seconds));
            assert_eq!(is_stale, metadata.topics["t"].partitions[0].leader.is_none());
            !is_stale
        };
        assert!(is_led(1, 4, 0) && is_led(1, 4, 1) && is_led(1, -1, 1));
        assert!(!is_led(1, 3, 2) && !is_led(1, 3, 299));
        assert!(is_led(2, 0, 299) && is_led(1, 3, 301));
    }
}
