//! Connect's transforms, predicates and converters.
