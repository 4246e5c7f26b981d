//! A route's heads and chunks, and the map that they make.
//!
//! Each owner writes under keys that bear its round, so a former owner's late record replaces nothing of its
//! successor's, in a reader or in the cleaner. The head of the highest round counts, and names its chunks.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tain_kafka::LogRecord;

use super::contents::{PartitionMap, put};
use super::records::{Chunk, Head, Key, Route};
use super::run::Packed;
use super::runs::Runs;

/// The round in a key. Keys of the first release have none.
type KeyRound = Option<u64>;
type ChunkKey = (u64, KeyRound);

/// The first id, the id after the last, and the round in the keys of those chunks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct ChunkRange(u64, u64, KeyRound);

#[derive(Debug, Default)]
pub(super) struct Heads {
    heads: BTreeMap<KeyRound, Head>,
    chunks: BTreeMap<ChunkKey, Chunk>,
    map: Option<PartitionMap>,
}

impl Heads {
    pub fn map(&self) -> Option<&PartitionMap> {
        self.map.as_ref()
    }

    /// Of the head that counts, or 0.
    pub fn round(&self) -> u64 {
        self.latest().map_or(0, |(_, head)| head.round)
    }

    /// Whether the head that counts lies under a key that every owner of the first release wrote.
    pub fn has_shared_key(&self) -> bool {
        self.latest().is_some_and(|(key, _)| key.is_none())
    }

    pub fn keys(&self, route: &Route) -> impl Iterator<Item = Key> {
        let heads = self.heads.keys().map(|&round| Key::Head { route: route.clone(), round });
        heads.chain(self.chunks.keys().map(|&(id, round)| Key::Chunk { route: route.clone(), id, round }))
    }

    pub fn is_empty(&self) -> bool {
        self.heads.is_empty() && self.chunks.is_empty()
    }

    pub fn put_head(&mut self, key: KeyRound, head: Option<Head>) {
        if !is_late(self.heads.get(&key), head.as_ref(), |head| head.round) {
            put(&mut self.heads, key, head);
            self.assemble();
        }
    }

    pub fn put_chunk(&mut self, key: ChunkKey, chunk: Option<Chunk>) {
        if !is_late(self.chunks.get(&key), chunk.as_ref(), |chunk| chunk.round) {
            put(&mut self.chunks, key, chunk);
            if self.latest().is_some_and(|(_, head)| head.names(key)) {
                self.assemble();
            }
        }
    }

    /// The records by which the owner of `round` makes `map` the route's map. Every prefix of them leaves a map that
    /// is true, though it may have holes.
    pub fn changes(&self, route: &Route, round: u64, map: &PartitionMap) -> Vec<LogRecord> {
        if round < self.round() || (self.map() == Some(map) && !self.has_shared_key()) {
            return Vec::new();
        }
        let latest = self.latest();
        let chunk_key = |(id, round)| Key::Chunk { route: route.clone(), id, round };
        let head_key = |round| Key::Head { route: route.clone(), round };
        let stored = BTreeMap::from_iter(
            latest
                .into_iter()
                .flat_map(|(_, head)| self.chunks_of(head))
                .map(|((id, round), runs)| (id, (round, runs))),
        );
        let (mut keys, mut written) = (Vec::new(), Vec::new());
        for (id, runs) in &map.runs.chunks {
            let kept = stored.get(id).filter(|(_, stored)| *stored == runs).map(|(round, _)| (*id, *round));
            let key = kept.unwrap_or((*id, Some(round)));
            written.extend(kept.is_none().then(|| chunk_key(key).with(&Chunk { round, runs: runs.clone() })));
            keys.push(key);
        }
        // Tombstones come first, since to the first release each stands for the key of every round.
        let unused = self.chunks.iter().filter(|(key, it)| it.round <= round && keys.binary_search(key).is_err());
        let outdone = self.heads.keys().filter(|key| latest.is_some_and(|(latest, _)| latest != **key));
        let tombstones = unused.map(|(key, _)| chunk_key(*key)).chain(outdone.map(|key| head_key(*key)));
        let head = head_key(Some(round)).with(&Head::of(map, round, &keys));
        tombstones.map(|key| key.tombstone()).chain(written).chain([head]).collect()
    }

