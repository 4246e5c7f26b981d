//! Why a commit has no place on the target.

use tain_kafka::{Error, TopicPartition};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Untranslated {
    #[error("the flow has not begun to copy the partition")]
    NotCopied,
    #[error("copying began at offset {0}, past the group's commit")]
    BeforeCopy(i64),
    #[error("transforms send the partition to several topics")]
    Scattered,
    #[error("the commit and the copy belong to different topics of that name")]
    Recreated,
    #[error("the target has no partition {0}")]
    NoTarget(TopicPartition),
    #[error(transparent)]
    Target(Error),
}
