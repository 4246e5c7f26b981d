//! What a converter is. Each file beside this one holds one.
//!
//! The mirror connectors emit nothing but bytes, so the only typed values are inserted headers.

pub(crate) mod byte_array;
pub(crate) mod json;
pub(crate) mod simple_header;
pub(crate) mod string;

use std::borrow::Cow;

use tain_connector::config::{Importance, Setting};

use crate::literal::Literal;

/// Listed as required only because Java lists it so, and forms are built from the list.
pub(crate) const ROLE: Setting<String> =
    Setting::required("converter.type", "Has no effect: the worker fills it in, so it need not be set.")
        .importance(Importance::Low);

/// A key, a value or a header's value.
pub(crate) type Field<'a> = Option<Cow<'a, [u8]>>;

pub(crate) trait Converter: Send + Sync {
    /// Whether [`Self::convert`] ever does anything.
    fn changes_bytes(&self) -> bool {
        false
    }

    /// `optional` says whether the field's schema allows null.
    fn convert(&self, _field: &mut Field<'_>, _optional: bool) -> Result<(), String> {
        Ok(())
    }

    /// Never called for [`Literal::Null`], which stays null.
    fn convert_literal(&self, literal: &Literal) -> Result<Vec<u8>, String>;
}
