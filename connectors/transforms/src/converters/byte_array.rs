//! `ByteArrayConverter`: leaves bytes as they are, and takes nothing else.

use super::Converter;
use crate::class::Class;
use crate::literal::Literal;

pub(crate) const CLASS: Class<dyn Converter> = Class {
    name: "org.apache.kafka.connect.converters.ByteArrayConverter",
    definitions: &[],
    build: |_| Ok(Box::new(ByteArray)),
};

struct ByteArray;

impl Converter for ByteArray {
    fn convert_literal(&self, _literal: &Literal) -> Result<Vec<u8>, String> {
        Err(format!(
            "ByteArrayConverter cannot write an inserted header; {} can, and leaves the other headers as they are",
            super::string::CLASS.name
        ))
    }
}
