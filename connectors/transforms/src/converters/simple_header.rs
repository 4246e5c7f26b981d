//! `SimpleHeaderConverter`: writes header values as text, and so bytes as base64.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Converter, Field};
use crate::class::Class;
use crate::literal::{Literal, Style};

pub(crate) const CLASS: Class<dyn Converter> = Class {
    name: "org.apache.kafka.connect.storage.SimpleHeaderConverter",
    definitions: &[],
    build: |_| Ok(Box::new(SimpleHeader)),
};

const STYLE: Style = Style {
    comma: ",",
    colon: ":",
    text: |text| format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"")),
    time: |_, _, text| text.to_owned(),
};

struct SimpleHeader;

impl Converter for SimpleHeader {
    fn changes_bytes(&self) -> bool {
        true
    }

    fn convert(&self, field: &mut Field<'_>, _optional: bool) -> Result<(), String> {
        if let Some(bytes) = field {
            *bytes = BASE64_STANDARD.encode(&bytes).into_bytes().into();
        }
        Ok(())
    }

    fn convert_literal(&self, literal: &Literal) -> Result<Vec<u8>, String> {
        Ok(text_of(literal))
    }
}

/// Only text inside a list or a map is quoted.
pub(super) fn text_of(literal: &Literal) -> Vec<u8> {
    if let Literal::Text(text) = literal { text.clone() } else { literal.print(&STYLE) }.into_bytes()
}
