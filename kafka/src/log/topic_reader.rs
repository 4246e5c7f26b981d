//! Reads the committed records of all of a topic's partitions, with one fetch at each leader.

use std::collections::{BTreeMap, BTreeSet};
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;

use super::{FIRST_REMOTE_WAIT, LEAST_PAUSE};
use crate::admin::OffsetAt;
use crate::batch::{BatchError, Batches, Fields};
use crate::reader::{Continuity, Fetch, FetchReply, LookBack, PartitionFetch, PartitionReply, Position, Visibility};
use crate::settings::Isolation;
use crate::{BrokerId, Client, Connection, ErrorCode, Metadata, Result, TopicId, TopicPartition};

const FETCH_BYTES: usize = 1 << 20;
/// A record or a change of leader ends the wait, so a long one only spares an idle process its wake-ups.
const IDLE_WAIT: Duration = Duration::from_secs(2);
/// A deposed leader that is cut off from its cluster goes on answering, and only metadata shows its successor.
const METADATA_AGE: Duration = Duration::from_secs(15);

/// The set of partitions is fixed. One that fails is tried again with backoff, and holds up no other.
pub struct TopicReader {
    client: Client,
    topic: Arc<str>,
    topic_id: Option<TopicId>,
    /// By partition.
    cursors: Vec<Cursor>,
    fetches: BTreeMap<BrokerId, BoxFuture<'static, Result<(Connection, FetchReply)>>>,
    metadata: BoxFuture<'static, Result<Metadata>>,
    /// Whether `metadata` is on its way because of a failure.
    is_retrying: bool,
    /// Retries since all partitions last were being read.
    retries: u32,
}

struct Cursor {
    partition: TopicPartition,
    position: Position,
    look_back: LookBack,
    /// `None` waits for metadata.
    leader: Option<BrokerId>,
    /// Where the committed records ended at the latest fetch. `None` until this leader has served one.
    stable_end: Option<i64>,
    /// Replies in a row that had room for the records before `stable_end`, and brought none.
    misses: u32,
}

enum Event {
    Metadata(Result<Metadata>),
    Fetched(BrokerId, Result<(Connection, FetchReply)>),
}

