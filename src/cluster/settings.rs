//! The worker settings that shape a cluster.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tain_connector::Props;

const DEFAULT_SESSION_TIMEOUT: Duration = Duration::from_secs(4);
/// Below this a lease would run out during an ordinary election.
const MIN_SESSION_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClusterSettings {
    pub(super) group_id: String,
    pub(super) members_topic: String,
    /// The config topic's, if the user set one.
    pub(super) replication_factor: Option<i16>,
    pub(super) session_timeout: Duration,
    /// How long a dead worker's jobs wait for it to come back.
    pub(super) rebalance_delay: Duration,
}

impl ClusterSettings {
    pub fn from_worker(props: &Props) -> Result<Self> {
        let group_id = props.get("group.id").map(|id| id.trim().to_owned()).context("group.id is required")?;
        let members_topic = match props.get("tain.members.topic") {
            Some(name) => name.trim().to_owned(),
            None => format!("mm2-members.{}.internal", topic_safe(&group_id)),
        };
        let millis =
            |key| Ok::<_, anyhow::Error>(number::<u32>(props, key)?.map(|ms| Duration::from_millis(ms.into())));
        let session_timeout = millis("session.timeout.ms")?.unwrap_or(DEFAULT_SESSION_TIMEOUT);
        ensure!(
            session_timeout >= MIN_SESSION_TIMEOUT,
            "session.timeout.ms must be at least {}",
            MIN_SESSION_TIMEOUT.as_millis()
        );
        Ok(Self {
            group_id,
            members_topic,
            replication_factor: number(props, "config.storage.replication.factor")?,
            session_timeout,
            rebalance_delay: millis("scheduled.rebalance.max.delay.ms")?.unwrap_or_default(),
        })
    }

    pub fn members_topic(&self) -> &str {
        &self.members_topic
    }
}

fn number<T: std::str::FromStr>(props: &Props, key: &str) -> Result<Option<T>> {
    let parse = |text: &String| text.trim().parse().ok().with_context(|| format!("{key} is not a number in its range"));
    props.get(key).map(parse).transpose()
}

/// A group id may hold any character, and a topic name may not. The escape keeps two ids apart.
fn topic_safe(group_id: &str) -> String {
    let spell = |byte: u8| match byte {
        b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'.' | b'_' | b'-' => char::from(byte).to_string(),
        _ => format!("_{byte:02x}"),
    };
    group_id.bytes().map(spell).collect()
}
