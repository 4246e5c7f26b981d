//! One of librdkafka's connections: its login to us, then its requests, one at a time as a broker takes them.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::ApiKey;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::wire::{self, Request};
use super::{Relay, Server, USER};
use crate::{Connection, Error};

/// Any local user can dial the port, so little is granted before the login.
const LARGEST_GREETING: u32 = 64 << 10;
const GREETING_PATIENCE: Duration = Duration::from_secs(10);
/// librdkafka's own ceiling on `message.max.bytes` is just under this.
const LARGEST_REQUEST: u32 = 1 << 30;
/// Lets a broker that uses all of a request's timeout say so itself.
const REPLY_MARGIN: Duration = Duration::from_secs(2);

enum Ending {
    /// The caller left or is not librdkafka, or the broker closed a connection that was idle.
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
pub(super) async fn run(relay: Arc<Relay>, address: Arc<str>, mut caller: TcpStream) {
    let Err(ending) = serve(&relay, &address, &mut caller).await;
    match ending {
        Ending::Routine(cause) => tracing::debug!("a relayed connection to {address} has ended: {cause}"),
        Ending::Trouble(cause) => relay.trouble.report(cause),
    }
}

async fn serve(relay: &Arc<Relay>, address: &str, caller: &mut TcpStream) -> Result<Infallible, Ending> {
    caller.set_nodelay(true)?;
    let greeting = expect(caller, ApiKey::ApiVersions).await?;
    let broker = Connection::open(relay.dialer.clone(), address).await?;
    caller.write_all(&greeting.reply(&wire::versions(broker.offered_versions()))).await?;
    admit(relay, caller).await?;
    let patience = relay.dialer.settings.request_timeout + REPLY_MARGIN;
    loop {
        let request = tokio::select! {
            request = read(caller, LARGEST_REQUEST) => request?,
            cause = broker.ending() => return Err(Ending::Routine(cause.to_string())),
        };
        let Request { key, version, .. } = request;
        let reply = broker.send_raw(key, version, vec![request.body.clone()], Some(patience)).await?;
        let reply = wire::readdress(key, reply, |id, address| relay.port_for(Server::Broker(id), address)).map_err(
            |cause| Ending::Trouble(format!("cannot pass on a {key:?} reply of {}: {cause}", broker.place())),
        )?;
        caller.write_all(&request.reply(&reply)).await?;
    }
}

async fn admit(relay: &Relay, caller: &mut TcpStream) -> io::Result<()> {
    let handshake = expect(caller, ApiKey::SaslHandshake).await?;
    caller.write_all(&handshake.reply(wire::PLAIN_IS_OFFERED)).await?;
    let login = expect(caller, ApiKey::SaslAuthenticate).await?;
    let expected = wire::plain_login(USER, relay.password.reveal());
    if login.body.len() != expected.len() || !openssl::memcmp::eq(&login.body, &expected) {
        return Err(io::Error::other("the caller does not know the password"));
    }
    caller.write_all(&login.reply(wire::LOGIN_IS_ACCEPTED)).await
}

async fn expect(caller: &mut TcpStream, key: ApiKey) -> io::Result<Request> {
    let request = tokio::time::timeout(GREETING_PATIENCE, read(caller, LARGEST_GREETING)).await??;
    if request.key == key { Ok(request) } else { Err(io::Error::other(format!("the caller sent no {key:?} request"))) }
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
