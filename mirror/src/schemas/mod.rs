//! Copies schemas from one registry to another under their own ids, so that batches can stay unopened.
//!
//! ```text
//! registry ──▶ follower ──▶ catalog ──▶ plan ──▶ importer ──▶ registry
//!                                        └──▶ gate: which topics' records must wait
//! ```
//!
//! The two registries are the whole state, so the task that imports, the tasks that copy records and the commands each
//! work out the same plan, wherever they run. The map topic only recalls the flow's context, for a target that is emptied.

mod catalog;
mod comparison;
mod configs;
mod follower;
mod gate;
mod importer;
mod loss;
mod modes;
mod naming;
mod per_process;
mod plan;
mod registry;
mod reissue;
mod reservation;
mod settings;

pub use self::catalog::SubjectName;
pub use self::comparison::{Comparison, Target};
pub use self::configs::ConfigSync;
pub(crate) use self::follower::Follower;
pub use self::gate::{Clearance, Gate, HeldTopics, SchemaGate};
pub use self::importer::Importer;
pub use self::modes::{make_writable, probe_import};
pub use self::naming::{Homeward, Outward, topic_of};
pub use self::per_process::PerProcess;
pub use self::plan::{CopyState, Naming, Plan, Purpose, Role, Step, SubjectCopy};
pub use self::registry::{Registry, RegistryError};
pub use self::reissue::Reissue;
pub use self::reservation::{Reservation, is_reservation};
pub use self::settings::{SchemaSettings, is_registry_key, registry_definitions};
