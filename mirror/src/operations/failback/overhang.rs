//! Commits that lie past the end of a source which lost records before they were copied.
//!
//! A restore gives those offsets to other records, and afterwards nothing shows that the group has not read them.

use std::collections::BTreeMap;

use tain_kafka::admin::Commit;
use tain_kafka::{Error, ErrorCode, TopicPartition};

use crate::groups::GROUPS_PER_BATCH;
use crate::operations::admin::{CommandError, FlowAdmin};
use crate::state::EpochEnds;

/// Lowers the groups' commits on the source to `ends`.
pub(super) async fn trim_commits(
    mirror: &FlowAdmin,
    groups: &[String],
    ends: &BTreeMap<TopicPartition, i64>,
) -> Result<(), CommandError> {
    if ends.is_empty() || mirror.settings.flow.source_read_only {
        return Ok(());
    }
    for batch in groups.chunks(GROUPS_PER_BATCH) {
        let mut lowered = BTreeMap::<_, BTreeMap<_, _>>::new();
        let fetched = mirror.source.fetch_group_offsets(batch).await;
        let epoch_ends = EpochEnds::of_commits(&mirror.source, &fetched).await?;
        for (group, commits) in fetched {
            for (partition, commit) in commits.map_err(|error| unchecked(&group, &error))? {
                if let Some(&end) = ends.get(&partition).filter(|end| commit.offset > **end) {
                    let offset =
                        epoch_ends.resumes_at(&partition, &commit).map_err(|error| unchecked(&group, &error))?;
                    let commit = Commit { offset: offset.min(end), leader_epoch: -1, ..commit };
                    lowered.entry(group.clone()).or_default().insert(partition, commit);
                }
            }
        }
        for (group, outcome) in mirror.source.commit_group_offsets(&lowered).await {
            match outcome {
                // It runs on the source already, so its consumers have found the log's end by themselves.
                Err(error) if error.code() == Some(ErrorCode::UNKNOWN_MEMBER_ID) => {}
                outcome => {
                    let outcome = outcome.and_then(|partitions| partitions.into_values().collect::<Result<(), _>>());
                    outcome.map_err(|error| unchecked(&group, &error))?;
                }
            }
        }
    }
    Ok(())
}

fn unchecked(group: &str, error: &Error) -> CommandError {
    CommandError::Failed(format!(
        "nothing was restored, since group {group} might then pass over restored records: {error}. Mend that, or name \
         the topics with --topics and the other groups with --groups"
    ))
}
