//! What the config topic says once its records have been applied in order.

use std::collections::BTreeMap;
use std::sync::Arc;

use tain_connector::Props;

use super::record::{Command, ConfigRecord, Target};

#[derive(Debug, Default)]
pub struct ConfigState {
    connectors: BTreeMap<String, StoredConnector>,
    /// Target states that came before their connector's config.
    early_targets: BTreeMap<String, Target>,
    staged: BTreeMap<String, BTreeMap<u32, Props>>,
    /// These outlive their connectors, whose tasks may still have to be fenced for a namesake.
    fenced_counts: BTreeMap<String, u32>,
}

/// Cheap to clone.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StoredConnector {
    pub config: Arc<Props>,
    /// The offset of the config's record.
    pub revision: i64,
    pub target: Target,
    pub tasks: Arc<[Props]>,
    /// The offset of the tasks' commit record.
    pub tasks_revision: Option<i64>,
    /// The config has changed since the tasks were made from it.
    pub tasks_outdated: bool,
    /// No fencing round has followed the tasks' commit.
    pub awaits_fencing: bool,
}

impl StoredConnector {
    /// Whether storing `tasks` would add nothing. Equal tasks must still follow the latest config
    /// record, or compaction would leave their commit with no config before it.
    pub fn has_tasks(&self, tasks: &[Props]) -> bool {
        *self.tasks == *tasks && (tasks.is_empty() || self.tasks_revision > Some(self.revision))
    }
}

impl ConfigState {
    pub fn connector(&self, name: &str) -> Option<&StoredConnector> {
        self.connectors.get(name)
    }

    pub fn connectors(&self) -> &BTreeMap<String, StoredConnector> {
        &self.connectors
    }

    /// Whether a connector of this name would start in a state that an earlier record set.
    pub fn has_early_target(&self, name: &str) -> bool {
        self.early_targets.contains_key(name)
    }

    /// How many tasks the connector's last fencing round let start.
    pub fn fenced_count(&self, name: &str) -> Option<u32> {
        self.fenced_counts.get(name).copied()
    }

    /// Hands back a command, which changes no state.
    pub(super) fn apply(&mut self, offset: i64, record: ConfigRecord) -> Option<Command> {
        match record {
            ConfigRecord::Connector { name, config: Some(config) } => self.configure(offset, name, config),
            ConfigRecord::Connector { name, config: None } => {
                self.staged.remove(&name);
                // Its target state stays in the topic until that has a tombstone too.
                if let Some(gone) = self.connectors.remove(&name).filter(|gone| gone.target != Target::Started) {
                    self.early_targets.insert(name, gone.target);
                }
            }
            ConfigRecord::Task { connector, index, config } => {
                self.staged.entry(connector).or_default().insert(index, config);
            }
            ConfigRecord::Commit { connector, tasks } => self.commit(offset, &connector, tasks),
            ConfigRecord::Target { connector, target } => self.aim(connector, target),
            ConfigRecord::Fenced { connector, tasks } => {
                if let Some(stored) = self.connectors.get_mut(&connector) {
                    stored.awaits_fencing = false;
                }
                self.fenced_counts.insert(connector, tasks);
            }
            ConfigRecord::Command(command) => return Some(command),
        }
        None
    }

    fn configure(&mut self, offset: i64, name: String, config: Props) {
        let target = self.early_targets.remove(&name).unwrap_or_default();
        let connector = self.connectors.entry(name).or_insert(StoredConnector { target, ..Default::default() });
        connector.tasks_outdated |= *connector.config != config;
        connector.config = Arc::new(config);
        connector.revision = offset;
    }

    fn aim(&mut self, name: String, target: Option<Target>) {
        match (self.connectors.get_mut(&name), target) {
            (Some(connector), target) => connector.target = target.unwrap_or_default(),
            (None, Some(target)) => drop(self.early_targets.insert(name, target)),
            (None, None) => drop(self.early_targets.remove(&name)),
        }
    }

