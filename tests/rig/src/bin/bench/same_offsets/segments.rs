//! Logs that lack millions of offsets. They are put on the broker's disk, since retention or the cleaner would need minutes.

use std::fs;
use std::path::Path;

use anyhow::Result;
use tain_rig::{Cluster, unique, wait_until};

use crate::workload::Workload;

/// Topics of one partition.
pub struct SparseTopics {
    /// One record, at the offset `head`.
    pub deleted_head: String,
    /// Two records, with `gap` offsets between them.
    pub compacted_gap: String,
}

/// Restarts the cluster's only broker.
pub fn write(cluster: &Cluster, head: i64, gap: i64) -> Result<SparseTopics> {
    let topics = SparseTopics { deleted_head: unique("head"), compacted_gap: unique("gap") };
    cluster.create_topic(&topics.deleted_head, 1, &[]);
    cluster.create_topic(&topics.compacted_gap, 1, &[("cleanup.policy", "compact")]);
    let batches = Workload::Single.sample(cluster).batches;
    let logs = [(&topics.deleted_head, &[head][..]), (&topics.compacted_gap, &[0, gap + 1])];

    cluster.broker(0).terminate();
    for (topic, offsets) in logs {
        replace_segment(&cluster.log_dir(0).join(format!("{topic}-0")), offsets, &batches)?;
    }
    cluster.start_broker(0);
    for (topic, offsets) in logs {
        wait_until("the new segment", || cluster.read(topic).iter().map(|it| it.offset).eq(offsets.iter().copied()));
    }
    Ok(topics)
}

/// The broker builds the indexes anew.
fn replace_segment(directory: &Path, offsets: &[i64], batches: &[Vec<u8>]) -> Result<()> {
    let file = |offset: i64, extension| directory.join(format!("{offset:020}.{extension}"));
    ["log", "index", "timeindex"].into_iter().try_for_each(|extension| fs::remove_file(file(0, extension)))?;
    // The checksum covers neither the offset nor the leader epoch.
    let place =
        |(offset, batch): (&i64, &Vec<u8>)| [&offset.to_be_bytes(), &batch[8..12], &[0; 4], &batch[16..]].concat();
    Ok(fs::write(file(offsets[0], "log"), Vec::from_iter(offsets.iter().zip(batches).flat_map(place)))?)
}
