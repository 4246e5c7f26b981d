//! One of librdkafka's connections: its password, then its requests, one at a time as a broker takes them.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::ApiKey;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, watch};

use super::wire::{self, Request};
use super::{Relay, Server};
use crate::Error;

/// Any local user can dial the port, so little is granted before the password.
const LARGEST_GREETING: u32 = 64 << 10;
const GREETING_PATIENCE: Duration = Duration::from_secs(10);
/// librdkafka's own ceiling on `message.max.bytes` is just under this.
const LARGEST_REQUEST: u32 = 1 << 30;
/// Lets a broker that uses all of a request's timeout say so itself.
const REPLY_MARGIN: Duration = Duration::from_secs(2);

enum Ending {
    /// The caller left or is not librdkafka, or the broker has moved or closed an idle connection.
    Routine(String),
    Trouble(String),
}

impl From<io::Error> for Ending {
    fn from(cause: io::Error) -> Self {
        Self::Routine(cause.to_string())
    }
}

impl From<Error> for Ending {
    fn from(error: Error) -> Self {
        Self::Trouble(error.to_string())
    }
}

/// Hangs up at any failure, which librdkafka handles as it would a broker's.
pub(super) async fn run(
    relay: Arc<Relay>,
    mut leads_to: watch::Receiver<String>,
    mut caller: TcpStream,
    unchecked: OwnedSemaphorePermit,
) {
    let address = leads_to.borrow_and_update().clone();
    let session = async {
        // Before the broker is dialled: a client certificate logs in with the handshake.
        let greeting = admit(&relay, &mut caller).await?;
        drop(unchecked);
        serve(&relay, &address, &mut caller, greeting).await
    };
    let ending = tokio::select! {
        Err(ending) = session => ending,
        _ = leads_to.changed() => Ending::Routine("the broker has moved".into()),
    };
    match ending {
        Ending::Routine(cause) => tracing::debug!("a relayed connection to {address} has ended: {cause}"),
        Ending::Trouble(cause) => relay.trouble.report(cause),
    }
}

async fn admit(relay: &Relay, caller: &mut TcpStream) -> io::Result<Request> {
    let greeting = tokio::time::timeout(GREETING_PATIENCE, read(caller, LARGEST_GREETING)).await??;
    let password = relay.password.reveal().as_bytes();
    match greeting.software_name() {
        Some(given) if given.len() == password.len() && openssl::memcmp::eq(given, password) => Ok(greeting),
        _ => Err(io::Error::other("the caller does not know the password")),
    }
}

async fn serve(
    relay: &Arc<Relay>,
    address: &str,
    caller: &mut TcpStream,
    greeting: Request,
) -> Result<Infallible, Ending> {
    caller.set_nodelay(true)?;
    let broker = relay.liveness.connect(address).await?;
    caller.write_all(&greeting.reply(&wire::versions(broker.offered_versions()))).await?;
    let patience = relay.liveness.dialer.settings.request_timeout + REPLY_MARGIN;
    loop {
        let request = tokio::select! {
            request = read(caller, LARGEST_REQUEST) => request?,
            cause = broker.ending() => return Err(Ending::Routine(cause.to_string())),
        };
        let Request { key, version, .. } = request;
        let reply = broker.send_raw(key, version, vec![request.body.clone()], Some(patience)).await?;
        let reply = readdress(relay, key, reply).map_err(|cause| {
            Ending::Trouble(format!("cannot pass on a {key:?} reply of {}: {cause}", broker.place()))
        })?;
        caller.write_all(&request.reply(&reply)).await?;
    }
}

/// A client that only librdkafka uses learns of its brokers here.
fn readdress(relay: &Arc<Relay>, key: ApiKey, reply: Bytes) -> io::Result<Bytes> {
    let mut named = Vec::new();
    let reply = wire::readdress(key, reply, |id, address| {
        named.push(address.to_owned());
        relay.port_for(Server::Broker(id), address)
    })?;
    if key == ApiKey::Metadata && !named.is_empty() {
        relay.liveness.listed(named);
    }
    Ok(reply)
}

async fn read(caller: &mut TcpStream, largest: u32) -> io::Result<Request> {
    let size = caller.read_u32().await?;
    if size > largest {
        return Err(io::Error::other(format!("the caller's request claims {size} bytes")));
    }
    let mut frame = vec![0; size as usize];
    caller.read_exact(&mut frame).await?;
    Request::decode(frame.into()).ok_or_else(|| io::Error::other("the caller's request is malformed"))
}
