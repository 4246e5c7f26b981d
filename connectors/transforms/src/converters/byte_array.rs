//! `ByteArrayConverter`: the default, which leaves bytes as they are. Java's also fails every inserted header.

use super::{Converter, simple_header};
use crate::class::Class;
use crate::literal::Literal;

pub(crate) const CLASS: Class<dyn Converter> = Class {
    name: "org.apache.kafka.connect.converters.ByteArrayConverter",
    definitions: &[],
    build: |_| Ok(Box::new(ByteArray)),
};

struct ByteArray;

impl Converter for ByteArray {
    fn convert_literal(&self, literal: &Literal) -> Result<Vec<u8>, String> {
        Ok(simple_header::text_of(literal))
    }
}
