//! Several workers as one cluster. The times of recovery are measured by `scripts/bench.sh failover`, not here.

mod bad_input;
mod crashes;
mod gate;
mod java;
mod members_topic;
mod partitions;
mod placement;
mod quorum;
mod scaling;
mod sealing;
mod writes;

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use crate::support::*;

const SOURCE: &str = "MirrorSourceConnector";
/// One for each of five workers, and one to spare.
const PARTITIONS: usize = 6;

/// `GET /tain/v1/cluster`
#[derive(Clone, Debug, PartialEq, Deserialize)]
struct View {
    worker_id: String,
    leader: Option<String>,
    leader_changes: u64,
    generation: Option<i64>,
    members: Vec<Member>,
    standby: Option<String>,
    notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct Member {
    worker_id: String,
    role: String,
    connectors: Vec<String>,
    tasks: Vec<Task>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
struct Task {
    connector: String,
    task: u32,
}

impl View {
    fn of(worker: &Worker) -> Result<Self, String> {
        worker.assert_running();
        let json = worker.http().poll("/tain/v1/cluster").ok_or("a worker does not answer")?;
        Ok(serde_json::from_value(json).unwrap())
    }

    fn owners(&self) -> BTreeMap<&Task, &str> {
        self.members.iter().flat_map(|member| member.tasks.iter().map(|task| (task, &*member.worker_id))).collect()
    }
}

/// Waits until exactly these workers are one cluster with 1, 3 or 5 voters, and `also` holds of it.
#[track_caller]
fn agree<'a>(workers: impl IntoIterator<Item = &'a Worker>, also: impl Fn(&View) -> bool) -> View {
    let workers = Vec::from_iter(workers);
    eventually("the workers to agree on their cluster", || {
        let views = workers.iter().map(|worker| View::of(worker)).collect::<Result<Vec<_>, _>>()?;
        let first = &views[0];
        let ids: BTreeSet<_> = views.iter().map(|view| &view.worker_id).collect();
        let voters = first.members.iter().filter(|member| member.role != "learner").count();
        let agreed = views.iter().all(|view| view.standby.is_none() && view.members == first.members)
            && first.members.iter().map(|member| &member.worker_id).eq(ids)
            && first.leader.is_some()
            && voters == (workers.len() - 1) / 2 * 2 + 1;
        if agreed && also(first) { Ok(first.clone()) } else { Err(format!("{views:#?}")) }
    })
}

#[track_caller]
fn wait_for_standby(worker: &Worker, reason: &str) {
    eventually(&format!("a worker to stand by with {reason:?}"), || {
        let view = View::of(worker)?;
        if view.standby.as_ref().is_some_and(|text| text.contains(reason)) { Ok(()) } else { Err(format!("{view:?}")) }
    });
    worker.http().get("/health").expect(200);
}

/// Puts the leader first.
fn by_rank(workers: &mut [Worker], view: &View) {
    workers.sort_by_cached_key(|worker| View::of(worker).ok().map(|own| own.worker_id) != view.leader);
}

/// The records of the members topic that belongs to `group`.
fn members_records(cluster: &Cluster, group: &str) -> Vec<serde_json::Value> {
    let records = cluster.read(&format!("mm2-members.{group}.internal"));
    records.iter().filter_map(|record| serde_json::from_slice(record.value.as_ref()?).ok()).collect()
}

/// A flow with one topic that is written to all the time.
struct Busy {
    flow: Flow<'static>,
    remote: String,
    traffic: Traffic,
}

impl Busy {
    fn start() -> Self {
        let flow = Flow::shared();
        let topic = flow.topic("orders", PARTITIONS, &[]);
        Self { remote: flow.remote(&topic), traffic: Traffic::start(flow.source, &topic), flow }
    }

    fn workers(&self, count: usize) -> Vec<Worker> {
        (0..count).map(|_| Tain.mirror(&self.flow.settings())).collect()
    }

    /// Waits until exactly these workers share the copying evenly, and every partition grows.
    #[track_caller]
    fn shared_by<'a>(&self, workers: impl IntoIterator<Item = &'a Worker>) -> View {
        let view = agree(workers, |view| {
            let share = |member: &Member| member.tasks.iter().filter(|task| task.connector == SOURCE).count();
            let (least, most) = (view.members.iter().map(share).min(), view.members.iter().map(share).max());
            least > Some(0) && most <= least.map(|least| least + 1)
        });
        self.wait_until_flowing();
        view
    }

    #[track_caller]
    fn wait_until_flowing(&self) {
        self.traffic.wait_until_flowing(self.flow.target, &self.remote);
    }

    #[track_caller]
    fn assert_copied_exactly(self) {
        self.traffic.stop().assert_copied_exactly(self.flow.target, &self.remote);
    }

    #[track_caller]
    fn assert_nothing_lost_or_reordered(self) {
        let audit = self.traffic.stop().audit(self.flow.target, &self.remote);
        assert_eq!(audit, Audit { repeated: audit.repeated, ..Audit::default() });
    }
}
