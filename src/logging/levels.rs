//! Which level applies to which module. A logger is a name prefix, either of one of our module
//! paths or of the Java class that does the same job.

use std::collections::BTreeMap;
use std::str::FromStr;

use tain_rest_api::types::Level;

pub(super) const ROOT: &str = "root";

/// Module path prefixes, with the Java logger that operators know each by.
const JAVA_NAMES: &[(&str, &str)] = &[
    ("tain_mirror", "org.apache.kafka.connect.mirror"),
    ("tain_mirror_source", "org.apache.kafka.connect.mirror.MirrorSourceConnector"),
    ("tain_mirror_source", "org.apache.kafka.connect.mirror.MirrorSourceTask"),
    ("tain_mirror::copy", "org.apache.kafka.connect.mirror.MirrorSourceConnector"),
    ("tain_mirror::copy", "org.apache.kafka.connect.mirror.MirrorSourceTask"),
    ("tain_mirror::topics", "org.apache.kafka.connect.mirror.MirrorSourceConnector"),
    ("tain_mirror::topics", "org.apache.kafka.connect.mirror.MirrorSourceTask"),
    ("tain_mirror_checkpoint", "org.apache.kafka.connect.mirror.MirrorCheckpointConnector"),
    ("tain_mirror_checkpoint", "org.apache.kafka.connect.mirror.MirrorCheckpointTask"),
    ("tain_mirror::groups", "org.apache.kafka.connect.mirror.MirrorCheckpointConnector"),
    ("tain_mirror::groups", "org.apache.kafka.connect.mirror.MirrorCheckpointTask"),
    ("tain_mirror_heartbeat", "org.apache.kafka.connect.mirror.MirrorHeartbeatConnector"),
    ("tain_mirror_heartbeat", "org.apache.kafka.connect.mirror.MirrorHeartbeatTask"),
    ("tain_connector", "org.apache.kafka.connect.connector"),
    ("tain_transforms", "org.apache.kafka.connect.transforms"),
    ("tain_rest_api", "org.apache.kafka.connect.runtime.rest"),
    ("tain_kafka", "org.apache.kafka.clients"),
    ("tain::cli", "org.apache.kafka.connect.cli"),
    ("tain::cluster", "org.apache.kafka.connect.runtime.distributed.DistributedHerder"),
    ("tain::settings", "org.apache.kafka.common.config"),
    ("tain::store", "org.apache.kafka.connect.storage"),
    ("tain::worker", "org.apache.kafka.connect.runtime.Worker"),
];

#[derive(Clone, Debug)]
pub struct Logger {
    pub level: Level,
    /// Milliseconds since the epoch, once changed while running.
    pub modified: Option<i64>,
    /// A module answers to several names, and the one that was set last wins.
    turn: u64,
}

/// The loggers that have a level of their own, `root` among them.
#[derive(Clone, Debug)]
pub struct Levels {
    loggers: BTreeMap<String, Logger>,
    turns: u64,
}

impl Default for Levels {
    fn default() -> Self {
        let root = Logger { level: Level::Info, modified: None, turn: 0 };
        Self { loggers: BTreeMap::from([(ROOT.to_owned(), root)]), turns: 0 }
    }
}

impl Levels {
    pub fn loggers(&self) -> &BTreeMap<String, Logger> {
        &self.loggers
    }

    pub(super) fn set(&mut self, prefix: &str, level: Level, modified: Option<i64>) -> Vec<String> {
        let everything = prefix.eq_ignore_ascii_case(ROOT);
        self.turns += 1;
        let setting = Logger { level, modified, turn: self.turns };
        self.loggers.insert(if everything { ROOT } else { prefix }.to_owned(), setting.clone());
        let mut changed = Vec::new();
        for (name, logger) in self.loggers.iter_mut().filter(|(name, _)| everything || name.starts_with(prefix)) {
            *logger = setting.clone();
            changed.push(name.clone());
        }
        changed
    }

    /// The logger that sets the level of `name`, if any module or logger goes by that name.
    pub fn inherited(&self, name: &str) -> Option<&Logger> {
        let known = self.loggers.contains_key(name)
            || JAVA_NAMES.iter().any(|(path, java)| *path == name || java.starts_with(name));
        self.latest(|logger| logger == ROOT || name.starts_with(logger)).filter(|_| known)
    }

    pub(super) fn admits(&self, module: &str, line: &tracing::Level) -> bool {
        self.of(module)
            <= match *line {
                tracing::Level::ERROR => Level::Error,
                tracing::Level::WARN => Level::Warn,
                tracing::Level::INFO => Level::Info,
                tracing::Level::DEBUG => Level::Debug,
                tracing::Level::TRACE => Level::Trace,
            }
    }

    /// Libraries stay silent unless a logger names them: their failures reach us as errors, which
    /// we log with the cluster and the topic that they concern.
    fn of(&self, module: &str) -> Level {
        let java_names = || JAVA_NAMES.iter().filter(|(path, _)| module.starts_with(path)).map(|(_, java)| java);
        let covers = |name: &str| match name {
            ROOT => is_ours(module),
            _ => module.starts_with(name) || java_names().any(|java| java.starts_with(name)),
        };
        self.latest(covers).map_or(Level::Off, |logger| logger.level)
    }

    fn latest(&self, covers: impl Fn(&str) -> bool) -> Option<&Logger> {
        self.loggers.iter().filter(|(name, _)| covers(name)).map(|(_, logger)| logger).max_by_key(|logger| logger.turn)
    }
}

impl FromStr for Levels {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut levels = Self::default();
        for entry in tain_connector::config::split_list(text) {
            let (name, level) = entry.split_once('=').unwrap_or((ROOT, entry));
            let level = Level::named(level).ok_or("a level is one of off, error, warn, info, debug and trace")?;
            levels.set(name.trim(), level, None);
        }
        Ok(levels)
    }
}

pub(super) fn is_ours(module: &str) -> bool {
    module.starts_with("tain")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_java_logger_reaches_the_modules_that_do_its_job() {
        let levels: Levels = "warn, org.apache.kafka.connect.mirror.MirrorSourceTask=debug".parse().unwrap();
        assert_eq!(levels.of("tain_mirror::copy::partition"), Level::Debug);
        assert_eq!(levels.of("tain_mirror_heartbeat"), Level::Warn);
        assert_eq!(levels.of("openraft::core"), Level::Off);
    }

    #[test]
    fn the_latest_change_wins_whichever_name_it_used() {
        let mut levels: Levels = "tain_mirror=trace,openraft=warn".parse().unwrap();
        assert_eq!(levels.set("org.apache", Level::Error, Some(1)), ["org.apache"]);
        assert_eq!(levels.of("tain_mirror_source"), Level::Error);
        assert_eq!(levels.of("openraft::core"), Level::Warn);
        assert_eq!(levels.set("ROOT", Level::Info, Some(2)), ["openraft", "org.apache", "root", "tain_mirror"]);
        assert_eq!(levels.of("tain_mirror_source"), Level::Info);
    }
}
