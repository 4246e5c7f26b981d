//! The leader's fencing round: before a task of a new set may write, every task of the set before
//! it loses its transactional id (KIP-618).

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use tain_rest_api::{ApiError, ApiResult};

use super::runtime::Runtime;
use crate::store::{ConfigRecord, StoredConnector};

/// Keeps one connector's rounds in single file. A second round that ran late would fence the
/// tasks that the first had let start.
#[derive(Default)]
pub(super) struct Rounds(Mutex<BTreeMap<String, Weak<tokio::sync::Mutex<()>>>>);

impl Rounds {
    fn of(&self, connector: &str) -> Arc<tokio::sync::Mutex<()>> {
        let mut rounds = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        rounds.retain(|_, round| round.strong_count() > 0);
        let round = rounds.get(connector).and_then(Weak::upgrade).unwrap_or_default();
        rounds.insert(connector.to_owned(), Arc::downgrade(&round));
        round
    }
}

impl Runtime {
    pub fn transactional_id(&self, connector: &str, task: u32) -> String {
        self.settings.task_transactional_id(connector, task)
    }

    /// Does nothing if the stored task set has had its round.
    pub async fn fence(&self, name: &str) -> ApiResult<()> {
        let round = self.rounds.of(name);
        let _alone = round.lock().await;
        let changed = || ApiError::Rebalancing(format!("connector {name} changed during its fencing round"));
        let stored = self.lead().await?.connector(name).ok_or_else(changed)?;
        if !stored.awaits_fencing {
            return Ok(());
        }
        // No turn is held here, so a target that is out of reach holds up no other connector.
        let previous = self.stores.configs.state().fenced_count(name);
        self.take_ids(name, &stored, ids_to_take(previous, stored.tasks.len())).await?;

        let turn = self.lead().await?;
        turn.connector(name).filter(|now| now.tasks_revision == stored.tasks_revision).ok_or_else(changed)?;
        turn.write(&[ConfigRecord::Fenced { connector: name.to_owned(), tasks: stored.tasks.len() as u32 }]).await
    }

    async fn take_ids(&self, name: &str, stored: &StoredConnector, count: u32) -> ApiResult<()> {
        if count == 0 {
            return Ok(());
        }
        let admin = self.client(self.clients_of(&stored.config).await?.admin);
        for task in 0..count {
            let taken = admin.init_transactional_producer(&self.transactional_id(name, task)).await;
            taken.map_err(|error| ApiError::Internal(format!("cannot fence task {task} of {name}: {error}")))?;
        }
        Ok(())
    }
}

/// A lone task that follows a lone task fences it by taking the same id.
fn ids_to_take(previous: Option<u32>, tasks: usize) -> u32 {
    previous.filter(|previous| (*previous, tasks) != (1, 1)).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_round_takes_the_previous_sets_ids_unless_one_task_follows_one() {
        let cases = [(None, 3), (Some(1), 1), (Some(1), 0), (Some(1), 2), (Some(3), 1), (Some(2), 2)];
        assert_eq!(cases.map(|(previous, tasks)| ids_to_take(previous, tasks)), [0, 0, 1, 1, 3, 2]);
    }
}
