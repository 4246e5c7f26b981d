//! From two catalogs to the writes that make one a copy of the other, with no I/O.
//!
//! A plan promises that:
//! - no step changes what an id, or a version of a subject, stands for on the target, and none deletes for good;
//! - a version comes after those that it refers to, and after its subject's earlier ones;
//! - soft deletes come last, referrers first;
//! - a clash stops its subject from that version on, and whatever refers to those versions, and nothing else.

mod clash;
mod planner;
mod selection;
mod target;
#[cfg(test)]
pub(super) mod tests;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

pub use self::clash::Clash;
use self::planner::Planner;
use super::catalog::{Catalog, Schema, SubjectName, Versions};
use super::reservation::{Reservation, is_reservation};

pub trait Naming: Send + Sync {
    /// The target's context for one of the source's.
    fn context(&self, context: &str) -> Arc<str>;

    /// The copy's name within that context. `None` leaves the subject out, unless something refers to it.
    fn copy(&self, subject: &SubjectName, versions: &Versions) -> Option<(Arc<str>, Role)>;
}

/// Which records may need a subject.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role {
    /// Those of this topic of the source.
    OfTopic(Arc<str>),
    /// Any, since it is named for a record and not for a topic.
    Shared,
    /// Only those whose schemas refer to it.
    Referenced,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Mirror,
    /// The two subjects have grown apart, and records need the ids of both. Nothing is deleted or undeleted.
    Restore,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Import { subject: SubjectName, version: i32, id: i32, schema: Arc<Schema> },
    SoftDelete { subject: SubjectName, version: i32 },
}

impl Step {
    /// `None` while the reservation that `registry` has will do.
    pub fn reserving(reservation: Reservation, registry: &Catalog) -> Option<Self> {
        let (version, id, schema) = reservation.due(registry)?;
        Some(Self::Import { subject: reservation.subject, version, id, schema: schema.into() })
    }

    pub fn imports_a_copy(&self) -> bool {
        matches!(self, Self::Import { subject, .. } if !is_reservation(subject))
    }

    pub fn subject(&self) -> &SubjectName {
        let (Self::Import { subject, .. } | Self::SoftDelete { subject, .. }) = self;
        subject
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Import { subject, version, id, .. } => write!(f, "import {subject} {version} as {id}"),
            Self::SoftDelete { subject, version } => write!(f, "delete {subject} {version}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SubjectCopy {
    pub source: SubjectName,
    pub role: Role,
    pub state: CopyState,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CopyState {
    /// The target has the id of every version.
    Complete,
    Pending,
    Stopped(Clash),
}

/// A registry prints a schema in its own way, so only the target can tell whether two texts under one id are one schema.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Doubt {
    /// A subject of the target that has the id.
    pub holder: SubjectName,
    pub id: i32,
    pub schema: Arc<Schema>,
    /// Of the source's text and of the target's.
    pub digests: (u64, u64),
}

/// By the digests of a [`Doubt`], whether the two are one schema.
pub type Verdicts = BTreeMap<(u64, u64), bool>;

#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// In order.
    pub steps: Vec<Step>,
    /// By their names on the target.
    pub copies: BTreeMap<SubjectName, SubjectCopy>,
    /// Subjects that lost their copy's name to another, each with that name.
    pub nameless: Vec<(SubjectName, SubjectCopy)>,
    /// Their subjects are pending, and have no steps from there on, until these are settled.
    pub doubts: Vec<Doubt>,
}

impl Plan {
    pub fn new(source: &Catalog, target: &Catalog, naming: &dyn Naming, verdicts: &Verdicts, purpose: Purpose) -> Self {
        Planner::new(source, target, naming, verdicts, purpose).run()
    }

    /// The subjects that the target lacks an id of, by their names there.
    pub fn incomplete(&self) -> impl Iterator<Item = (&SubjectName, &SubjectCopy)> {
        let nameless = self.nameless.iter().map(|(name, copy)| (name, copy));
        self.copies.iter().chain(nameless).filter(|(_, copy)| copy.state != CopyState::Complete)
    }
}
