//! Makes one internal partition on the source equal the target's.

use uuid::Uuid;

use super::assessment::versioned;
use super::internal_logs::{InternalLog, Store};
use super::tables::make_equal;
use crate::operations::admin::{CommandError, FlowAdmin};
use crate::operations::moves::StateDoubt;
use crate::operations::seek::order_record;

/// When, and before which offsets, the two clusters last held one table.
#[derive(Clone, Copy)]
pub(super) struct Parted {
    pub at: u64,
    pub source: i64,
    pub target: i64,
}

/// Gives the number of records that it took. `commit` is the group's on the target, in a repartition topic.
pub(super) async fn write_partition(
    mirror: &FlowAdmin,
    source: &InternalLog,
    target: &InternalLog,
    parted: Option<Parted>,
    commit: i64,
) -> Result<(u64, Option<StateDoubt>), CommandError> {
    let (mut appender, all) = (source.appender(), 0..i64::MAX);
    let [from_source, from_target] = parted.map_or([0, 0], |it| [it.source, it.target]);
    let has_stranded = source.first_timestamp(from_source..i64::MAX).await?.is_some();
    let is_replaced = target.store() == Some(Store::Windowed) && has_stranded;
    match target.store() {
        None => appender.copy(&mut target.cursor(), target.within(commit..i64::MAX)).await?,
        Some(Store::Versioned) => appender.copy(&mut target.cursor(), target.within(from_target..i64::MAX)).await?,
        Some(_) if is_replaced => appender.copy(&mut target.cursor(), target.within(all)).await?,
        Some(_) => {
            // A key whose tombstone has gone is among no changes.
            let from_source = parted.filter(|it| target.has_tombstones_since(it.at)).map_or(0, |it| it.source);
            make_equal(
                &mut source.table(all.clone(), from_source),
                &mut target.table(all, from_target),
                true,
                &mut appender,
            )
            .await?;
        }
    }
    let written = appender.finish().await?;
    if is_replaced {
        // The mirror would otherwise report the stranded records as lost.
        let listing = mirror.source.metadata(Some(std::slice::from_ref(&source.partition.topic))).await?;
        mirror.map.write(&[order_record(Uuid::new_v4(), &source.partition, written.start, &listing)]).await?;
        source.delete_before(written.start).await?;
    }
    let doubt = (target.store() == Some(Store::Versioned) && has_stranded).then(|| versioned(target));
    Ok((written.end.abs_diff(written.start), doubt))
}
