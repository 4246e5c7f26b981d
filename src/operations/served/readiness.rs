//! Judges a flow when someone asks: one judgement at a time, shared by all who wait for it.

use std::sync::Arc;
use std::time::Duration;

use tain_mirror::operations::moves::Readiness;
use tain_rest_api::ApiResult;
use tain_rest_api::types::ReadyQuery;
use tokio::sync::{Mutex, OwnedMutexGuard, watch};
use tokio::time::Instant;

use super::{SourceConnector, refusal};
use crate::operations::{Printed, or_unknown};

/// However many ask, the clusters get this much rest.
const FRESH_FOR: Duration = Duration::from_secs(2);
/// Scrapes come all day, so they ask for less.
const SCRAPED_FOR: Duration = Duration::from_secs(30);
/// A scrape does not show a judgement that is older.
const OUTDATED_AFTER: Duration = Duration::from_mins(5);

type Judgement = Arc<Printed<Readiness>>;

pub(super) struct ReadinessMonitor {
    connector: Arc<SourceConnector>,
    turn: Arc<Mutex<()>>,
    /// Of the whole flow, with when it ended.
    last: watch::Sender<Option<(Instant, Judgement)>>,
}

impl ReadinessMonitor {
    pub fn new(connector: Arc<SourceConnector>) -> Self {
        Self { connector, turn: Arc::default(), last: watch::Sender::default() }
    }

    /// Questions queue here, and not each on a thread.
    pub async fn turn(&self) -> OwnedMutexGuard<()> {
        self.turn.clone().lock_owned().await
    }

    pub async fn ask(&self, query: ReadyQuery) -> ApiResult<Judgement> {
        let turn = self.turn().await;
        match self.younger_than(FRESH_FOR).filter(|_| query == ReadyQuery::default()) {
            Some(judgement) => Ok(judgement),
            None => self.judge(query, turn).await?,
        }
    }

    /// It does not wait for the next, which may take longer than a scrape.
    pub fn recent(&self) -> Option<Judgement> {
        if self.younger_than(SCRAPED_FOR).is_none()
            && let Ok(turn) = self.turn.clone().try_lock_owned()
        {
            drop(self.judge(ReadyQuery::default(), turn));
        }
        self.younger_than(OUTDATED_AFTER)
    }

    fn younger_than(&self, age: Duration) -> Option<Judgement> {
        self.last.borrow().clone().filter(|(at, _)| at.elapsed() < age).map(|(_, judgement)| judgement)
    }

    fn judge(
        &self,
        query: ReadyQuery,
        turn: OwnedMutexGuard<()>,
    ) -> impl Future<Output = ApiResult<ApiResult<Judgement>>> + use<> {
        let (connector, last) = (self.connector.clone(), self.last.clone());
        self.connector.jobs.run(async move || {
            let (_turn, is_whole, [source, target]) = (turn, query == ReadyQuery::default(), connector.aliases());
            let outcome = connector.ask(async |flow| flow.ready(query).await).await;
            let judgement = Arc::new(or_unknown(outcome, source, target).map_err(refusal)?);
            if is_whole {
                last.send_replace(Some((Instant::now(), judgement.clone())));
            }
            Ok(judgement)
        })
    }
}
