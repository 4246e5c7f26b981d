//! The operator's commands: translate, failover, failback, verify and seek.

mod bad_input;
mod both_ways;
mod compacted;
mod coverage;
mod day_two;
mod deleted;
mod disaster;
mod drills;
mod leftovers;
mod marks;
mod mesh;
mod offset_files;
mod orders;
mod overlapping;
mod planned;
mod readiness;
mod renamed;
mod restoring;
mod rights;
mod round_trip;
mod seeking;
mod setbacks;
mod truncations;
mod unfinished;
mod verifying;

use serde_json::{Value, json};

use crate::operator::*;
use crate::support::*;
use crate::two_way::{reversed, same_name};

const IDENTITY: &str = "org.apache.kafka.connect.mirror.IdentityReplicationPolicy";