/// Takes a record's partition, offset and fields.
pub trait RecordVisitor: FnMut(i32, i64, Fields<'_>) + Send {}

impl<F: FnMut(i32, i64, Fields<'_>) + Send> RecordVisitor for F {}

impl TopicReader {
    /// `starts` has an offset for each partition.
    pub fn new(client: Client, topic: Arc<str>, starts: &[i64]) -> Self {
        let cursor = |(number, start): (i32, &i64)| Cursor {
            partition: TopicPartition::new(topic.clone(), number),
            position: Position::at(*start),
            look_back: LookBack::Idle,
            leader: None,
            stable_end: None,
            misses: 0,
        };
        let (cursors, metadata) = ((0..).zip(starts).map(cursor).collect(), describe(&client, &topic, Duration::ZERO));
        let fetches = BTreeMap::new();
        Self { client, topic, topic_id: None, cursors, fetches, metadata, is_retrying: false, retries: 0 }
    }

    /// By partition, the offset below which every committed record has been visited. It goes back when a log loses
    /// its tail or the topic is recreated.
    pub fn positions(&self) -> impl Iterator<Item = i64> {
        self.cursors.iter().map(|cursor| cursor.position.offset)
    }

    /// Whether each partition's leader has served a fetch since that partition last failed.
    pub fn is_reading(&self) -> bool {
        self.cursors.iter().all(|cursor| cursor.stable_end.is_some())
    }

    /// Waits for one reply, and gives `visit` its records. Other partitions may have moved despite an error. Call again
    /// after one, but not after dropping a call.
    pub async fn next(&mut self, visit: &mut impl RecordVisitor) -> Result<()> {
        let outcome = match self.next_event().await {
            Event::Metadata(metadata) => {
                (self.metadata, self.is_retrying) = (describe(&self.client, &self.topic, METADATA_AGE), false);
                metadata.and_then(|metadata| self.route(&metadata))
            }
            Event::Fetched(broker, Ok((connection, reply))) => {
                let outcome = self.take_reply(reply, visit).await;
                self.fetch(broker, Some(connection));
                outcome
            }
            Event::Fetched(broker, Err(error)) => {
                self.cursors.iter_mut().filter(|it| it.leader == Some(broker)).for_each(|it| it.move_to(None));
                Err(error)
            }
        };
        match &outcome {
            Err(error) if !self.is_retrying => {
                self.client.trouble().report(self.retries, error);
                (self.retries, self.is_retrying) = (self.retries + 1, true);
                let pause = self.client.settings().reconnect_backoff.after(self.retries).max(LEAST_PAUSE);
                self.metadata = describe(&self.client, &self.topic, pause);
            }
            Ok(()) if self.is_reading() => self.retries = 0,
            _ => {}
        }
        outcome
    }

    async fn next_event(&mut self) -> Event {
        let event = poll_fn(|context| {
            if let Poll::Ready(metadata) = self.metadata.poll_unpin(context) {
                return Poll::Ready(Event::Metadata(metadata));
            }
            // A fetch is sent when it is first polled, so a broker that has just answered cannot keep the others out.
            let mut polls = self
                .fetches
                .iter_mut()
                .map(|(broker, fetch)| fetch.poll_unpin(context).map(|reply| Event::Fetched(*broker, reply)));
            polls.find(Poll::is_ready).unwrap_or(Poll::Pending)
        })
        .await;
        if let Event::Fetched(broker, _) = &event {
            self.fetches.remove(broker);
        }
        event
    }

    /// A broker that gains or loses a partition gets a new fetch, on a connection that the old one does not hold up.
    fn route(&mut self, metadata: &Metadata) -> Result<()> {
        let known_id = self.topic_id;
        self.topic_id = metadata.topic_id(&self.topic).or(known_id);
        let is_recreated = known_id.is_some() && known_id != self.topic_id;
        let (mut changed, mut outcome) = (BTreeSet::new(), Ok(()));
        for cursor in &mut self.cursors {
            if is_recreated {
                changed.extend(cursor.leader);
                cursor.seek(Position::at(0));
                cursor.move_to(None);
            }
            match metadata.leader(&cursor.partition) {
                Ok(leader) if cursor.leader != Some(leader) => {
                    changed.extend(cursor.leader.into_iter().chain([leader]));
                    cursor.move_to(Some(leader));
                }
                Err(code) if cursor.leader.is_none() => {
                    outcome = Err(self.client.refusal(format!("name the leader of {}", cursor.partition), code));
                }
                _ => {}
            }
        }
        changed.into_iter().for_each(|broker| self.fetch(broker, None));
        outcome
    }

    fn fetch(&mut self, broker: BrokerId, connection: Option<Connection>) {
        let led = || self.cursors.iter().filter(|cursor| cursor.leader == Some(broker));
        let Some(max_wait) = led().map(Cursor::max_wait).min() else {
            self.fetches.remove(&broker);
            return;
        };
        let mut partitions = Vec::from_iter(led().map(|cursor| PartitionFetch {
            partition: cursor.partition.clone(),
            topic_id: self.topic_id,
            position: cursor.look_back.fetch_from(cursor.position),
            leader_epoch: -1,
            max_bytes: FETCH_BYTES,
        }));
        // The first partitions get the room, so each must have its turn there.
        let first = fastrand::usize(..partitions.len());
        partitions.rotate_left(first);
        let by_id = self.topic_id.is_some();
        let fetch = Fetch { max_wait, partitions, by_id, ..Fetch::new(broker, Isolation::ReadCommitted, FETCH_BYTES) };
        let client = self.client.clone();
        let fetching = async move {
            let connection = match connection.filter(|connection| !connection.is_closed()) {
                Some(connection) => connection,
                None => client.connect(broker).await?,
            };
            let reply = fetch.send(&connection, client.settings().request_timeout, None).await?;
            // A throttled reply is empty.
            if reply.partitions.is_empty() {
                tokio::time::sleep(reply.throttle.max(LEAST_PAUSE)).await;
            }
            Ok((connection, reply))
        };
        self.fetches.insert(broker, fetching.boxed());
    }

    async fn take_reply(&mut self, reply: FetchReply, visit: &mut impl RecordVisitor) -> Result<()> {
        let had_room = reply.partitions.iter().all(|part| part.batches.is_empty());
        let mut outcome = Ok(());
        for part in &reply.partitions {
            let Some(cursor) = usize::try_from(part.partition).ok().and_then(|at| self.cursors.get_mut(at)) else {
                continue;
            };
            if let Err(error) = cursor.take(&self.client, part, had_room, visit).await {
                cursor.move_to(None);
                outcome = Err(error);
            }
        }
        outcome
    }
}

impl Cursor {
    fn move_to(&mut self, leader: Option<BrokerId>) {
        (self.leader, self.stable_end, self.misses) = (leader, None, 0);
    }

    fn seek(&mut self, position: Position) {
        (self.position, self.look_back) = (position, LookBack::Idle);
    }

    fn max_wait(&self) -> Duration {
        match self.stable_end {
            None => Duration::ZERO,
            Some(end) if self.position.offset < end => FIRST_REMOTE_WAIT,
            Some(_) => IDLE_WAIT,
        }
    }

    async fn take(
        &mut self,
        client: &Client,
        reply: &PartitionReply,
        had_room: bool,
        visit: &mut impl RecordVisitor,
    ) -> Result<()> {
        match (self.look_back.judge(self.position, reply), reply.error) {
            (Continuity::Unknown, _) => return Ok(()),
            (Continuity::Diverged, _) | (_, Some(ErrorCode::OFFSET_OUT_OF_RANGE)) => return self.rewind(client).await,
            (_, Some(code)) => return Err(client.refusal(format!("read {}", self.partition), code)),
            (_, None) => {}
        }
        let from = self.position.offset;
        self.read(reply, visit).map_err(|error| client.damaged(&self.partition, self.position.offset, &error))?;
        let unread = self.position.offset..*self.stable_end.insert(reply.bounds.stable);
        let is_missed = self.position.offset == from && !unread.is_empty();
        self.misses = if is_missed { self.misses + u32::from(had_room) } else { 0 };
        // The first miss may be of a fetch that did not wait.
        if self.misses > 1 {
            if !client.is_compacted_away(&self.partition, unread.clone()).await? {
                return Err(client.withheld(&self.partition, unread));
            }
            (self.position.offset, self.misses) = (unread.end, 0);
        }
        Ok(())
    }

    fn read(&mut self, reply: &PartitionReply, visit: &mut impl RecordVisitor) -> Result<(), BatchError> {
        let (mut visibility, mut scratch) = (Visibility::new(reply.aborted.clone()), Vec::new());
        for batch in Batches::new(&reply.batches) {
            let batch = batch?;
            batch.verify()?;
            let epoch = batch.header.leader_epoch;
            if visibility.shows(&batch)? {
                for record in batch.open(&mut scratch)? {
                    let record = record?;
                    if record.offset >= self.position.offset {
                        visit(self.partition.partition, record.offset, record.fields()?);
                        self.position = Position { offset: record.offset + 1, epoch };
                    }
                }
            }
            if batch.header.end_offset() > self.position.offset {
                self.position = Position { offset: batch.header.end_offset(), epoch };
            }
        }
        Ok(())
    }

    /// Goes to where the log parted from what was read (KIP-320), or else to its start.
    async fn rewind(&mut self, client: &Client) -> Result<()> {
        let Self { partition, position, .. } = &*self;
        let mut listed =
            client.list_offsets(std::slice::from_ref(partition), OffsetAt::Earliest, Isolation::ReadUncommitted).await;
        let start = listed.remove(partition).transpose()?.map_or(0, |start| start.offset);
        let mut shared_end = None;
        if position.epoch >= 0 && position.offset > start {
            let mut ends = client.epoch_ends(&BTreeMap::from([(partition.clone(), position.epoch)])).await;
            shared_end = ends.remove(partition).transpose()?.flatten();
        }
        let kept = shared_end.map(|end| end.offset).filter(|end| (start..position.offset).contains(end));
        let next = kept.unwrap_or(start);
        if *position == Position::at(next) {
            return Err(client.refusal(format!("read {partition}"), ErrorCode::OFFSET_OUT_OF_RANGE));
        }
        if next < position.offset {
            let (cluster, read) = (client.alias(), position.offset);
            tracing::warn!("{partition} on {cluster} has lost records before offset {read}; reading on from {next}");
        }
        self.seek(Position::at(next));
        Ok(())
    }
}

fn describe(client: &Client, topic: &Arc<str>, pause: Duration) -> BoxFuture<'static, Result<Metadata>> {
    let (client, topics) = (client.clone(), [topic.clone()]);
    async move {
        tokio::time::sleep(pause).await;
        client.metadata(Some(&topics)).await
    }
    .boxed()
}
