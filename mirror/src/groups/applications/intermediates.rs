//! Finds a Streams application's intermediate topics: those that it writes with `to` and reads again. No name gives them away.

use std::collections::BTreeSet;
use std::sync::Arc;

use tain_kafka::{Client, Error, TopicPartition};
use uuid::Uuid;

/// Those of the inputs' topics that one of the application's own producers has written. Empty before Kafka 2.8.
pub(super) async fn find(
    [admin, reader]: [&Client; 2],
    group: &str,
    inputs: &[TopicPartition],
    internal: &[TopicPartition],
) -> Result<BTreeSet<Arc<str>>, Error> {
    let (mut ours, mut writers) = (BTreeSet::new(), BTreeSet::new());
    for (partition, producers) in reader.describe_producers(&[inputs, internal].concat()).await {
        let producers = match producers {
            Err(Error::Unsupported { .. }) => return Ok(BTreeSet::new()),
            producers => producers?.into_iter().map(|producer| producer.producer_id),
        };
        match internal.binary_search(&partition) {
            Ok(_) => ours.extend(producers),
            Err(_) => writers.extend(producers.map(|id| (id, partition.topic.clone()))),
        }
    }
    // A thread that has only stateless tasks writes no internal topic, but its transactional id tells.
    let others = Vec::from_iter(writers.iter().map(|(id, _)| *id).filter(|id| !ours.contains(id)));
    if !others.is_empty() {
        match admin.list_transactions(&others).await {
            Err(Error::Unsupported { .. }) => {}
            named => ours.extend(named?.into_iter().filter(|(_, name)| is_of_application(name, group)).map(|it| it.0)),
        }
    }
    Ok(writers.into_iter().filter(|(id, _)| ours.contains(id)).map(|(_, topic)| topic).collect())
}

/// Streams puts the process's id behind the application's.
fn is_of_application(transactional_id: &str, group: &str) -> bool {
    let rest = transactional_id.strip_prefix(group).and_then(|rest| rest.strip_prefix('-')?.get(..36));
    rest.is_some_and(|process| Uuid::try_parse(process).is_ok())
}
