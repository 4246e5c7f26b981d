//! What the rig's own clients have in common.

use std::sync::LazyLock;
use std::thread;
use std::time::Duration;

use rdkafka::ClientConfig;
use tokio::runtime::{Builder, Runtime};

use crate::Cluster;

/// How long one attempt may take, in a call that is retried until the deadline.
pub(crate) const ATTEMPT: Duration = Duration::from_secs(10);

impl Cluster {
    /// Settings for an rdkafka client of this cluster that notices changes quickly, with `settings` on top.
    pub fn client_config(&self, settings: &[(&str, &str)]) -> ClientConfig {
        let defaults = [
            ("client.id", "rig"),
            ("broker.address.family", "v4"),
            ("reconnect.backoff.ms", "20"),
            ("reconnect.backoff.max.ms", "300"),
            ("retry.backoff.ms", "20"),
            ("retry.backoff.max.ms", "300"),
            ("enable.metrics.push", "false"),
        ];
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", self.bootstrap());
        for (key, value) in defaults.iter().chain(settings) {
            config.set(*key, *value);
        }
        config
    }
}

/// Drops a librdkafka client on a thread of its own. Closing one has no deadline, and may wait for a broker that is gone.
pub fn discard(client: impl Send + 'static) {
    thread::spawn(move || drop(client));
}

/// Runs `future` to its end. It gets a thread of its own, so that an async test may call the rig too.
pub(crate) fn block_on<T: Send>(future: impl Future<Output = T> + Send) -> T {
    static RUNTIME: LazyLock<Runtime> =
        LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build().expect("start tokio"));
    thread::scope(|scope| scope.spawn(|| RUNTIME.block_on(future)).join().expect("run a future"))
}
