//! What the workers of one process share, and the settings for it.

use std::path::PathBuf;
use std::sync::Arc;

use tain_connector::Props;
use tain_connector::config::{ConfigDef, ConfigError, Setting, not_empty};
use tain_kafka::Budget;
use tain_kafka::batch::ORDINARY_BYTES;
use tain_rest_api::{LagMonitor, Operations};

use super::cgroup;
use crate::cluster::{Address, Host};
use crate::worker::Observer;

const BUFFER_BYTES: Setting<i64> =
    Setting::new("tain.buffer.bytes", "50331648", "The most fetched data that the process holds at once. Unset, it is at most a quarter of the container's memory limit.")
        .at_least(LEAST_BUFFER_BYTES);
const LEAST_BUFFER_BYTES: i64 = 1 << 20;
const DECOMPRESSED_BYTES: Setting<i32> = Setting::new(
    "tain.decompressed.batch.bytes",
    "268435456",
    "The most that a batch may decompress to, where Tain has to open it. Unset, it is at most an eighth of the container's memory limit.",
)
.at_least(ORDINARY_BYTES as i64);
const DATA_DIR: Setting<String> = Setting::optional(
    "tain.data.dir",
    "Where the process keeps its Raft log, which is safe to wipe. The default depends on the listener's port.",
)
.checked_by(not_empty);

const USES_DATA_DIR: Setting<bool> = Setting::new(
    "tain.data.dir.enable",
    "true",
    "`false` keeps the Raft log in memory and writes no file. The process is then a new member after each start.",
);
const HEALTH_IS_LIVENESS: Setting<bool> = Setting::new(
    "tain.health.liveness",
    "false",
    "For where `/health` is both probes. It then answers 200 once a starting worker has waited 10 s for a cluster that is \
     down, and 503 while the cluster refuses its login, its storage topics or its members topic.",
);

pub struct Process {
    pub budget: Budget,
    pub host: Host,
    pub address: Address,
    pub health_is_liveness: bool,
    /// Measuring lag takes knowing what the connectors do, which a worker does not.
    pub monitor_lag: fn(Observer) -> LagMonitor,
    /// So does operating their flows.
    pub operate: Box<dyn Fn(Observer) -> Arc<dyn Operations> + Send + Sync>,
}

pub struct ProcessSettings {
    pub buffer_bytes: usize,
    pub decompressed_bytes: usize,
    pub data_dir: Option<PathBuf>,
    pub uses_data_dir: bool,
    pub health_is_liveness: bool,
}

impl ProcessSettings {
    pub fn definitions() -> ConfigDef {
        vec![
            BUFFER_BYTES.definition,
            DECOMPRESSED_BYTES.definition,
            DATA_DIR.definition,
            USES_DATA_DIR.definition,
            HEALTH_IS_LIVENESS.definition,
        ]
    }

    pub fn parse(props: &Props) -> Result<Self, ConfigError> {
        Self::within(cgroup::memory_limit(), props)
    }

    fn within(memory_limit: Option<u64>, props: &Props) -> Result<Self, ConfigError> {
        let is_set = props.contains_key(BUFFER_BYTES.key());
        let quarter = memory_limit.filter(|_| !is_set).map_or(i64::MAX, |limit| (limit / 4) as i64);
        let buffer_bytes = BUFFER_BYTES.get(props)?.min(quarter.max(LEAST_BUFFER_BYTES));
        let eighth = memory_limit.filter(|_| !DECOMPRESSED_BYTES.is_set(props)).map_or(u64::MAX, |limit| limit / 8);
        let decompressed_bytes = eighth.min(DECOMPRESSED_BYTES.get(props)?.unsigned_abs().into()) as usize;
        Ok(Self {
            decompressed_bytes: decompressed_bytes.max(ORDINARY_BYTES),
            buffer_bytes: usize::try_from(buffer_bytes).unwrap_or(usize::MAX),
            data_dir: DATA_DIR.find(props)?.map(PathBuf::from),
            uses_data_dir: USES_DATA_DIR.get(props)?,
            health_is_liveness: HEALTH_IS_LIVENESS.get(props)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_charts_limit_holds_under_the_stated_formula() {
        let limits = include_str!("../../config/chart/values.yaml").split_once("limits: {cpu: ").unwrap().1;
        let (cores, memory) = limits.split_once("Mi}").unwrap().0.split_once(", memory: ").unwrap();
        let [cores, limit_mib] = [cores, memory].map(|number| number.parse::<usize>().unwrap());
        let section = include_str!("../../docs/reference/performance.md").split_once("\n## Memory\n").unwrap().1;
        let rows = section.lines().take_while(|line| !line.starts_with('#'));
        let terms: Vec<usize> =
            rows.filter_map(|row| row.strip_suffix(" |")?.rsplit(' ').next()?.parse().ok()).collect();

        let settings = ProcessSettings::within(Some((limit_mib as u64) << 20), &Props::new()).unwrap();

        let enforced = [2 * settings.buffer_bytes, 2 * settings.decompressed_bytes, cores * 4 * ORDINARY_BYTES];
        assert_eq!(terms[1..4], enforced.map(|bytes| bytes >> 20));
        assert!(terms.len() == 6 && terms.iter().sum::<usize>() <= limit_mib, "{terms:?}");
    }

    #[test]
    fn an_unset_buffer_takes_at_most_a_quarter_of_the_memory_limit() {
        let buffer = |limit, props: &Props| ProcessSettings::within(limit, props).unwrap().buffer_bytes;
        let (unset, set) = (Props::new(), Props::from([(BUFFER_BYTES.key().to_owned(), (96 << 20).to_string())]));
        assert_eq!(buffer(Some(128 << 20), &unset), 32 << 20);
        assert_eq!(buffer(Some(1 << 40), &unset), buffer(None, &unset));
        assert_eq!(buffer(Some(1), &unset), LEAST_BUFFER_BYTES as usize);
        assert_eq!(buffer(Some(128 << 20), &set), 96 << 20);
    }
}