    /// A commit with no config before it belongs to a deleted connector. One with a task missing
    /// is what compaction leaves of a half-written set, and none of that set may run.
    fn commit(&mut self, offset: i64, name: &str, count: u32) {
        let mut staged = self.staged.remove(name).unwrap_or_default();
        let Some(connector) = self.connectors.get_mut(name) else { return };
        let tasks: Option<Arc<[Props]>> = (0..count).map(|index| staged.remove(&index)).collect();
        connector.tasks = tasks.unwrap_or_default();
        connector.tasks_revision = Some(offset);
        connector.tasks_outdated = false;
        connector.awaits_fencing = true;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn props(version: u8) -> Props {
        Props::from([("version".to_owned(), version.to_string())])
    }

    fn config(version: u8) -> ConfigRecord {
        ConfigRecord::Connector { name: "c".to_owned(), config: Some(props(version)) }
    }

    fn task(index: u32, version: u8) -> ConfigRecord {
        ConfigRecord::Task { connector: "c".to_owned(), index, config: props(version) }
    }

    fn commit(tasks: u32) -> ConfigRecord {
        ConfigRecord::Commit { connector: "c".to_owned(), tasks }
    }

    fn target(target: Option<Target>) -> ConfigRecord {
        ConfigRecord::Target { connector: "c".to_owned(), target }
    }

    fn deletion() -> [ConfigRecord; 2] {
        [ConfigRecord::Connector { name: "c".to_owned(), config: None }, target(None)]
    }

    fn replay(log: impl IntoIterator<Item = (i64, ConfigRecord)>) -> Option<StoredConnector> {
        let mut state = ConfigState::default();
        for (offset, record) in log {
            state.apply(offset, record);
        }
        state.connector("c").cloned()
    }

    fn after(records: impl IntoIterator<Item = ConfigRecord>) -> StoredConnector {
        replay((0..).zip(records)).unwrap()
    }

    #[test]
    fn tasks_count_only_as_a_whole_committed_set() {
        assert_eq!(*after([config(1), task(0, 1)]).tasks, []);
        assert_eq!(*after([config(1), task(0, 1), task(1, 1), commit(1), task(0, 2)]).tasks, [props(1)]);
        assert_eq!(*after([config(1), task(0, 1), commit(1), task(1, 2), commit(2)]).tasks, []);
        assert_eq!(*after([config(1), task(0, 1), commit(u32::MAX)]).tasks, []);
        assert_eq!(*after([task(0, 1), commit(1), config(1)]).tasks, []);
    }

    #[test]
    fn a_target_may_precede_its_connector_and_ends_with_it() {
        let paused = || [target(Some(Target::Paused)), config(1)];
        assert_eq!(after(paused()).target, Target::Paused);
        assert_eq!(after(paused().into_iter().chain(deletion()).chain([config(1)])).target, Target::Started);
        let [half_a_deletion, _] = deletion();
        assert_eq!(after(paused().into_iter().chain([half_a_deletion, config(1)])).target, Target::Paused);
    }

    #[test]
    fn only_a_different_config_outdates_the_tasks() {
        assert!(after([config(1), task(0, 1), commit(1), config(2)]).tasks_outdated);
        assert!(!after([config(1), task(0, 1), commit(1), config(1)]).tasks_outdated);
    }

    #[test]
    fn each_commit_needs_a_fencing_round_of_its_own() {
        let fenced =
            || [config(1), task(0, 1), commit(1), ConfigRecord::Fenced { connector: "c".to_owned(), tasks: 1 }];
        assert!(!after(fenced()).awaits_fencing);
        assert!(after(fenced().into_iter().chain([commit(0)])).awaits_fencing);
    }

    #[derive(Clone, Debug)]
    enum Step {
        Put(u8),
        Generate(u32, u8),
        Aim(Target),
        Delete,
    }

    fn step() -> impl Strategy<Value = Step> {
        prop_oneof![
            (0..2u8).prop_map(Step::Put),
            (0..3u32, 0..2u8).prop_map(|(count, version)| Step::Generate(count, version)),
            prop::sample::select(vec![Target::Started, Target::Paused, Target::Stopped]).prop_map(Step::Aim),
            Just(Step::Delete),
        ]
    }

    /// Appends what a leader writes for `step`.
    fn lead(log: &mut Vec<ConfigRecord>, step: Step) {
        match (step, replay((0..).zip(log.clone()))) {
            (Step::Put(version), _) => log.push(config(version)),
            (Step::Generate(count, version), Some(stored)) => {
                if !stored.has_tasks(&vec![props(version); count as usize]) {
                    log.extend((0..count).map(|index| task(index, version)).chain([commit(count)]));
                }
            }
            (Step::Aim(aim), Some(_)) => log.push(target(Some(aim))),
            (Step::Delete, Some(_)) => log.extend(deletion()),
            (_, None) => {}
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn compaction_changes_nothing_once_the_connector_has_made_its_tasks(
            steps in prop::collection::vec(step(), 0..24),
            count in 0..3u32,
        ) {
            let mut log = Vec::new();
            for step in steps.into_iter().chain([Step::Generate(count, 0)]) {
                lead(&mut log, step);
            }
            let keys: Vec<_> = log.iter().map(|record| record.encode().key).collect();
            let is_latest = |offset: i64| !keys[offset as usize + 1..].contains(&keys[offset as usize]);
            let compacted = (0..).zip(log.clone()).filter(|(offset, _)| is_latest(*offset));
            let visible = |stored: StoredConnector| (stored.config, stored.target, stored.tasks);
            prop_assert_eq!(replay(compacted).map(visible), replay((0..).zip(log)).map(visible));
        }
    }
}
