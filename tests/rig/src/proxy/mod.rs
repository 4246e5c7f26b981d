//! A proxy that puts distance and faults between a client and real servers.

mod frames;
mod limits;
mod link;

use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::thread;
use std::time::Duration;

use crate::{Cluster, free_port, wait_until};

pub const PRODUCE: i16 = 0;
pub const FETCH: i16 = 1;

/// Forwards connections until dropped. Only its own clients feel its faults, so it may front a shared cluster.
pub struct Proxy(Arc<Shared>);

struct Shared {
    routes: Vec<Route>,
    speaks_kafka: bool,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Clone, Copy)]
struct Route {
    front: u16,
    back: u16,
}

type Interceptor = Box<dyn FnMut(&mut Exchange<'_>) -> Verdict + Send>;
/// Sees a request, with its length in front, before the broker does.
type Screen = Box<dyn FnMut(&mut [u8]) -> Verdict + Send>;

#[derive(Default)]
struct State {
    one_way_delay: Duration,
    cut: bool,
    stalled: bool,
    dropped: bool,
    /// Connections that were made before the latest of these pass nothing.
    silencings: usize,
    interceptors: Vec<Interceptor>,
    screens: Vec<Screen>,
    sockets: Vec<Weak<TcpStream>>,
}

/// A request that the broker has answered, before the client hears of it. Both frames begin with their length.
pub struct Exchange<'a> {
    pub api_key: i16,
    pub request: &'a [u8],
    pub response: &'a mut Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Deliver,
    /// Close the connection instead, so that the client never learns the outcome.
    Swallow,
}

/// How often a fault has struck.
#[derive(Clone, Default)]
pub struct Hits(Arc<AtomicUsize>);

impl Proxy {
    /// Fronts each broker's plaintext listener, and puts its own ports into the addresses that the brokers give out.
    pub fn to_cluster(cluster: &Cluster) -> Self {
        Self::start(&cluster.ports(), true)
    }

    /// The same for another listener that has no TLS.
    pub fn to_listener(cluster: &Cluster, name: &str) -> Self {
        let port = |address: &str| address.rsplit(':').next()?.parse().ok();
        Self::start(&Vec::from_iter(cluster.listener(name).split(',').filter_map(port)), true)
    }

    /// Fronts any TCP server on loopback, and knows nothing of its protocol.
    pub fn to_port(port: u16) -> Self {
        Self::start(&[port], false)
    }

    fn start(ports: &[u16], speaks_kafka: bool) -> Self {
        let routes = ports.iter().map(|&back| Route { front: free_port(), back }).collect();
        let shared = Arc::new(Shared { routes, speaks_kafka, state: Mutex::default(), changed: Condvar::new() });
        for &Route { front, back } in &shared.routes {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, front)).expect("bind the proxy's port");
            let shared = shared.clone();
            thread::spawn(move || link::accept(&shared, &listener, back));
        }
        Self(shared)
    }

    /// The port in front of the first server.
    pub fn port(&self) -> u16 {
        self.0.routes[0].front
    }

    pub fn bootstrap(&self) -> String {
        self.0.routes.iter().map(|route| format!("127.0.0.1:{}", route.front)).collect::<Vec<_>>().join(",")
    }

    /// Adds to every round trip, half in each direction. Bandwidth is not limited.
    pub fn delay(&self, round_trip: Duration) {
        self.0.change(|state| state.one_way_delay = round_trip / 2);
    }

    /// Closes every connection, and each new one until `heal`.
    pub fn cut(&self) {
        self.0.change(|state| state.cut = true);
        self.close_connections();
    }

    /// Passes no bytes until `heal`, and closes nothing: a network that has gone silent.
    pub fn stall(&self) {
        self.0.change(|state| state.stalled = true);
    }

    /// Ends a cut, a stall and all interception. The delay stays.
    pub fn heal(&self) {
        self.0.change(|state| {
            (state.cut, state.stalled) = (false, false);
            state.interceptors.clear();
            state.screens.clear();
        });
    }

    pub fn close_connections(&self) {
        self.0.state().sockets.drain(..).filter_map(|socket| socket.upgrade()).for_each(|socket| close(&socket));
    }

    /// Makes the open connections lose every byte for good, as a gateway that has forgotten them does. New ones work.
    pub fn silence_connections(&self) {
        self.0.change(|state| state.silencings += 1);
    }

    /// Shows each of a cluster's responses to `interceptor`, which may change or swallow it.
    pub fn intercept(&self, interceptor: impl FnMut(&mut Exchange<'_>) -> Verdict + Send + 'static) {
        assert!(self.0.speaks_kafka, "only a proxy to a cluster can tell responses apart");
        self.0.state().interceptors.push(Box::new(interceptor));
    }

    /// Swallows the response to the next request of this API that holds `marker`, such as a record's value.
    pub fn swallow_response(&self, api_key: i16, marker: impl AsRef<[u8]>) -> Hits {
        let (hits, marker) = (Hits::default(), marker.as_ref().to_vec());
        let counted = hits.clone();
        self.intercept(move |exchange| {
            if counted.count() > 0 || exchange.api_key != api_key || frames::find(exchange.request, &marker).is_none() {
                return Verdict::Deliver;
            }
            counted.add();
            Verdict::Swallow
        });
        hits
    }

    /// Until `heal`, empties the reply to each fetch that may not wait for `read_time`. So does Kafka 3.6 when a read
    /// from tiered storage takes that long.
    pub fn withhold_records(&self, read_time: Duration) -> Hits {
        let hits = Hits::default();
        let counted = hits.clone();
        self.intercept(move |exchange| {
            if exchange.api_key == FETCH && frames::max_wait(exchange.request) < read_time && frames::empty(exchange) {
                counted.add();
            }
            Verdict::Deliver
        });
        hits
    }

    /// Flips a bit in `marker` wherever a fetch response holds it, until `heal`.
    pub fn corrupt_fetches(&self, marker: impl AsRef<[u8]>) -> Hits {
        let (hits, marker) = (Hits::default(), marker.as_ref().to_vec());
        let counted = hits.clone();
        self.intercept(move |exchange| {
            while exchange.api_key == FETCH
                && let Some(position) = frames::find(exchange.response, &marker)
            {
                exchange.response[position] ^= 1;
                counted.add();
            }
            Verdict::Deliver
        });
        hits
    }

    /// `strike` gives `None` for a request that it leaves alone.
    fn screen(&self, mut strike: impl FnMut(&mut [u8]) -> Option<Verdict> + Send + 'static) -> Hits {
        let hits = Hits::default();
        let counted = hits.clone();
        let screen = move |request: &mut [u8]| strike(request).inspect(|_| counted.add()).unwrap_or(Verdict::Deliver);
        self.0.state().screens.push(Box::new(screen));
        hits
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.0.change(|state| (state.dropped, state.stalled) = (true, false));
        self.close_connections();
        for route in &self.0.routes {
            // Wakes the thread that accepts, so that it can end. A refusal means that it has.
            _ = TcpStream::connect((Ipv4Addr::LOCALHOST, route.front));
        }
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state());
        self.changed.notify_all();
    }
}

impl Hits {
    pub fn count(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }

    #[track_caller]
    pub fn wait_for(&self, count: usize) {
        wait_until(&format!("the fault to strike {count} times"), || self.count() >= count);
    }

    fn add(&self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

fn close(socket: &TcpStream) {
    // This fails only if the peer has closed it first.
    _ = socket.shutdown(Shutdown::Both);
}
