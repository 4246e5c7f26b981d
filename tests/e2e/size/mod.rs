//! What a long list, many flows or a large input may cost.

mod lists;
mod memory;
mod open_files;
mod threads;

use crate::support::*;
