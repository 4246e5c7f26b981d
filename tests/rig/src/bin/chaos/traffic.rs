//! Numbered records. The source's log is what a copy is held against, so a write here may fail and be given up.

use std::time::Duration;

use rdkafka::error::KafkaResult;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use tain_rig::{Codec, DEADLINE, Flow, Record, discard, wait_until};

use crate::Dice;
use crate::journal::Journal;
use crate::stage::{IMPATIENT, PARTITIONS, Topic};

const HOT_KEYS: u32 = 8;
/// More than any run writes, so that each value is unique.
const RECORDS_PER_WRITER: u64 = 1_000_000_000;

/// Whether the record was first written on this cluster.
pub fn is_from(alias: &str, record: &Record) -> bool {
    record.value.as_ref().is_some_and(|value| value.starts_with(alias.as_bytes()))
}

/// What a topic holds before any worker starts.
pub fn early_records(alias: &str) -> impl Iterator<Item = Record> {
    (0..10 * PARTITIONS).map(move |n| Record::new(format!("{alias}-early-{n}")).in_partition((n % PARTITIONS) as i32))
}

/// What each partition gets after the last fault, so that a mirror which has copied it has seen every loss.
pub fn closing_records(alias: &str) -> impl Iterator<Item = Record> {
    let record = move |n| Record::new(format!("{alias}-closing-{n}")).with_key("closing").in_partition(n);
    (0..PARTITIONS as i32).map(record)
}

/// Writes to the flow's source until the run ends. Each producer has a codec of its own, and lasts about a minute.
/// Writers of one topic differ in their `number`.
pub fn write(flow: &Flow, topic: Topic, number: u64, dice: Dice, journal: &Journal) {
    let mut writer = Writer { flow, topic, number, dice, written: number * RECORDS_PER_WRITER };
    while writer.dice.pause(0..500) {
        if let Err(error) = writer.with_a_new_producer(Writer::write_for_a_while) {
            journal.note(format_args!(
                "the producer of {} on {} is replaced: {error}",
                topic.name(),
                flow.source_alias
            ));
        }
    }
    if topic == Topic::Transactional {
        // This aborts what a failed producer has left open.
        wait_until("the last transaction to end", || writer.with_a_new_producer(|_, _| Ok(())).is_ok());
    }
}

struct Writer<'a> {
    flow: &'a Flow<'a>,
    topic: Topic,
    number: u64,
    dice: Dice,
    written: u64,
}

impl Writer<'_> {
    fn with_a_new_producer(&mut self, work: fn(&mut Self, &BaseProducer) -> KafkaResult<()>) -> KafkaResult<()> {
        let codec = self.dice.pick(&Codec::ALL).name();
        let mut config = self.flow.source.client_config(&IMPATIENT);
        config.set("enable.idempotence", "true").set("compression.type", codec).set("request.timeout.ms", "8000");
        let is_transactional = self.topic == Topic::Transactional;
        if is_transactional {
            config.set("transactional.id", format!("traffic-{}", self.number));
        }
        let producer: BaseProducer = config.create()?;
        let started = if is_transactional { producer.init_transactions(DEADLINE) } else { Ok(()) };
        let outcome = started.and_then(|()| work(self, &producer));
        discard(producer);
        outcome
    }

    fn write_for_a_while(&mut self, producer: &BaseProducer) -> KafkaResult<()> {
        for _ in 0..60 {
            if self.topic == Topic::Transactional {
                producer.begin_transaction()?;
            }
            let mut goes_on = true;
            for _ in 0..self.dice.random.usize(1..6) {
                self.burst(producer)?;
                goes_on = self.dice.pause(100..500);
            }
            producer.flush(DEADLINE)?;
            match self.topic {
                Topic::Transactional if self.dice.random.u8(..4) == 0 => producer.abort_transaction(DEADLINE)?,
                Topic::Transactional => producer.commit_transaction(DEADLINE)?,
                _ => {}
            }
            if !goes_on {
                break;
            }
        }
        Ok(())
    }

    /// Most bursts make batches that are merged, and some make one that is large enough to be forwarded.
    fn burst(&mut self, producer: &BaseProducer) -> KafkaResult<()> {
        let random = &mut self.dice.random;
        for partition in 0..PARTITIONS as i32 {
            let (count, padding) = if random.u8(..12) == 0 { (16, 400) } else { (random.usize(..4), 0) };
            for _ in 0..count {
                self.written += 1;
                let name = format!("{}-{}", self.flow.source_alias, self.written);
                // One small record in five has a key of its own, and so outlives compaction.
                let lasts = padding == 0 && random.u8(..5) == 0;
                let key = if lasts { name.clone() } else { format!("hot-{}", random.u32(..HOT_KEYS)) };
                let value = format!("{name} {}", String::from_iter((0..padding).map(|_| random.alphanumeric())));
                let record = BaseRecord::to(self.topic.name()).partition(partition).key(&key).payload(&value);
                producer.send(record).map_err(|(error, _)| error)?;
            }
        }
        producer.poll(Duration::ZERO);
        Ok(())
    }
}
