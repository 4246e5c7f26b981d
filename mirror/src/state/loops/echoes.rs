//! Which of a source's batches are echoes: copies that came from the topic which the flow would write them to.

use std::ops::Range;
use std::time::Duration;

use tain_connector::problems::{Diagnosis, ProblemKind};
use tain_kafka::{Metadata, TopicId, TopicPartition};

use crate::flow::SourceSettings;
use crate::state::map::{Origin, Route};
use crate::state::origins::{Authors, Echoes, Origins};

/// From Kafka 4.0 on a producer takes a new epoch with each transaction (KIP-890), which must not cost
/// a wait each. So an id that was local stays so, at any epoch, for this long after the maps were read.
pub const LOCAL_FOR: Duration = Duration::from_secs(5);

/// Answers by one reading of the source's maps.
pub struct EchoRules<'a> {
    pub settings: &'a SourceSettings,
    pub origins: &'a Origins,
    pub source: &'a Metadata,
    pub target: &'a Metadata,
}

impl EchoRules<'_> {
    pub fn authors(&self, route: &Route) -> Authors {
        self.origins.authors_of(&route.source, self.source.topic_id(&route.source.topic))
    }

    /// Which origins' copies the flow drops on the route.
    pub fn drops(&self, route: &Route) -> impl Fn(&Origin) -> bool + use<> {
        let (local_only, original) = (self.settings.local_only, self.target.topic_id(&route.target));
        move |origin| is_echo(origin, original, local_only)
    }

    /// The batches whose origins `drops` picks.
    pub fn echoes(&self, route: &Route, drops: impl Fn(&Origin) -> bool) -> Result<Echoes, Diagnosis> {
        self.authors(route).echoes(drops).map_err(|[echoed, other]| {
            let cause = format!(
                "one transactional producer has copied both {echoed} and {other} into it, so echoes cannot be told"
            );
            Diagnosis::new(ProblemKind::Loop, cause)
                .remedy("set tain.copy=local, or exclude the topic from one of the flows")
        })
    }
}

/// Whether a flow into the topic `original` drops the copies that came from `origin`.
pub fn is_echo(origin: &Origin, original: Option<TopicId>, local_only: bool) -> bool {
    local_only || origin.is(original)
}

/// How many of the records at `offsets` are echoes that the opposite flows have mapped by now. `originals` are the ids of
/// the target's topics that they may have come from.
pub fn mapped_echoes(
    origins: &Origins,
    partition: &TopicPartition,
    offsets: Range<i64>,
    originals: &[Option<TopicId>],
    local_only: bool,
) -> i64 {
    let from = |offset| match local_only {
        true => origins.copies_from(partition, offset),
        false => originals.iter().map(|original| origins.echoes_from(partition, *original, offset)).sum(),
    };
    (from(offsets.start) - from(offsets.end)).clamp(0, (offsets.end - offsets.start).max(0))
}
