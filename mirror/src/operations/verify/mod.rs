//! `tain verify`: compares the source's records with their copies, and the target's with theirs wherever
//! a flow or a restore has copied them the other way.

mod compare;
mod direction;
mod equal_offsets;
mod last_values;
mod report;
mod start;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::sync::Semaphore;
use tokio::time::Instant;

use self::direction::VerifiedDirection;
pub use self::report::{Difference, Tally, VerifiedOffsets, VerifiedPartition, VerifyReport};
use self::start::Start;
use super::admin::{CommandError, FlowAdmin, find_orphans};

/// Each holds a fetch of 1 MiB and one opened batch of either log.
const PARTITIONS_AT_ONCE: usize = 8;

/// Each holds a table of up to 100 MB.
const TABLES_AT_ONCE: usize = 2;

pub struct VerifyRequest {
    /// Names or patterns; none means every topic of the flow.
    pub topics: Vec<String>,
    /// How long a live mirror gets to copy what the source holds at the start.
    pub timeout: Duration,
}

pub async fn verify(mirror: Arc<FlowAdmin>, request: &VerifyRequest) -> Result<VerifyReport, CommandError> {
    let mut start = Start::take(&mirror, &request.topics).await?;
    let deadline = Instant::now() + request.timeout;
    start.await_transactions(&mirror, deadline).await?;
    start.await_copy(&mirror, deadline).await;
    start.describe_targets(&mirror).await?;
    let (mut unfit, mut there, mut back) = (Vec::new(), Vec::new(), Vec::new());
    for source in start.partitions() {
        match start.flows(&mirror, source) {
            Ok((forward, reverse)) => {
                there.push(forward);
                back.extend(reverse);
            }
            Err(report) => unfit.push(*report),
        }
    }
    mirror.progress.begin("Comparing", Some(there.iter().chain(&back).map(VerifiedDirection::size).sum()));
    let mut partitions = check(&mirror, there, Some(Arc::new(Semaphore::new(TABLES_AT_ONCE)))).await?;
    partitions.iter_mut().for_each(|it| it.error = it.error.take().or_else(|| start.shortfall(&it.source)));
    partitions.append(&mut unfit);
    partitions.sort_by(|left, right| left.source.cmp(&right.source));
    let report = VerifyReport::new(partitions, check(&mirror, back, None).await?);
    let compared = BTreeSet::from_iter(start.partitions().map(|partition| &partition.topic));
    let is_asked = |topic: &Arc<str>| request.topics.is_empty() || compared.contains(topic);
    let orphans = find_orphans(&mirror, &mirror.source.metadata(None).await?, is_asked).await?;
    let schemas = super::schemas::compare(&mirror, &is_asked, deadline).await;
    let clean = report.clean && schemas.iter().all(|it| it.differences.is_empty() && it.error.is_none());
    Ok(VerifyReport { clean, of_other_connectors: start.of_other_connectors, orphans, schemas, ..report })
}

async fn check(
    mirror: &FlowAdmin,
    flows: Vec<VerifiedDirection>,
    tables: Option<Arc<Semaphore>>,
) -> Result<Vec<VerifiedPartition>, CommandError> {
    let checks = stream::iter(flows).map(|way| tokio::spawn(way.check(mirror.progress.clone(), tables.clone())));
    let reports: Vec<_> = checks.buffer_unordered(PARTITIONS_AT_ONCE).collect().await;
    let reports: Result<Vec<_>, _> = reports.into_iter().collect();
    let mut reports = reports.map_err(|error| CommandError::Failed(error.to_string()))?;
    reports.sort_by(|left, right| left.source.cmp(&right.source));
    Ok(reports)
}
