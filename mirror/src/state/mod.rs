//! What Tain keeps in the map topic on a flow's target.
//!
//! `map` has its records and follows it. `origins` reads all of a cluster's maps to tell where its records came from,
//! and `loops` has the rules that rest on that.

mod epoch_ends;
mod locate;
pub mod loops;
pub mod map;
pub mod origins;

pub(crate) use self::epoch_ends::{EpochEnds, epoch_of};
pub use self::locate::{FINDING_THE_MAP, MapLocator, MapWriter};
