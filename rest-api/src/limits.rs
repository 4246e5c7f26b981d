//! What one caller may cost. `docs/reference/routes.md` states these to users.

use std::time::Duration;

/// Fits a list of 100,000 topics, or 40,000 offsets.
pub const REQUEST_BYTES: usize = 4 << 20;

/// A value of two bytes takes a hundred once it is parsed. An offset has seven.
pub const JSON_VALUES: usize = 300_000;

/// A request's line and headers, and what is read of a connection at a time.
pub const HEAD_BYTES: usize = 32 << 10;

/// A body of up to this never waits for room, since [`CONNECTIONS`] bounds them all.
pub const SMALL_BODY_BYTES: usize = 16 << 10;

/// All larger bodies that a process works on at once. It takes two, since a forwarded one may come back.
pub const BODIES_BYTES: usize = 2 * REQUEST_BYTES;

/// The same for peer calls. One may take it all.
pub const PEER_BODIES_BYTES: usize = 32 << 20;

/// How long a body may wait for room.
pub const ADMISSION: Duration = Duration::from_secs(5);

/// How long a refused body is read on. Closing on unread bytes resets the connection, which hides the answer.
pub const DISCARD: Duration = Duration::from_secs(2);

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
