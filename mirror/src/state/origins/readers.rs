//! Readers of a topic that all who need it share, each alive while someone holds it.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use tain_kafka::ClientSettings;

pub struct SharedReaders<T>(Arc<Mutex<Vec<SharedReader<T>>>>);

struct SharedReader<T> {
    settings: ClientSettings,
    topic: String,
    reader: Weak<T>,
}

impl<T> SharedReaders<T> {
    /// Only those with the same address and credentials share a reader.
    pub fn get(&self, settings: ClientSettings, topic: &str, start: impl FnOnce(ClientSettings) -> T) -> Arc<T> {
        let anonymous = ClientSettings { client_id: String::new(), ..settings.clone() };
        let mut readers = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        readers.retain(|known| known.reader.strong_count() > 0);
        let same = readers.iter().find(|known| known.settings == anonymous && known.topic == topic);
        same.and_then(|known| known.reader.upgrade()).unwrap_or_else(|| {
            let reader = Arc::new(start(settings));
            readers.push(SharedReader {
                settings: anonymous,
                topic: topic.to_owned(),
                reader: Arc::downgrade(&reader),
            });
            reader
        })
    }
}

impl<T> Clone for SharedReaders<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> Default for SharedReaders<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}
