//! A relay in front of a worker's listener that sees which peer calls succeed, and refuses chosen ones.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use crate::support::free_port;

#[derive(Default)]
struct State {
    refused: Vec<String>,
    answered: Vec<String>,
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

    /// From now on, hangs up on every request that holds one of these texts, and on no other.
    pub fn refuse(&self, markers: &[&str]) {
        self.state.lock().unwrap().refused = markers.iter().map(ToString::to_string).collect();
    }

    /// How many calls of this peer route have got a 200.
    pub fn answered(&self, route: &str) -> usize {
        self.state.lock().unwrap().answered.iter().filter(|answered| *answered == route).count()
    }
}

fn relay(caller: &TcpStream, worker: &TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let route = Mutex::new(None);
    let request = |text: &str| {
        if let Some(rest) = text.strip_prefix("POST /tain/v1/peer/") {
            *route.lock().unwrap() = rest.split(' ').next().map(str::to_owned);
        }
        !state.lock().unwrap().refused.iter().any(|marker| text.contains(marker))
    };
    let reply = |text: &str| {
        let route = route.lock().unwrap().take().filter(|_| text.starts_with("HTTP/1.1 200"));
        state.lock().unwrap().answered.extend(route);
        true
    };
    thread::scope(|scope| {
        scope.spawn(|| pass(worker, caller, reply));
        pass(caller, worker, request)
    })
}

/// Closing `to` at the end stops the opposite direction too.
fn pass(mut from: &TcpStream, mut to: &TcpStream, admits: impl Fn(&str) -> bool) -> io::Result<()> {
    to.set_nodelay(true)?;
    let mut chunk = vec![0; 64 << 10];
    while let Ok(length @ 1..) = from.read(&mut chunk) {
        if !admits(&String::from_utf8_lossy(&chunk[..length])) || to.write_all(&chunk[..length]).is_err() {
            break;
        }
    }
    to.shutdown(Shutdown::Both)
}
