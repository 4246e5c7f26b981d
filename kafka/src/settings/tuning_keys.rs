//! The keys that tune a consumer, a producer or an admin client.

use super::definition::{Definition, Setting};

pub(super) const CLIENT_ID: Setting<String> =
    Setting::new("client.id", "tain", "Starts the client's name in the brokers' logs and quotas.")
        .checked_by(fits_a_request);
pub(super) const REQUEST_TIMEOUT: Setting<i64> =
    Setting::new("request.timeout.ms", "30000", "How long to wait for a broker's answer.").at_least(0);
pub(super) const API_TIMEOUT: Setting<i64> =
    Setting::new("default.api.timeout.ms", "60000", "How long an admin call goes on retrying.").at_least(0);
pub(super) const RETRY_BACKOFF: Setting<i64> =
    Setting::new("retry.backoff.ms", "100", "The first pause before a retry. It doubles with each failure.")
        .at_least(0);
pub(super) const RETRY_BACKOFF_MAX: Setting<i64> =
    Setting::optional("retry.backoff.max.ms", "The longest such pause. Unset, it is a second, or the first pause.")
        .at_least(0);
pub(super) const RECONNECT_BACKOFF: Setting<i64> = Setting::new(
    "reconnect.backoff.ms",
    "50",
    "The first pause before connecting again. It doubles with each failure.",
)
.at_least(0);
pub(super) const RECONNECT_BACKOFF_MAX: Setting<i64> =
    Setting::optional("reconnect.backoff.max.ms", "The longest such pause. Unset, it is a second, or the first pause.")
        .at_least(0);
pub(super) const CONNECT_TIMEOUT: Setting<i64> =
    Setting::new("socket.connection.setup.timeout.ms", "10000", "How long to wait for a connection.").at_least(0);
pub(super) const MAX_IDLE: Setting<i64> =
    Setting::new("connections.max.idle.ms", "540000", "When an unused connection is closed. With -1 it never is.")
        .at_least(-1);
pub(super) const SEND_BUFFER: Setting<i32> =
    Setting::optional("send.buffer.bytes", "The socket's buffer. Unset or -1, the kernel sizes it to the link.")
        .at_least(-1);
pub(super) const RECEIVE_BUFFER: Setting<i32> =
    Setting::optional("receive.buffer.bytes", "The socket's buffer. Unset or -1, the kernel sizes it to the link.")
        .at_least(-1);
pub(super) const RACK: Setting<String> =
    Setting::optional("client.rack", "Lets a consumer fetch from a replica in this rack.");
pub(super) const ISOLATION: Setting<String> =
    Setting::optional("isolation.level", "Unset, a mirror reads only committed records.")
        .one_of(&["read_committed", "read_uncommitted"]);
pub(super) const OFFSET_RESET: Setting<String> = Setting::new(
    "auto.offset.reset",
    "earliest",
    "Where to start with no stored position: `earliest`, `latest`, `none`, or `by_duration:` and an ISO 8601 duration.",
);
pub(super) const FETCH_MIN_BYTES: Setting<i32> =
    Setting::new("fetch.min.bytes", "1", "How much a broker waits for before it answers a fetch.").at_least(0);
pub(super) const FETCH_MAX_WAIT: Setting<i64> =
    Setting::new("fetch.max.wait.ms", "500", "How long it waits for that.").at_least(0);
pub(super) const FETCH_MAX_BYTES: Setting<i32> =
    Setting::optional("fetch.max.bytes", "The most in one fetch. Unset, Tain chooses.").at_least(0);
pub(super) const PARTITION_FETCH_BYTES: Setting<i32> =
    Setting::optional("max.partition.fetch.bytes", "The most of one partition in one fetch. Unset, Tain chooses.")
        .at_least(0);
pub(super) const ACKS: Setting<String> =
    Setting::new("acks", "all", "Which replicas must have a batch before it counts as written.")
        .one_of(&["all", "-1", "0", "1"]);
pub(super) const IDEMPOTENCE: Setting<bool> =
    Setting::optional("enable.idempotence", "Unset, it is on wherever `acks` is `all`.");
pub(super) const LINGER: Setting<i64> = Setting::new(
    "linger.ms",
    "5",
    "How long a busy flow gathers small batches for one request, up to 1000. A record after a quiet spell does not wait.",
)
.at_least(0);
pub(super) const MAX_IN_FLIGHT: Setting<i32> =
    Setting::optional("max.in.flight.requests.per.connection", "Unset, Tain chooses.").at_least(1);
