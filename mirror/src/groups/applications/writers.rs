//! Tells by a topic's producers whether an application writes it, where no name does.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tain_kafka::batch::Producer;
use tain_kafka::{Error, TopicPartition};
use uuid::Uuid;

use crate::groups::Groups;
use crate::state::map::MapError;

/// The producer ids that the source remembers, by topic. It has none before Kafka 2.8.
#[derive(Default)]
pub(super) struct Writers(BTreeMap<Arc<str>, BTreeSet<i64>>);

impl Writers {
    /// A mirror's producer writes any topic, and so is left out.
    pub async fn of(groups: &Groups, partitions: &[TopicPartition]) -> Result<Self, MapError> {
        let (origins, mut writers) = (groups.reader.opposite.source_origins().await?, Self::default());
        for (partition, producers) in groups.context.source_reader.describe_producers(partitions).await {
            let producers = match producers {
                Err(Error::Unsupported { .. }) => break,
                // Such a topic cannot be mirrored either, and that is reported.
                Err(error) if error.code().is_some_and(|code| code.is_authorization()) => continue,
                producers => producers?.into_iter().map(|it| Producer { id: it.producer_id, epoch: it.producer_epoch }),
            };
            let authors = origins.authors(&partition);
            let local = producers.filter(|it| authors.origin(*it).is_none()).map(|it| it.id);
            writers.0.entry(partition.topic).or_default().extend(local);
        }
        Ok(writers)
    }

    pub fn has_any(&self, topic: &str) -> bool {
        self.0.get(topic).is_some_and(|ids| !ids.is_empty())
    }

    /// The other topics that the producers of the application's `own` topics have written.
    pub async fn written_by(
        &self,
        groups: &Groups,
        group: &str,
        own: impl Fn(&str) -> bool,
    ) -> Result<BTreeSet<Arc<str>>, Error> {
        let mut ours = BTreeSet::from_iter(self.0.iter().filter(|it| own(it.0)).flat_map(|it| it.1).copied());
        // A thread that has only stateless tasks writes no internal topic, but its transactional id tells.
        let others = Vec::from_iter(&BTreeSet::from_iter(self.0.values().flatten().copied()) - &ours);
        if !others.is_empty() {
            match groups.context.source.list_transactions(&others).await {
                Err(Error::Unsupported { .. }) => {}
                named => ours.extend(named?.into_iter().filter(|it| is_of_application(&it.1, group)).map(|it| it.0)),
            }
        }
        let written = self.0.iter().filter(|(topic, ids)| !own(topic) && !ids.is_disjoint(&ours));
        Ok(written.map(|(topic, _)| topic.clone()).collect())
    }
}

/// Streams puts the process's id behind the application's.
fn is_of_application(transactional_id: &str, group: &str) -> bool {
    let rest = transactional_id.strip_prefix(group).and_then(|rest| rest.strip_prefix('-')?.get(..36));
    rest.is_some_and(|process| Uuid::try_parse(process).is_ok())
}
