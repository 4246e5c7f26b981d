//! Logs what changes in the cluster, once for each change.

use std::mem::{Discriminant, discriminant};

use tracing::{Span, info, warn};

use super::rules::Standby;
use super::{Member, View};

pub struct Journal {
    /// Changes come from any thread, but belong to one worker.
    span: Span,
    /// Only the kind, because the wording of a cause can change with every attempt.
    standby: Option<Discriminant<Standby>>,
}

impl Journal {
    pub fn new() -> Self {
        Self { span: Span::current(), standby: None }
    }

    pub fn note(&mut self, before: &View, after: &View, standby: Option<Standby>) {
        let _entered = self.span.enter();
        if let Some(generation) = after.generation.filter(|_| after.generation != before.generation) {
            info!("entering generation {generation} of the cluster");
        }
        if let Some(leader) = after.leader.as_ref().filter(|_| after.leader != before.leader) {
            info!("the leader is {}{}", leader.worker_id, if after.leading { ", this worker" } else { "" });
        }
        if after.generation == before.generation {
            for member in missing_from(before, after) {
                info!("worker {} is in the cluster", member.address.worker_id);
            }
            for member in missing_from(after, before) {
                info!("worker {} is no longer in the cluster", member.address.worker_id);
            }
        }
        let kind = standby.as_ref().map(discriminant);
        match standby.filter(|_| std::mem::replace(&mut self.standby, kind) != kind) {
            None if kind.is_none() && self.standby.take().is_some() => info!("ready for work"),
            None | Some(Standby::Joining | Standby::Unprepared) => {}
            // Every start and every clean stop passes through this.
            Some(Standby::NoLeader) if before.standby.is_some() || after.generation.is_none() => {}
            Some(reason) => warn!("standing by: {reason}"),
        }
    }
}

fn missing_from<'a>(view: &'a View, other: &'a View) -> impl Iterator<Item = &'a Member> {
    other.members.iter().filter(|member| view.members.iter().all(|known| known.address != member.address))
}
