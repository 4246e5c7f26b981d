//! `StringConverter`. Java's writes the address of a byte array and so loses the data; this one
//! leaves bytes as they are.

use tain_connector::config::{Importance, Setting};

use super::Converter;
use crate::class::Class;
use crate::literal::{Literal, Style};

const ENCODING: Setting<String> =
    Setting::new("converter.encoding", "UTF-8", "The encoding of inserted headers. It must be UTF-8 if there are any.")
        .importance(Importance::High);

pub(crate) const CLASS: Class<dyn Converter> = Class {
    name: "org.apache.kafka.connect.storage.StringConverter",
    definitions: &[ENCODING.definition],
    build: |config| Ok(Box::new(Text { utf8: ENCODING.get(config)?.replace('-', "").eq_ignore_ascii_case("utf8") })),
};

/// Java prints a time in its own machine's zone, which is no format to match.
const STYLE: Style = Style { comma: ", ", colon: "=", text: str::to_owned, time: |_, _, text| text.to_owned() };

struct Text {
    utf8: bool,
}

impl Converter for Text {
    fn convert_literal(&self, literal: &Literal) -> Result<Vec<u8>, String> {
        if self.utf8 {
            Ok(literal.print(&STYLE).into_bytes())
        } else {
            Err(format!("{} must be UTF-8", ENCODING.key()))
        }
    }
}
