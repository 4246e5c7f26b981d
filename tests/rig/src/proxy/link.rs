//! One proxied connection: in each direction, a thread that reads and a thread that delivers after the delay.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread;
use std::time::Instant;

use super::{Exchange, Shared, Verdict, close, frames};

/// Frames or chunks on their way in one direction. A full queue stops the reading, as a full TCP window would.
const QUEUE_LENGTH: usize = 256;
const CHUNK_SIZE: usize = 64 * 1024;

pub(super) fn accept(shared: &Arc<Shared>, listener: &TcpListener, back: u16) {
    for client in listener.incoming().flatten() {
        if shared.state().dropped {
            return;
        }
        // A frozen server's backlog fills, and a connect to it then takes minutes.
        let shared = shared.clone();
        thread::spawn(move || connect(&shared, client, back));
    }
}

fn connect(shared: &Shared, client: TcpStream, back: u16) {
    if shared.state().cut {
        return;
    }
    let Ok(server) = TcpStream::connect((Ipv4Addr::LOCALHOST, back)) else { return };
    let (client, server, mut state) = (Arc::new(client), Arc::new(server), shared.state());
    if !state.cut && !state.dropped {
        state.sockets.retain(|socket| socket.strong_count() > 0);
        state.sockets.extend([&client, &server].map(Arc::downgrade));
        drop(state);
        serve(shared, &client, &server);
    }
}

fn serve(shared: &Shared, client: &TcpStream, server: &TcpStream) {
    let unanswered = Mutex::new(VecDeque::new());
    let read_request = || {
        let mut request = frames::read(client)?;
        if shared.state().screens.iter_mut().any(|screen| screen(&mut request) == Verdict::Swallow) {
            return Err(io::ErrorKind::ConnectionAborted.into());
        }
        unanswered.lock().unwrap().push_back(request.clone());
        Ok(request)
    };
    let read_response = || {
        let mut response = frames::read(server)?;
        // A produce with acks=0 is never answered.
        let mut requests = std::iter::from_fn(|| unanswered.lock().unwrap().pop_front());
        let request = requests.find(|request| frames::answers(&response, request)).ok_or(io::ErrorKind::InvalidData)?;
        let mut exchange = Exchange { api_key: frames::api_key(&request), request: &request, response: &mut response };
        frames::readdress(&mut exchange, &shared.routes);
        let swallowed = shared.state().interceptors.iter_mut().any(|judge| judge(&mut exchange) == Verdict::Swallow);
        if swallowed { Err(io::ErrorKind::ConnectionAborted.into()) } else { Ok(response) }
    };
    thread::scope(|scope| {
        if shared.speaks_kafka {
            scope.spawn(|| relay(shared, read_request, server));
            relay(shared, read_response, client);
        } else {
            scope.spawn(|| relay(shared, || read_chunk(client), server));
            relay(shared, || read_chunk(server), client);
        }
    });
}

/// Passes on what `read` gives until either side fails. Closing `to` then ends the opposite direction too.
fn relay(shared: &Shared, mut read: impl FnMut() -> io::Result<Vec<u8>>, mut to: &TcpStream) {
    let (queue, queued) = mpsc::sync_channel::<(Instant, Vec<u8>)>(QUEUE_LENGTH);
    let silencings = shared.state().silencings;
    let deliver = move || -> io::Result<()> {
        to.set_nodelay(true)?;
        for (due, bytes) in queued {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            drop(
                shared
                    .changed
                    .wait_while(shared.state(), |state| state.stalled)
                    .unwrap_or_else(PoisonError::into_inner),
            );
            if shared.state().silencings == silencings {
                to.write_all(&bytes)?;
            }
        }
        Ok(())
    };
    thread::scope(|scope| {
        scope.spawn(deliver);
        while let Ok(bytes) = read() {
            let due = Instant::now() + shared.state().one_way_delay;
            if queue.send((due, bytes)).is_err() {
                break;
            }
        }
        drop(queue);
    });
    close(to);
}

fn read_chunk(mut from: &TcpStream) -> io::Result<Vec<u8>> {
    let mut chunk = [0; CHUNK_SIZE];
    match from.read(&mut chunk)? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        length => Ok(chunk[..length].to_vec()),
    }
}
