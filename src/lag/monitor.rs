//! Measures lag when someone asks: one measurement at a time, shared by all who wait for it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use tain_rest_api::types::{LagReport, Side};
use tain_rest_api::{ApiError, ApiResult};
use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, timeout};

/// However many ask, the clusters are asked no more often than this.
const FRESH_FOR: Duration = Duration::from_secs(1);
/// Within a scrape's usual ten seconds.
const PATIENCE: Duration = Duration::from_secs(7);
/// After a measurement this slow, a cluster is silent. Those who poll then get its report at once,
/// for as long as it is `RECENT`, and not each after a timeout of their own.
const SLOW: Duration = Duration::from_secs(4);
const RECENT: Duration = Duration::from_secs(10);

#[async_trait]
pub trait Survey: Send + 'static {
    /// Ends within seconds, whatever the clusters do.
    async fn take(&mut self) -> LagReport;

    fn restart(&mut self, side: Side);
}

pub struct Monitor<S> {
    survey: Arc<Mutex<S>>,
    last: watch::Sender<Option<Round>>,
    /// By [`Side`].
    restarts: [AtomicBool; 2],
}

#[derive(Clone)]
struct Round {
    began: Instant,
    ended: Instant,
    report: Arc<LagReport>,
}

impl<S: Survey> Monitor<S> {
    pub fn new(survey: S) -> Self {
        Self { survey: Arc::new(Mutex::new(survey)), last: watch::Sender::default(), restarts: Default::default() }
    }

    pub fn restart(&self, side: Side) {
        self.restarts[side as usize].store(true, Ordering::Relaxed);
    }

    pub async fn report(&self) -> ApiResult<Arc<LagReport>> {
        let mut rounds = self.last.subscribe();
        let is_restarting = || self.restarts.iter().any(|wanted| wanted.load(Ordering::Relaxed));
        if let Some(last) = rounds.borrow_and_update().as_ref().filter(|_| !is_restarting()) {
            if last.began.elapsed() < FRESH_FOR {
                return Ok(last.report.clone());
            }
            if last.ended - last.began >= SLOW && last.ended.elapsed() < RECENT {
                self.begin();
                return Ok(last.report.clone());
            }
        }
        // A restart that found a measurement under way needs the one after it.
        let next = async {
            loop {
                self.begin();
                if rounds.changed().await.is_err() || !is_restarting() {
                    break;
                }
            }
        };
        timeout(PATIENCE, next).await.ok();
        let last = rounds.borrow().as_ref().map(|round| round.report.clone());
        last.ok_or_else(|| ApiError::Unavailable("The first measurement of lag is still waiting for Kafka".to_owned()))
    }

    /// A measurement has a task of its own, so that a caller who hangs up does not end it.
    fn begin(&self) {
        let Ok(mut survey) = self.survey.clone().try_lock_owned() else { return };
        for side in [Side::Source, Side::Target] {
            if self.restarts[side as usize].swap(false, Ordering::Relaxed) {
                survey.restart(side);
            }
        }
        let last = self.last.clone();
        tokio::spawn(async move {
            let began = Instant::now();
            let report = Arc::new(survey.take().await);
            drop(survey);
            last.send_replace(Some(Round { began, ended: Instant::now(), report }));
        });
    }
}
