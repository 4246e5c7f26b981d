//! The commits and the checkpoints that a cluster has stored.

use std::collections::BTreeMap;

use bytes::Buf;
use tain_rig::{Cluster, Flow, Record};

use crate::groups::Seat;
use crate::stage::Topic;

/// A record of `__consumer_offsets`.
pub struct Stored {
    pub time: i64,
    pub offset: i64,
    pub has_epoch: bool,
}

/// Every commit that a cluster has stored, oldest first.
pub struct History(pub BTreeMap<Seat, Vec<Stored>>);

pub struct Checkpoint {
    pub seat: Seat,
    pub time: i64,
    /// On the source.
    pub commit: i64,
    /// On the target.
    pub written: i64,
}

pub fn checkpoints(flow: &Flow) -> Vec<Checkpoint> {
    let parse = |record: &Record| {
        let (seat, mut value) = (seat(record.key.as_deref()?)?, record.value.as_deref()?);
        let (_version, commit, written) = (value.get_i16(), value.get_i64(), value.get_i64());
        Some(Checkpoint { seat, time: time(record), commit, written })
    };
    flow.target.read(&flow.source_key("checkpoints.internal")).iter().filter_map(parse).collect()
}

impl History {
    /// No run is long enough to close a segment of that topic, so nothing has been compacted away.
    pub fn read(cluster: &Cluster) -> Self {
        let mut history = BTreeMap::<_, Vec<_>>::new();
        for record in cluster.read("__consumer_offsets") {
            let (Some(mut key), Some(mut value)) = (record.key.as_deref(), record.value.as_deref()) else { continue };
            // The other key versions describe a group's members.
            if let Some(seat) = (key.get_i16() <= 1).then(|| seat(key)).flatten() {
                let (_version, offset, epoch) = (value.get_i16(), value.get_i64(), value.get_i32());
                history.entry(seat).or_default().push(Stored { time: time(&record), offset, has_epoch: epoch >= 0 });
            }
        }
        Self(history)
    }

    pub fn latest(&self, seat: &Seat) -> Option<i64> {
        Some(self.0.get(seat)?.last()?.offset)
    }

    pub fn highest_by(&self, seat: &Seat, time: i64) -> Option<i64> {
        self.0.get(seat)?.iter().filter(|stored| stored.time <= time).map(|stored| stored.offset).max()
    }
}

fn time(record: &Record) -> i64 {
    record.timestamp.unwrap_or_default()
}

/// Checkpoints and commits have the same key.
fn seat(mut key: &[u8]) -> Option<Seat> {
    Some((take_string(&mut key), Topic::named(&take_string(&mut key))?, key.get_i32() as usize))
}

fn take_string(bytes: &mut &[u8]) -> String {
    let length = bytes.get_u16().into();
    String::from_utf8_lossy(&bytes.copy_to_bytes(length)).into_owned()
}
