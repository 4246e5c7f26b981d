//! Writes transactions as a producer and its coordinator would, without their round trips. The broker must have
//! `transaction.partition.verification.enable=false`.

use anyhow::Result;
use bytes::Buf;
use tain_rig::Cluster;

use crate::wire::{ATTRIBUTES_AT, Connection, LAST_OFFSET_DELTA_AT, seal};
use crate::workload::Workload;

const PRODUCER_ID: i64 = 1_000_000;
const TRANSACTIONAL: u8 = 0x10;

/// Gives every partition the same.
pub struct Transactor {
    connection: Connection,
    batch: Vec<u8>,
    partitions: usize,
    written: i32,
}

impl Transactor {
    pub fn new(cluster: &Cluster, topic: &str, partitions: usize, workload: Workload) -> Result<Self> {
        let mut batch = workload.sample(cluster).batches.swap_remove(0);
        batch[ATTRIBUTES_AT + 1] |= TRANSACTIONAL;
        let mut connection = Connection::open(&cluster.bootstrap(), topic)?;
        connection.transactional_id = Some("benchmark".to_owned());
        Ok(Self { connection, batch, partitions, written: 0 })
    }

    /// The records in each partition.
    pub fn written(&self) -> i32 {
        self.written
    }

    /// A transaction of one batch.
    pub fn commit_one(&mut self) -> Result<()> {
        self.append()?;
        self.connection.write_markers(PRODUCER_ID, self.partitions, true)
    }

    /// A transaction of at least so many records.
    pub fn abort_many(&mut self, records: usize) -> Result<()> {
        let until = self.written as usize + records;
        while (self.written as usize) < until {
            self.append()?;
        }
        self.connection.write_markers(PRODUCER_ID, self.partitions, false)
    }

    fn append(&mut self) -> Result<()> {
        seal(&mut self.batch, PRODUCER_ID, 0, self.written);
        self.written += (&self.batch[LAST_OFFSET_DELTA_AT..]).get_i32() + 1;
        self.connection.produce((0..self.partitions).map(|partition| (partition, &self.batch[..])))
    }
}
