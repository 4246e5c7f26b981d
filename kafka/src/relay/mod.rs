//! Carries librdkafka's requests to a secured cluster over our own connections.
//!
//! librdkafka's safe API has no OAuth extensions, delegation tokens or TLS versions, and it reads a
//! key store only once. So it is given no credentials at all. It dials a loopback port for each broker,
//! and logs in there with a password that never leaves this process.

mod session;
#[cfg(test)]
mod tests;
mod wire;

use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::task::{AbortHandle, JoinSet};
use uuid::Uuid;

use crate::BrokerId;
use crate::connection::Dialer;
use crate::settings::Secret;
use crate::trouble::Trouble;

pub(crate) const HOST: Ipv4Addr = Ipv4Addr::LOCALHOST;
pub(crate) const USER: &str = "librdkafka";
/// A worker's clients need about ten to one broker, and more while they replace some.
const SESSIONS_PER_DOOR: usize = 64;
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(200);

#[derive(Debug)]
pub(crate) struct Relay {
    dialer: Arc<Dialer>,
    trouble: Arc<Trouble>,
    pub password: Secret,
    doors: Mutex<HashMap<Server, Door>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Server {
    Bootstrap(usize),
    Broker(BrokerId),
}

/// A loopback port that leads to one address, until it is dropped.
#[derive(Debug)]
struct Door {
    leads_to: String,
    port: u16,
    keeper: AbortHandle,
}

impl Drop for Door {
    fn drop(&mut self) {
        self.keeper.abort();
    }
}

impl Relay {
    pub fn new(dialer: Arc<Dialer>, trouble: Arc<Trouble>) -> Self {
        let password = Secret::new(&Uuid::new_v4().simple().to_string());
        Self { dialer, trouble, password, doors: Mutex::default() }
    }

    /// The addresses that stand in for `bootstrap.servers`. It needs a tokio runtime.
    pub fn bootstrap_servers(self: &Arc<Self>) -> io::Result<Vec<String>> {
        let servers = self.dialer.settings.bootstrap_servers.iter().enumerate();
        servers.map(|(at, address)| Ok(format!("{HOST}:{}", self.port_for(Server::Bootstrap(at), address)?))).collect()
    }

    /// A broker that has moved gets another port, so that librdkafka leaves its old address.
    fn port_for(self: &Arc<Self>, server: Server, address: &str) -> io::Result<u16> {
        let mut doors = self.doors.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(door) = doors.get(&server).filter(|door| door.leads_to == address) {
            return Ok(door.port);
        }
        let listener = std::net::TcpListener::bind(SocketAddr::from((HOST, 0)))?;
        listener.set_nonblocking(true)?;
        let port = listener.local_addr()?.port();
        let keeper = tokio::spawn(keep_door(Arc::downgrade(self), TcpListener::from_std(listener)?, address.into()));
        doors.insert(server, Door { leads_to: address.into(), port, keeper: keeper.abort_handle() });
        Ok(port)
    }
}

async fn keep_door(relay: Weak<Relay>, listener: TcpListener, address: Arc<str>) {
    let mut sessions = JoinSet::new();
    loop {
        let accepted = listener.accept().await;
        let Some(relay) = relay.upgrade() else { return };
        while sessions.try_join_next().is_some() {}
        let refusal = match accepted {
            Ok((caller, _)) if sessions.len() < SESSIONS_PER_DOOR => {
                sessions.spawn(session::run(relay, address.clone(), caller));
                continue;
            }
            Ok(_) => format!("{SESSIONS_PER_DOOR} are open"),
            Err(cause) => cause.to_string(),
        };
        relay.trouble.report(format!("cannot take a loopback connection for {address}: {refusal}"));
        tokio::time::sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
    }
}
