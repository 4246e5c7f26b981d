//! Loopback ports that nothing else will take, even while their server is down.
//!
//! They lie below the range that the kernel gives to outgoing connections, and each process locks whole blocks of
//! them against other rigs.

use std::fs::{self, File};
use std::net::Ipv4Addr;
use std::ops::Range;
use std::sync::Mutex;

use tokio::net::TcpSocket;

const PORTS: Range<u16> = 20_000..29_000;
const BLOCK_SIZE: u16 = 100;

struct Held {
    unused: Range<u16>,
    locks: Vec<File>,
}

/// A port that is this process's for the rest of its life.
pub fn free_port() -> u16 {
    static HELD: Mutex<Held> = Mutex::new(Held { unused: 0..0, locks: Vec::new() });
    let mut held = HELD.lock().unwrap();
    loop {
        if let Some(port) = held.unused.find(|&port| can_bind(port)) {
            return port;
        }
        let (first, lock) = lock_a_block();
        held.unused = first..first + BLOCK_SIZE;
        held.locks.push(lock);
    }
}

/// It does not listen. A child that another thread is starting would hold a listener, and the port, for a moment longer.
fn can_bind(port: u16) -> bool {
    let socket = TcpSocket::new_v4().expect("open a socket");
    socket.set_reuseaddr(true).and_then(|()| socket.bind((Ipv4Addr::LOCALHOST, port).into())).is_ok()
}

fn lock_a_block() -> (u16, File) {
    let directory = std::env::temp_dir().join(format!("tain-ports-{}", rustix::process::getuid().as_raw()));
    fs::create_dir_all(&directory).expect("create the directory of port locks");
    let mut blocks: Vec<u16> = PORTS.step_by(BLOCK_SIZE.into()).collect();
    // A block that was given up a moment ago may still have a dying server in it.
    fastrand::shuffle(&mut blocks);
    let try_lock = |first: u16| {
        let lock = File::create(directory.join(first.to_string())).expect("create a port lock");
        lock.try_lock().is_ok().then_some((first, lock))
    };
    blocks.into_iter().find_map(try_lock).expect("other rigs hold every port")
}
