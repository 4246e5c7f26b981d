//! Looks brokers' names up. The system's resolver blocks a thread, so all who want one address at once share one call.

use std::collections::BTreeMap;
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::oneshot;

type Answer = Result<Vec<SocketAddr>, String>;
type Waiting = BTreeMap<String, Vec<oneshot::Sender<Answer>>>;

/// `address` is `host:port`. Nothing is cached, since brokers move.
pub(crate) async fn lookup(address: &str) -> io::Result<Vec<SocketAddr>> {
    if let Ok(literal) = address.parse() {
        return Ok(vec![literal]);
    }
    let (reply, replied) = oneshot::channel();
    let is_first = {
        let mut waiting = waiting();
        let is_first = !waiting.contains_key(address);
        let callers = waiting.entry(address.to_owned()).or_default();
        callers.retain(|caller| !caller.is_closed());
        callers.push(reply);
        is_first
    };
    if is_first {
        let call = Call(address.to_owned());
        tokio::task::spawn_blocking(move || call.run());
    }
    replied.await.map_err(io::Error::other)?.map_err(io::Error::other)
}

/// If a runtime that is shutting down drops it unrun, it still releases its callers.
struct Call(String);

impl Call {
    fn run(mut self) {
        let answer = self.0.to_socket_addrs().map(Vec::from_iter).map_err(|error| error.to_string());
        let callers = waiting().remove(&std::mem::take(&mut self.0));
        // A caller may have stopped waiting.
        callers.into_iter().flatten().for_each(|caller| drop(caller.send(answer.clone())));
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        waiting().remove(&self.0);
    }
}

fn waiting() -> MutexGuard<'static, Waiting> {
    static WAITING: Mutex<Waiting> = Mutex::new(BTreeMap::new());
    WAITING.lock().unwrap_or_else(PoisonError::into_inner)
}
