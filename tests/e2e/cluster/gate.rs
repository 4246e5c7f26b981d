//! A relay in front of a worker's listener that records what passes, and refuses chosen peer calls.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use crate::support::free_port;

#[derive(Default)]
struct State {
    refused: Option<Vec<String>>,
    answered: Vec<String>,
    requests: Vec<Vec<u8>>,
    replies: Vec<u8>,
}

pub struct Gate {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

impl Gate {
    pub fn to_port(back: u16) -> Self {
        let gate = Self { port: free_port(), state: Arc::default() };
        let (listener, state) = (TcpListener::bind((Ipv4Addr::LOCALHOST, gate.port)).unwrap(), gate.state.clone());
        thread::spawn(move || {
            for caller in listener.incoming().flatten() {
                let state = state.clone();
                thread::spawn(move || relay(&caller, &TcpStream::connect((Ipv4Addr::LOCALHOST, back))?, &state));
            }
        });
        gate
    }

    /// From now on, hangs up on every request that holds all of these texts, and on no other.
    pub fn refuse(&self, markers: &[&str]) {
        self.state.lock().unwrap().refused = Some(markers.iter().map(ToString::to_string).collect());
    }

    pub fn open(&self) {
        self.state.lock().unwrap().refused = None;
    }

    /// The bytes of each request so far.
    pub fn requests(&self) -> Vec<Vec<u8>> {
        self.state.lock().unwrap().requests.clone()
    }

    /// All that has passed, in either direction.
    pub fn all_text(&self) -> String {
        let state = self.state.lock().unwrap();
        String::from_utf8_lossy(&[state.requests.concat(), state.replies.clone()].concat()).into_owned()
    }

    /// How many calls of this peer route have got a 200.
    pub fn answered(&self, route: &str) -> usize {
        self.state.lock().unwrap().answered.iter().filter(|answered| *answered == route).count()
    }
}

fn relay(caller: &TcpStream, worker: &TcpStream, state: &Mutex<State>) -> io::Result<()> {
    // The place in `requests` of the one that awaits its reply.
    let pending = Mutex::new(None);
    let request = |bytes: &[u8]| {
        let State { requests, refused, .. } = &mut *state.lock().unwrap();
        let place = *pending.lock().unwrap().get_or_insert_with(|| {
            requests.push(Vec::new());
            requests.len() - 1
        });
        requests[place].extend(bytes);
        let text = String::from_utf8_lossy(&requests[place]);
        !refused.as_ref().is_some_and(|markers| markers.iter().all(|marker| text.contains(marker)))
    };
    let reply = |bytes: &[u8]| {
        let State { requests, replies, answered, .. } = &mut *state.lock().unwrap();
        replies.extend(bytes);
        if let Some(place) = pending.lock().unwrap().take().filter(|_| bytes.starts_with(b"HTTP/1.1 200"))
            && let Some(rest) = String::from_utf8_lossy(&requests[place]).strip_prefix("POST /tain/v1/peer/")
        {
            answered.extend(rest.split(' ').next().map(str::to_owned));
        }
        true
    };
    thread::scope(|scope| {
        scope.spawn(|| pass(worker, caller, reply));
        pass(caller, worker, request)
    })
}

/// Closing `to` at the end stops the opposite direction too.
fn pass(mut from: &TcpStream, mut to: &TcpStream, admits: impl Fn(&[u8]) -> bool) -> io::Result<()> {
    to.set_nodelay(true)?;
    let mut chunk = vec![0; 64 << 10];
    while let Ok(length @ 1..) = from.read(&mut chunk) {
        if !admits(&chunk[..length]) || to.write_all(&chunk[..length]).is_err() {
            break;
        }
    }
    to.shutdown(Shutdown::Both)
}
