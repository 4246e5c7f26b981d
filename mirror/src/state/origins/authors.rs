//! Tells by its producer whether a batch of one partition is a copy, and whether it is an echo.

use std::ops::Range;
use std::sync::Arc;

use tain_kafka::batch::{Header, Producer};
use tain_kafka::{TopicId, TopicPartition};

use crate::flow::differ;
use crate::state::map::{Origin, OriginRecords, Registered};

/// The registered producers of one partition.
#[derive(Clone, Debug, Default)]
pub struct Authors {
    /// By id and first epoch.
    producers: Vec<(Producer, Origin)>,
    unmarked: Vec<(Range<i64>, Origin)>,
}

impl Authors {
    /// Adds what one map says of the partition, whose topic has the id `id`.
    pub fn learn(&mut self, records: &OriginRecords, partition: &TopicPartition, id: Option<TopicId>) {
        let direct: Vec<_> =
            records.writers_of(partition).filter(|it| !differ(it.registration.target_id, id)).collect();
        // A route whose transform picks the topic record by record may have written any topic.
        let scattering = records.writers_of(&TopicPartition::new("", partition.partition));
        let scattering = scattering.filter(|it| direct.iter().all(|other| other.producer.id != it.producer.id));
        for Registered { producer, registration, .. } in direct.iter().copied().chain(scattering) {
            self.producers.push((producer, registration.origin.clone()));
            self.unmarked.extend(registration.unmarked.clone().map(|range| (range, registration.origin.clone())));
        }
        self.producers.sort_by_key(|(producer, _)| (producer.id, producer.epoch));
    }

    /// `None` for a local batch.
    pub fn origin(&self, producer: Producer) -> Option<&Origin> {
        look_up(&self.producers, producer)
    }

    pub(crate) fn carry(&self, origin: &Origin) -> bool {
        self.producers.iter().any(|(_, known)| known == origin)
    }

    /// Whether a flow has opened the partition for copies of a topic of that name.
    pub(crate) fn is_fed_from_name(&self, topic: &str) -> bool {
        self.producers.iter().any(|(_, origin)| *origin.topic == *topic)
    }

    /// The offsets that may hold copies of the topic `original` which look local, as Java's do.
    pub fn unmarked(&self, original: Option<TopicId>) -> Vec<Range<i64>> {
        self.unmarked_where(|origin| origin.is(original))
    }

    pub fn unmarked_where(&self, picks: impl Fn(&Origin) -> bool) -> Vec<Range<i64>> {
        self.unmarked.iter().filter(|(_, origin)| picks(origin)).map(|(range, _)| range.clone()).collect()
    }

    /// The copies whose origin `drops` picks. A transactional producer may carry two source topics into
    /// one partition; if only one of them is picked, the error holds both.
    pub fn echoes(&self, drops: impl Fn(&Origin) -> bool) -> Result<Echoes, [Arc<str>; 2]> {
        let producers: Vec<_> = self.producers.iter().filter(|(producer, _)| producer.id >= 0).collect();
        for of_one_id in producers.chunk_by(|a, b| a.0.id == b.0.id) {
            let origins = || of_one_id.iter().map(|(_, origin)| origin);
            if let Some(dropped) = origins().find(|origin| drops(origin))
                && let Some(kept) = origins().find(|origin| !drops(origin) && origin.topic != dropped.topic)
            {
                return Err([dropped.topic.clone(), kept.topic.clone()]);
            }
        }
        let fates = || producers.iter().map(|(producer, origin)| (*producer, drops(origin))).collect();
        Ok(Echoes { fates: (!producers.is_empty()).then(fates), ..Echoes::default() })
    }
}

/// Which batches of a source partition a flow drops. It holds nothing where no flow writes the partition.
#[derive(Clone, Debug, Default)]
pub struct Echoes {
    fates: Fates,
    until: Option<i64>,
    /// Those that hold past `until` too.
    lasting: Fates,
    /// Offsets, rising, that are dropped whoever wrote them.
    done: Option<Arc<[Range<i64>]>>,
}

type Fates = Option<Arc<[(Producer, bool)]>>;

fn is_dropped(fates: &Fates, header: &Header) -> bool {
    fates.as_ref().is_some_and(|fates| look_up(fates, header.producer) == Some(&true))
}

impl Echoes {
    /// From `offset` on the copies have lost their originals, and are kept.
    pub fn until(self, offset: Option<i64>) -> Self {
        Self { until: offset, ..self }
    }

    /// What `others` drops is dropped at any offset.
    pub fn keeping_out(self, others: Self) -> Self {
        Self { lasting: others.fates, ..self }
    }

    /// Also drops each batch that lies wholly in one of the rising `ranges`.
    pub fn and_all_in(self, ranges: Vec<Range<i64>>) -> Self {
        Self { done: (!ranges.is_empty()).then(|| ranges.into()), ..self }
    }

    pub fn drops(&self, header: &Header) -> bool {
        let is_echo = is_dropped(&self.fates, header) && self.until.is_none_or(|until| header.end_offset() <= until);
        is_echo || is_dropped(&self.lasting, header) || self.is_done(header)
    }

    /// Where the echoes end, in a batch of which only the first records are dropped.
    pub fn end_within(&self, header: &Header) -> Option<i64> {
        let within = self.until.filter(|until| header.base_offset < *until && *until < header.end_offset());
        within.filter(|_| is_dropped(&self.fates, header) && !self.drops(header))
    }

    fn is_done(&self, header: &Header) -> bool {
        let Some(done) = &self.done else { return false };
        let range = done.get(done.partition_point(|range| range.end < header.end_offset()));
        range.is_some_and(|range| range.start <= header.base_offset)
    }

    pub fn drops_any(&self) -> bool {
        self.fates.as_ref().is_some_and(|fates| fates.iter().any(|(_, dropped)| *dropped))
    }

    /// Whether any epoch of the producer is registered.
    pub fn knows(&self, producer_id: i64) -> bool {
        self.fates.as_ref().is_some_and(|fates| fates.iter().any(|(producer, _)| producer.id == producer_id))
    }
}

/// An entry holds from its epoch up to the id's next entry.
fn look_up<T>(entries: &[(Producer, T)], Producer { id, epoch }: Producer) -> Option<&T> {
    let reached = entries.partition_point(|(first, _)| (first.id, first.epoch) <= (id, epoch));
    entries[..reached].last().filter(|(first, _)| first.id == id && id >= 0).map(|(_, value)| value)
}