pub(super) const COMPRESSION: Setting<String> =
    Setting::optional("compression.type", "Unset, a batch keeps its source's codec.")
        .one_of(&["none", "gzip", "snappy", "lz4", "zstd"]);
pub(super) const GZIP_LEVEL: Setting<i32> =
    Setting::optional("compression.gzip.level", "Up to 9. With -1, the default.").at_least(-1).checked_by(at_most::<9>);
pub(super) const ZSTD_LEVEL: Setting<i32> =
    Setting::optional("compression.zstd.level", "Up to 22.").at_least(-131_072).checked_by(at_most::<22>);
pub(super) const MAX_REQUEST_SIZE: Setting<i32> =
    Setting::optional("max.request.size", "The largest batch to write. Unset, the target topic's limit applies.")
        .at_least(0);
pub(super) const TRANSACTION_TIMEOUT: Setting<i64> =
    Setting::new("transaction.timeout.ms", "60000", "When the coordinator aborts an open transaction.").at_least(0);

pub(super) const USED: &[Definition] = &[
    CLIENT_ID.definition,
    REQUEST_TIMEOUT.definition,
    API_TIMEOUT.definition,
    RETRY_BACKOFF.definition,
    RETRY_BACKOFF_MAX.definition,
    RECONNECT_BACKOFF.definition,
    RECONNECT_BACKOFF_MAX.definition,
    CONNECT_TIMEOUT.definition,
    MAX_IDLE.definition,
    SEND_BUFFER.definition,
    RECEIVE_BUFFER.definition,
    RACK.definition,
    ISOLATION.definition,
    OFFSET_RESET.definition,
    FETCH_MIN_BYTES.definition,
    FETCH_MAX_WAIT.definition,
    FETCH_MAX_BYTES.definition,
    PARTITION_FETCH_BYTES.definition,
    ACKS.definition,
    IDEMPOTENCE.definition,
    LINGER.definition,
    MAX_IN_FLIGHT.definition,
    COMPRESSION.definition,
    GZIP_LEVEL.definition,
    ZSTD_LEVEL.definition,
    MAX_REQUEST_SIZE.definition,
    TRANSACTION_TIMEOUT.definition,
];

/// Java has these too.
pub(super) const IGNORED: &[&str] = &[
    "allow.auto.create.topics",
    "auto.commit.interval.ms",
    "auto.include.jmx.reporter",
    "batch.size",
    "bootstrap.controllers",
    "buffer.memory",
    "check.crcs",
    "client.dns.lookup",
    // Our lz4 encoder has one level.
    "compression.lz4.level",
    "config.providers",
    "delivery.timeout.ms",
    "enable.auto.commit",
    "enable.metrics.push",
    "exclude.internal.topics",
    "group.id",
    "group.instance.id",
    "group.protocol",
    "group.remote.assignor",
    "heartbeat.interval.ms",
    "interceptor.classes",
    "key.deserializer",
    "key.serializer",
    "max.block.ms",
    "max.poll.interval.ms",
    "max.poll.records",
    "metadata.max.age.ms",
    "metadata.max.idle.ms",
    "metadata.recovery.rebootstrap.trigger.ms",
    "metadata.recovery.strategy",
    "metric.reporters",
    "metrics.num.samples",
    "metrics.recording.level",
    "metrics.sample.window.ms",
    "partition.assignment.strategy",
    "partitioner.adaptive.partitioning.enable",
    "partitioner.availability.timeout.ms",
    "partitioner.class",
    "partitioner.ignore.keys",
    "retries",
    "security.providers",
    "session.timeout.ms",
    "share.acknowledgement.mode",
    "socket.connection.setup.timeout.max.ms",
    "transaction.two.phase.commit.enable",
    "transactional.id",
    "value.deserializer",
    "value.serializer",
];

fn at_most<const MOST: i32>(text: &str) -> Result<(), String> {
    text.parse()
        .is_ok_and(|level: i32| level <= MOST)
        .then_some(())
        .ok_or_else(|| format!("Value must be at most {MOST}"))
}

fn fits_a_request(text: &str) -> Result<(), String> {
    (text.len() <= i16::MAX as usize).then_some(()).ok_or_else(|| "String must be shorter than 32 KB".to_owned())
}
