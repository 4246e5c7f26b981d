//! What one caller may cost. `docs/rest-api.md` states these to users.

use std::time::Duration;

/// A config must fit in one Kafka record, about 1 MiB. This also fits 40,000 offsets.
pub const REQUEST_BYTES: usize = 4 << 20;

/// What we read of another worker's answer, whose reports may list every partition.
pub const RESPONSE_BYTES: usize = 64 << 20;

/// Per listener. Half of the usual limit on open files, so that callers cannot starve the Kafka
/// clients of sockets.
pub const CONNECTIONS: usize = 512;

/// How long a caller may take over a handshake, a request's head or its body, or stay idle.
pub const IDLE: Duration = Duration::from_secs(30);

/// As in Connect.
pub const REQUEST: Duration = Duration::from_secs(90);

/// For a TCP connection to another worker.
pub const CONNECT: Duration = Duration::from_secs(5);

/// How long a report waits for another worker's part before it goes without.
pub const PEER_REPORT: Duration = Duration::from_secs(3);

/// How long requests in flight may hold up a shutdown.
pub const SHUTDOWN: Duration = Duration::from_secs(3);
