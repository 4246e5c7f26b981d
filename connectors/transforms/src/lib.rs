//! Connect's transforms, predicates and converters, giving the bytes that Java's give.
//!
//! [`build`] turns a connector's config into one [`tain_connector::Pipeline`]. To add a class,
//! write its file in the folder of its kind and list it in `catalog.rs`.

mod catalog;
mod class;
mod config;
mod converters;
mod date_pattern;
mod literal;
mod pipeline;
mod predicates;
mod tolerance;
mod transforms;
mod warnings;

pub use catalog::{Entry, Kind, catalog, find};
pub use config::{build, definitions_for, validate, validate_worker};
pub use tolerance::error_definitions;
pub use warnings::{Warning, warnings};

#[cfg(test)]
mod tests;
