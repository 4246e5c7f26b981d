//! One group's log, vote and snapshot: read from memory, and written through to the data directory.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use openraft::storage::{IOFlushed, LogState, RaftLogReader, RaftLogStorage};
use openraft::type_config::alias::{EntryOf, LogIdOf, VoteOf};
use serde::Serialize;

use super::Types;
use super::data_dir::{DataDir, Writes};
use super::machine::Image;
use crate::cluster::rules::{GenerationId, NodeId};

const VOTE: &str = "vote";
const PURGED: &str = "purged";
const SNAPSHOT: &str = "snapshot";

fn entry_key(index: u64) -> String {
    format!("log/{index:020}")
}

#[derive(Default)]
struct Contents {
    vote: Option<VoteOf<Types>>,
    purged: Option<LogIdOf<Types>>,
    snapshot: Option<Image>,
    log: BTreeMap<u64, EntryOf<Types>>,
}

#[derive(Clone)]
pub struct Store {
    directory: Arc<DataDir>,
    prefix: Arc<str>,
    contents: Arc<Mutex<Contents>>,
}

impl Store {
    /// Resumes what `node` stored in this generation, and drops whatever else the group has stored.
    pub fn open(directory: Arc<DataDir>, group: &str, generation: GenerationId, node: NodeId) -> io::Result<Self> {
        let (group, current) = (format!("{group}/"), format!("{}/{}/{node}/", generation.cluster, generation.number));
        let mut contents = Contents::default();
        for (key, value) in directory.load(&group, &current)? {
            match key.as_str() {
                VOTE => contents.vote = Some(serde_json::from_slice(&value)?),
                PURGED => contents.purged = Some(serde_json::from_slice(&value)?),
                SNAPSHOT => contents.snapshot = Some(serde_json::from_slice(&value)?),
                _ => {
                    let entry: EntryOf<Types> = serde_json::from_slice(&value)?;
                    contents.log.insert(entry.log_id.index, entry);
                }
            }
        }
        Ok(Self { directory, prefix: (group + &current).into(), contents: Arc::new(Mutex::new(contents)) })
    }

    pub fn snapshot(&self) -> Option<Image> {
        self.contents().snapshot.clone()
    }

    pub async fn save_snapshot(&self, image: Image) -> io::Result<()> {
        // One that took long to build must not replace a later one that the leader has sent.
        let newer = |contents: &Contents| {
            contents.snapshot.as_ref().is_none_or(|saved| saved.meta.last_log_id <= image.meta.last_log_id)
        };
        if newer(&self.contents()) {
            let write = self.put(SNAPSHOT, &image)?;
            self.contents().snapshot = Some(image);
            self.write(vec![write]).await?;
        }
        Ok(())
    }

    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn put(&self, key: &str, value: &impl Serialize) -> io::Result<(String, Option<Vec<u8>>)> {
        Ok((format!("{}{key}", self.prefix), Some(serde_json::to_vec(value)?)))
    }

    fn remove_entries(&self, range: impl RangeBounds<u64>) -> Writes {
        let removed = |(index, _)| (format!("{}{}", self.prefix, entry_key(index)), None);
        self.contents().log.extract_if(range, |_, _| true).map(removed).collect()
    }

    async fn write(&self, writes: Writes) -> io::Result<()> {
        self.directory.clone().in_turn(move |directory| directory.write(writes)).await?
    }
}

impl RaftLogReader<Types> for Store {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<EntryOf<Types>>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        Ok(self.contents().log.range(range).map(|(_, entry)| entry.clone()).collect())
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<Types>>> {
        Ok(self.contents().vote)
    }
}

impl RaftLogStorage<Types> for Store {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let contents = self.contents();
        let last_log_id = contents.log.last_key_value().map(|(_, entry)| entry.log_id).or(contents.purged);
        Ok(LogState { last_purged_log_id: contents.purged, last_log_id })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &VoteOf<Types>) -> io::Result<()> {
        self.write(vec![self.put(VOTE, vote)?]).await?;
        self.contents().vote = Some(*vote);
        Ok(())
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = EntryOf<Types>> + Send,
        I::IntoIter: Send,
    {
        let mut writes = Writes::new();
        for entry in entries {
            writes.push(self.put(&entry_key(entry.log_id.index), &entry)?);
            self.contents().log.insert(entry.log_id.index, entry);
        }
        callback.io_completed(self.write(writes).await);
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogIdOf<Types>>) -> io::Result<()> {
        self.write(self.remove_entries(last.map_or(0, |last| last.index + 1)..)).await
    }

    async fn purge(&mut self, last: LogIdOf<Types>) -> io::Result<()> {
        self.contents().purged = Some(last);
        let mut writes = self.remove_entries(..=last.index);
        writes.push(self.put(PURGED, &last)?);
        self.write(writes).await
    }
}