    /// A former owner's last head counts until its successor has written one.
    fn latest(&self) -> Option<(KeyRound, &Head)> {
        self.heads.iter().map(|(key, head)| (*key, head)).max_by_key(|(_, head)| head.round)
    }

    /// Leaves out those that do not fit between their neighbours, as one that is thinned ahead of its head.
    fn chunks_of<'a>(&'a self, head: &'a Head) -> impl Iterator<Item = (ChunkKey, &'a Packed)> {
        let mut previous = None::<&Packed>;
        let named = self.chunks.iter().filter(|(key, _)| head.names(**key)).map(|(key, chunk)| (*key, &chunk.runs));
        named.filter(move |(_, chunk)| {
            let fits = previous.is_none_or(|previous| previous.last.precedes(&chunk.first))
                && head.runs.as_ref().is_some_and(|tail| chunk.last.precedes(&tail.first));
            previous = if fits { Some(chunk) } else { previous };
            fits
        })
    }

    fn assemble(&mut self) {
        self.map = self
            .latest()
            .map(|(_, head)| head.map(self.chunks_of(head).map(|((id, _), chunk)| (id, chunk.clone())).collect()));
    }
}

/// Whether a former owner wrote `new`. Only a key without a round can have had two owners.
fn is_late<T>(stored: Option<&T>, new: Option<&T>, round: impl Fn(&T) -> u64) -> bool {
    stored.zip(new).is_some_and(|(stored, new)| round(new) < round(stored))
}

impl Head {
    /// `chunks` rise.
    fn of(map: &PartitionMap, round: u64, chunks: &[ChunkKey]) -> Self {
        let PartitionMap { source_id, target_id, source_epoch, seek, marker, may_be_two_way, restored_to, .. } = *map;
        let Runs { next_chunk, tail, repeats, history, .. } = &map.runs;
        let ranges = chunks.chunk_by(|a, b| (a.0 + 1, a.1) == *b);
        let ranges = ranges.map(|keys| ChunkRange(keys[0].0, keys[0].0 + keys.len() as u64, keys[0].1));
        Self {
            round,
            source_id,
            target_id,
            source_epoch,
            next_chunk: *next_chunk,
            chunks: (*next_chunk > 0).then(|| ranges.collect()),
            runs: Packed::new(tail),
            repeats: repeats.clone(),
            seek,
            foreign: map.foreign.clone(),
            marker,
            may_be_two_way,
            restored_to,
            kept_offsets: map.kept_offsets,
            history: history.clone(),
        }
    }

    fn map(&self, chunks: Vec<(u64, Packed)>) -> PartitionMap {
        let Self { source_id, target_id, source_epoch, seek, marker, may_be_two_way, restored_to, .. } = *self;
        let tail = self.runs.as_ref().map(Packed::runs).unwrap_or_default();
        let (repeats, history, foreign) = (self.repeats.clone(), self.history.clone(), self.foreign.clone());
        let runs = Runs { chunks, next_chunk: self.next_chunk, tail, repeats, history };
        PartitionMap {
            source_id,
            target_id,
            source_epoch,
            runs,
            seek,
            foreign,
            marker,
            may_be_two_way,
            restored_to,
            kept_offsets: self.kept_offsets,
        }
    }

    fn names(&self, (id, round): ChunkKey) -> bool {
        let Some(ranges) = &self.chunks else { return round.is_none() && id < self.next_chunk };
        let range = ranges.get(ranges.partition_point(|range| range.1 <= id));
        range.is_some_and(|range| range.0 <= id && range.2 == round)
    }
}
