//! Carries librdkafka's requests to a cluster over our own connections.
//!
//! librdkafka's safe API has no OAuth extensions, delegation tokens or TLS versions, it reads a key store only once,
//! and it waits out its time-outs on a silent broker or address. So it is given no credentials and no address of the
//! cluster. It dials a loopback port for each broker, and opens with a password that never leaves this process.

mod session;
#[cfg(test)]
mod tests;
mod wire;

use std::collections::HashMap;
use std::io;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::sync::{Semaphore, watch};
use tokio::task::{AbortHandle, JoinSet};
use uuid::Uuid;

use crate::BrokerId;
use crate::liveness::Liveness;
use crate::settings::Secret;
use crate::trouble::Trouble;

pub(crate) const HOST: Ipv4Addr = Ipv4Addr::LOCALHOST;
/// Callers at one port that have not given the password yet. More wait to be accepted.
const UNCHECKED_CALLERS: usize = 64;
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(200);

/// Every librdkafka client holds it through its context, so no port is freed while one may still dial it.
#[derive(Debug)]
pub(crate) struct Relay {
    liveness: Arc<Liveness>,
    trouble: Arc<Trouble>,
    pub password: Secret,
    relay_ports: Mutex<HashMap<Server, RelayPort>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Server {
    Bootstrap(usize),
    Broker(BrokerId),
}

/// A loopback port that leads to one server, wherever that moves.
#[derive(Debug)]
struct RelayPort {
    leads_to: watch::Sender<String>,
    /// Held here too, since the keeper ends with the runtime, and librdkafka's threads do not.
    listener: std::net::TcpListener,
    keeper: AbortHandle,
}

impl Drop for RelayPort {
    fn drop(&mut self) {
        self.keeper.abort();
    }
}

impl Relay {
    pub fn new(liveness: Arc<Liveness>, trouble: Arc<Trouble>) -> Self {
        let password = Secret::new(&Uuid::new_v4().simple().to_string());
        Self { liveness, trouble, password, relay_ports: Mutex::default() }
    }

    /// The addresses that stand in for `bootstrap.servers`. It needs a tokio runtime.
    pub fn bootstrap_servers(self: &Arc<Self>) -> io::Result<Vec<String>> {
        let servers = self.liveness.dialer.settings.bootstrap_servers.iter().enumerate();
        servers.map(|(at, address)| Ok(format!("{HOST}:{}", self.port_for(Server::Bootstrap(at), address)?))).collect()
    }

    fn port_for(self: &Arc<Self>, server: Server, address: &str) -> io::Result<u16> {
        let mut relay_ports = self.relay_ports.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(relay_port) = relay_ports.get(&server) {
            relay_port.leads_to.send_if_modified(|known| std::mem::replace(known, address.into()) != address);
            return Ok(relay_port.listener.local_addr()?.port());
        }
        let listener = std::net::TcpListener::bind((HOST, 0))?;
        listener.set_nonblocking(true)?;
        let (port, (leads_to, address)) = (listener.local_addr()?.port(), watch::channel(address.into()));
        let keeper =
            tokio::spawn(serve_port(Arc::downgrade(self), TcpListener::from_std(listener.try_clone()?)?, address));
        relay_ports.insert(server, RelayPort { leads_to, listener, keeper: keeper.abort_handle() });
        Ok(port)
    }
}

async fn serve_port(relay: Weak<Relay>, listener: TcpListener, address: watch::Receiver<String>) {
    let (mut sessions, unchecked) = (JoinSet::new(), Arc::new(Semaphore::new(UNCHECKED_CALLERS)));
    while let Ok(turn) = Arc::clone(&unchecked).acquire_owned().await {
        let accepted = listener.accept().await;
        let Some(relay) = relay.upgrade() else { return };
        while sessions.try_join_next().is_some() {}
        match accepted {
            Ok((caller, _)) => drop(sessions.spawn(session::run(relay, address.clone(), caller, turn))),
            Err(cause) => {
                relay.trouble.report(format!("cannot take a loopback connection for {}: {cause}", *address.borrow()));
                tokio::time::sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
            }
        }
    }
}
