//! What the groups of one process have in common, so that each task need not find it out again.

use std::sync::{Arc, LazyLock};

use tain_connector::config::ConfigError;
use tain_kafka::{Client, Digest};

use super::java::{JavaSyncs, JavaTopics, LastCheckpoints};
use super::read::GivenUp;
use super::shared_topic::SharedTopic;
use super::translate::FoundWhole;
use crate::flow::{ClientKind, FlowSettings, Side};
use crate::state::origins::SharedReaders;

#[derive(Default)]
pub(super) struct GroupCaches {
    syncs: SharedReaders<SharedTopic<JavaSyncs>>,
    checkpoints: SharedReaders<SharedTopic<LastCheckpoints>>,
    pub given_up: GivenUp,
    pub found_whole: FoundWhole,
}

impl GroupCaches {
    pub fn of_process() -> &'static Self {
        static CACHES: LazyLock<GroupCaches> = LazyLock::new(GroupCaches::default);
        &CACHES
    }

    pub fn java_topics(&self, flow: &FlowSettings) -> Result<JavaTopics, ConfigError> {
        let syncs_role = format!("offset-syncs-{}-consumer", flow.syncs_side);
        Ok(JavaTopics {
            syncs: shared(&self.syncs, flow, flow.syncs_side, &syncs_role, &flow.offset_syncs_topic())?,
            checkpoints: shared(
                &self.checkpoints,
                flow,
                Side::Target,
                "checkpoints-target-consumer",
                &flow.checkpoints_topic(),
            )?,
        })
    }
}

fn shared<D: Digest>(
    readers: &SharedReaders<SharedTopic<D>>,
    flow: &FlowSettings,
    side: Side,
    role: &str,
    topic: &str,
) -> Result<Arc<SharedTopic<D>>, ConfigError> {
    let settings = flow.client(side, ClientKind::Consumer, role)?;
    Ok(readers.get(settings, topic, |settings| SharedTopic::new(&Client::new(flow.alias(side), settings), topic)))
}
