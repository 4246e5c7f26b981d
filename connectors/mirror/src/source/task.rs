//! The source task, which copies its share of the partitions.

use async_trait::async_trait;
use tain_connector::{Failure, Props, Task, TaskContext};

use crate::Shared;

pub struct SourceTask;

impl SourceTask {
    pub fn new(_config: &Props, _shared: &Shared) -> Result<Self, Failure> {
        Ok(Self)
    }
}

#[async_trait]
impl Task for SourceTask {
    async fn run(self: Box<Self>, _context: TaskContext) -> Result<(), Failure> {
        Err(Failure::new("this build cannot copy records"))
    }
}
