//! Measures lag when someone asks: one measurement at a time, shared by all who wait for it.

use crate::ApiError;
use crate::ApiResult;
use crate::types::LagReport;
use crate::types::Side;
use async_trait::async_trait;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering;
use std::time::Duration;
use tokio::sync::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio::time::timeout;

/// However many ask, the clusters are asked no more often than this.
const FRESH_FOR: Duration = Duration::from_secs(1);
/// Within a scrape's usual ten seconds.
const PATIENCE: Duration = Duration::from_secs(7);
/// After a measurement this slow, a cluster is silent. Those who poll then get its report at once,
/// for as long as it is `RECENT`, and not each after a timeout of their own.
const SLOW: Duration = Duration::from_secs(4);
const RECENT: Duration = Duration::from_secs(10);

#[async_trait]
pub trait LagSource: Send + 'static {
    /// Ends within seconds, whatever the clusters do.
    async fn take(&mut self) -> LagReport;

    fn restart(&mut self, side: Side);
}

pub struct LagMonitor {
    source: Arc<Mutex<dyn LagSource>>,
    last: watch::Sender<Option<Measurement>>,
    /// By [`Side`].
    restarts: [AtomicBool; 2],
}

#[derive(Clone)]
struct Measurement {
    began: Instant,
    ended: Instant,
    report: Arc<LagReport>,
}

impl LagMonitor {
    pub fn new(source: impl LagSource) -> Self {
        Self { source: Arc::new(Mutex::new(source)), last: watch::Sender::default(), restarts: Default::default() }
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
        let Ok(mut source) = self.source.clone().try_lock_owned() else { return };
        for side in [Side::Source, Side::Target] {
            if self.restarts[side as usize].swap(false, Ordering::Relaxed) {
                source.restart(side);
            }
        }
        let last = self.last.clone();
        tokio::spawn(async move {
            let began = Instant::now();
            let report = Arc::new(source.take().await);
            drop(source);
            last.send_replace(Some(Measurement { began, ended: Instant::now(), report }));
        });
    }
}
