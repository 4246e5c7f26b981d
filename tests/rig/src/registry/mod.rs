//! A stand-in for Confluent's Schema Registry, since no registry that imports ids can be installed for the tests.
//!
//! It keeps the original's rules for ids, modes, contexts and deletes. It parses no schema, and checks no compatibility.

mod apicurio;
mod routes;
mod server;
mod store;

use std::sync::{Arc, Mutex, MutexGuard};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

pub use self::apicurio::Apicurio;
use self::store::{Store, name, spelt};
use crate::Http;

/// How it differs from a current, healthy registry. A test may change these at any time.
#[derive(Default)]
pub struct Quirks {
    /// Its cap on a page.
    pub page_rows: Option<usize>,
    /// Its rows do not say whether they are deleted.
    pub is_before_8: bool,
    pub has_no_bulk_list: bool,
    pub has_no_contexts: bool,
    /// It answers an import with 200, and an id of its own.
    pub ignores_ids: bool,
    /// As one without the licence for rules does.
    pub drops_rules: bool,
    /// The `Authorization` header that it wants. It quotes a wrong one in its answer.
    pub login: Option<String>,
    /// Decides on each call, given its method and target.
    pub mischief: Option<MischiefMaker>,
}

type MischiefMaker = Box<dyn FnMut(&str) -> Option<Mischief> + Send>;

#[derive(Clone, Copy)]
pub enum Mischief {
    /// A 429 asks for a pause of a second.
    Status(u16),
    /// It does the work, and then answers with this status.
    StatusAfterwards(u16),
    Hang,
    /// It closes the connection.
    Drop,
    /// A reply of 200 that never ends.
    Flood,
}

#[derive(Default)]
struct State {
    store: Store,
    quirks: Quirks,
    /// Each as its method and target.
    calls: Vec<String>,
}

#[derive(Clone)]
pub struct SchemaRegistry {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl SchemaRegistry {
    pub fn start() -> Self {
        let state = Arc::default();
        Self { url: server::start(Arc::clone(&state), false), state }
    }

    /// A second door to the same registry, which presents the PKI's `broker` and wants a client's certificate.
    pub fn https_url(&self) -> String {
        server::start(Arc::clone(&self.state), true)
    }

    pub fn with(self, adjust: impl FnOnce(&mut Quirks)) -> Self {
        self.adjust(adjust);
        self
    }

    pub fn adjust(&self, adjust: impl FnOnce(&mut Quirks)) {
        adjust(&mut self.state().quirks);
    }

    /// Does `mischief` to every call that contains `part`, until [`Self::mend`].
    pub fn spoil(&self, part: &'static str, mischief: Mischief) {
        self.adjust(|quirks| quirks.mischief = Some(Box::new(move |call| call.contains(part).then_some(mischief))));
    }

    pub fn mend(&self) {
        self.adjust(|quirks| quirks.mischief = None);
    }

    pub fn http(&self) -> Http {
        Http::new(&self.url)
    }

    /// As a producer would, with the body of a registration. Gives the id, or the error code.
    pub fn try_register(&self, subject: &str, body: &Value) -> Result<i64, u32> {
        self.state().store.register(&name(subject), body).map_err(|(code, _)| code)
    }

    /// An Avro record of that name, with no fields.
    #[track_caller]
    pub fn register(&self, subject: &str, record: &str) -> i64 {
        self.try_register(subject, &avro(record)).expect("register a schema")
    }

    #[track_caller]
    pub fn soft_delete(&self, subject: &str, version: i64) {
        self.state().store.soft_delete(&name(subject), version).expect("delete a version");
    }

    pub fn hard_delete(&self, subject: &str) {
        self.state().store.hard_delete(&name(subject));
    }

    /// Deletes `gone` for good and registers a record, with no call in between.
    pub fn register_in_place_of(&self, gone: &str, subject: &str, record: &str) -> i64 {
        let store = &mut self.state().store;
        store.hard_delete(&name(gone));
        store.register(&name(subject), &avro(record)).expect("register a schema")
    }

    /// As when its URL comes to lead to a registry that was built anew.
    pub fn replace_with(&self, other: &Self) {
        self.state().store = std::mem::take(&mut other.state().store);
    }

    /// The schema that a consumer gets for an id in the records of `subject`.
    pub fn resolve(&self, id: i64, subject: &str) -> Option<Value> {
        let store = &self.state().store;
        Some(store.schemas[&(store.context_of_id(id, &name(subject))?, id)].clone().into())
    }

    /// Each as `SUBJECT VERSION ID`, and `deleted` if it is. Tain's reservations are left out.
    pub fn versions(&self) -> Vec<String> {
        let store = &self.state().store;
        let all = store
            .subjects
            .iter()
            .filter(|(it, _)| !it.1.starts_with("_tain."))
            .flat_map(|(it, all)| all.iter().map(move |one| (it, one)));
        all.map(|(subject, (version, it))| {
            format!("{} {version} {}{}", spelt(subject), it.id, if it.deleted { " deleted" } else { "" })
        })
        .collect()
    }

    pub fn subjects(&self) -> usize {
        self.state().store.subjects.keys().filter(|it| !it.1.starts_with("_tain.")).count()
    }

    /// What clients have overwritten or deleted for good.
    pub fn harm(&self) -> Vec<String> {
        self.state().store.harm.clone()
    }

    /// Those since the last call of this, each as its method and target.
    pub fn take_calls(&self) -> Vec<String> {
        std::mem::take(&mut self.state().calls)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

/// The body that registers an Avro record of that name, with no fields.
pub fn avro(record: &str) -> Value {
    json!({"schema": json!({"type": "record", "name": record, "fields": []}).to_string()})
}

/// A subject as one segment of a path.
pub fn segment(subject: &str) -> String {
    utf8_percent_encode(subject, NON_ALPHANUMERIC).to_string()
}
