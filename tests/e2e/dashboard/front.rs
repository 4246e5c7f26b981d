//! A reverse proxy that serves a worker under a path prefix, and replaces `Host`, as nginx does by default.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

use crate::support::*;

pub const PREFIX: &str = "/ops/mirror";

/// Returns its port. Any path outside the prefix is an empty page.
pub fn start(worker: Http) -> u16 {
    let port = free_port();
    let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
    thread::spawn(move || {
        for caller in listener.incoming().flatten() {
            let worker = worker.clone();
            // A browser opens connections that it never uses, so a failure here is no fault.
            thread::spawn(move || relay(&caller, &worker));
        }
    });
    port
}

fn relay(mut caller: &TcpStream, worker: &Http) -> io::Result<()> {
    let mut reader = BufReader::new(caller);
    let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let mut words = head.first().ok_or(io::ErrorKind::UnexpectedEof)?.split(' ');
    let (method, Some(path)) = (words.next().unwrap(), words.next().unwrap().strip_prefix(PREFIX)) else {
        return caller.write_all(b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nConnection: close\r\n\r\n<p>");
    };
    let headers = head.iter().filter_map(|line| line.split_once(": "));
    let headers: Vec<_> = headers.filter(|(name, _)| !["Host", "Connection"].contains(name)).collect();
    let length = headers.iter().find(|(name, _)| *name == "Content-Length");
    let mut body = vec![0; length.map_or(0, |(_, length)| length.parse().unwrap())];
    reader.read_exact(&mut body)?;

    let reply = worker.try_send(method, path, &headers, body).map_err(io::Error::other)?;
    let lines = reply.headers.iter().map(|(name, value)| format!("{name}: {}\r\n", value.to_str().unwrap()));
    let lines: String = lines.collect();
    caller.write_all(format!("HTTP/1.1 {} \r\n{lines}Connection: close\r\n\r\n{}", reply.status, reply.text).as_bytes())
}
