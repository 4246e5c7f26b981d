//! Judges a flow when someone asks, and for as long as it is scraped: one judgement at a time, shared by all who wait for it.

use std::sync::{Arc, Weak};
use std::time::Duration;

use tain_mirror::operations::moves::Readiness;
use tain_mirror::operations::order_log::{FlowRevision, OrderLog};
use tain_rest_api::ApiResult;
use tain_rest_api::types::ReadyQuery;
use tokio::sync::{Mutex, OwnedMutexGuard, watch};
use tokio::time::{Instant, sleep};

use super::{SourceConnector, refusal};
use crate::operations::{Printed, or_unknown};

/// However many ask, the clusters get this much rest.
const FRESH_FOR: Duration = Duration::from_secs(2);
/// Scrapes come all day, so they ask for less.
const RENEWED_AFTER: Duration = Duration::from_secs(15);
/// A scrape does not show a judgement that is older.
const OUTDATED_AFTER: Duration = Duration::from_secs(30);
/// Past Prometheus's staleness limit, so no useful scraper is slower.
const SCRAPES_END_AFTER: Duration = Duration::from_mins(6);

type Judgement = Arc<Printed<Readiness>>;

struct LastJudgement {
    judgement: Judgement,
    ended_at: Instant,
    /// As the judgement began, if the target answered.
    revision: Option<(OrderLog, FlowRevision)>,
}

pub(super) struct ReadinessMonitor {
    connector: Arc<SourceConnector>,
    turn: Arc<Mutex<()>>,
    /// Of the whole flow.
    last: watch::Sender<Option<LastJudgement>>,
    /// Set while a task renews the judgement.
    scraped_at: watch::Sender<Option<Instant>>,
}

impl ReadinessMonitor {
    pub fn new(connector: Arc<SourceConnector>) -> Arc<Self> {
        let (turn, last, scraped_at) = Default::default();
        Arc::new(Self { connector, turn, last, scraped_at })
    }

    /// Questions queue here, and not each on a thread.
    pub async fn turn(&self) -> OwnedMutexGuard<()> {
        self.turn.clone().lock_owned().await
    }

    pub async fn ask(&self, query: ReadyQuery) -> ApiResult<Judgement> {
        let turn = self.turn().await;
        match self.current(FRESH_FOR).filter(|_| query == ReadyQuery::default()) {
            Some(judgement) => Ok(judgement),
            None => self.judge(query, turn).await?,
        }
    }

    /// It does not wait, since a judgement may take longer than a scrape. One that is overdue reads as unknown and not
    /// as absent, which would start an alert's clock anew.
    pub fn for_scrape(self: &Arc<Self>) -> Option<Judgement> {
        if self.scraped_at.send_replace(Some(Instant::now())).is_none() {
            tokio::spawn(Self::renew_while_scraped(Arc::downgrade(self)));
            return self.current(OUTDATED_AFTER);
        }
        self.current(OUTDATED_AFTER).or_else(|| {
            let [source, target] = self.connector.aliases();
            let report = Readiness::unknown(source, target, "the next judgement is under way");
            self.last.borrow().is_some().then(|| Arc::new(Printed { report, file_differs: Vec::new() }))
        })
    }

    async fn renew_while_scraped(monitor: Weak<Self>) {
        let have_ended = |at: &mut Option<Instant>| at.take_if(|at| at.elapsed() > SCRAPES_END_AFTER).is_some();
        while let Some(monitor) = monitor.upgrade().filter(|it| !it.scraped_at.send_if_modified(have_ended)) {
            if monitor.current(RENEWED_AFTER).is_none()
                && let Ok(turn) = monitor.turn.clone().try_lock_owned()
                && let Err(error) = monitor.judge(ReadyQuery::default(), turn).await.flatten()
            {
                tracing::debug!("readiness was not judged for the metrics: {error}");
            }
            sleep(FRESH_FOR).await;
        }
    }

    /// The last judgement, unless it has reached `age` or the flow has been changed since it began.
    fn current(&self, age: Duration) -> Option<Judgement> {
        let last = self.last.borrow();
        let LastJudgement { judgement, ended_at, revision } = last.as_ref()?;
        let is_unchanged = revision.iter().all(|(log, then)| log.revision() == *then);
        (ended_at.elapsed() < age && is_unchanged).then(|| judgement.clone())
    }

    fn judge(
        &self,
        query: ReadyQuery,
        turn: OwnedMutexGuard<()>,
    ) -> impl Future<Output = ApiResult<ApiResult<Judgement>>> + use<> {
        let (connector, last) = (self.connector.clone(), self.last.clone());
        self.connector.jobs.run(async move || {
            let (_turn, is_whole, [source, target]) = (turn, query == ReadyQuery::default(), connector.aliases());
            let mut revision = None;
            let outcome = connector.ask(async |flow| {
                let log = flow.mirror.order_log();
                revision = Some((log.clone(), log.revision()));
                flow.ready(query).await
            });
            let judgement = Arc::new(or_unknown(outcome.await, source, target).map_err(refusal)?);
            if is_whole {
                last.send_replace(Some(LastJudgement {
                    judgement: judgement.clone(),
                    ended_at: Instant::now(),
                    revision,
                }));
            }
            Ok(judgement)
        })
    }
}
