//! What a flow must know of its schemas once the target's registry has lost them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The context that the flow imports into, unless that is the default one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SchemaContext {
    pub name: Arc<str>,
}

#[cfg(test)]
mod tests {
    use tain_kafka::LogRecord;

    use super::*;
    use crate::state::map::{Key, MapState};

    #[test]
    fn the_stored_bytes_are_fixed() {
        let (context, mut state) = (SchemaContext { name: ".A".into() }, MapState::default());
        let record = Key::SchemaContext.with(&context);
        assert_eq!(record, LogRecord::new(r#""schema_context""#, r#"{"version":1,"name":".A"}"#));
        state.apply(&record).unwrap();
        assert_eq!(state.schema_context(), Some(&context));
    }
}
