//! Serves the stand-in on loopback, with a thread for each connection.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread;

use openssl::ssl::{SslAcceptor, SslFiletype, SslMethod, SslVerifyMode};
use percent_encoding::percent_decode_str;
use serde_json::json;

use super::routes::{Request, answer};
use super::{Mischief, State};
use crate::pki;

/// Gives its URL.
pub(super) fn start(state: Arc<Mutex<State>>, has_tls: bool) -> String {
    let tls = has_tls.then(|| {
        let mut tls = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server()).unwrap();
        tls.set_private_key_file(pki::path("broker.key"), SslFiletype::PEM).unwrap();
        tls.set_certificate_chain_file(pki::path("broker.crt")).unwrap();
        tls.set_ca_file(pki::path("ca.crt")).unwrap();
        tls.set_verify(SslVerifyMode::PEER | SslVerifyMode::FAIL_IF_NO_PEER_CERT);
        tls.build()
    });
    let listener = TcpListener::bind("127.0.0.1:0").expect("listen on loopback");
    let url = format!("{}://{}", if has_tls { "https" } else { "http" }, listener.local_addr().unwrap());
    thread::spawn(move || {
        for tcp in listener.incoming().flatten() {
            let (state, tls) = (Arc::clone(&state), tls.clone());
            // A client that gives up, or is killed, breaks off.
            thread::spawn(move || match (tcp.set_nodelay(true), tls) {
                (_, Some(tls)) => tls.accept(tcp).map_err(io::Error::other).and_then(|stream| serve(stream, &state)),
                (_, None) => serve(tcp, &state),
            });
        }
    });
    url
}

fn serve(stream: impl Read + Write, state: &Mutex<State>) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let head = Vec::from_iter((&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()));
        let Some((call, _)) = head.first().and_then(|line| line.rsplit_once(' ')) else { return Ok(()) };
        let header = |name: &str| {
            head.iter()
                .filter_map(|line| line.split_once(": "))
                .find(|it| it.0.eq_ignore_ascii_case(name))
                .map(|it| it.1)
        };
        let mut body = vec![0; header("content-length").and_then(|length| length.parse().ok()).unwrap_or(0)];
        stream.read_exact(&mut body)?;

        let (mischief, outcome) = {
            let State { store, quirks, calls } = &mut *state.lock().unwrap();
            calls.push(call.to_owned());
            let (mischief, login) = (quirks.mischief.as_mut().and_then(|decide| decide(call)), header("authorization"));
            let outcome = match mischief {
                _ if quirks.login.as_deref().is_some_and(|wanted| Some(wanted) != login) => {
                    Err((40101, format!("Unknown login {login:?}")))
                }
                None | Some(Mischief::StatusAfterwards(_)) => answer(store, quirks, &parse(call, &body)),
                Some(_) => Err((50000, String::new())),
            };
            (mischief, outcome)
        };
        let (status, reply) = match (mischief, outcome) {
            (Some(Mischief::Hang), _) => return io::copy(&mut stream, &mut io::sink()).map(drop),
            (Some(Mischief::Drop), _) => return Ok(()),
            (Some(Mischief::Flood), _) => {
                return io::copy(&mut b"HTTP/1.1 200 OK\r\n\r\n[".chain(io::repeat(b' ')), stream.get_mut()).map(drop);
            }
            (Some(Mischief::Status(status) | Mischief::StatusAfterwards(status)), _) => {
                (status.into(), json!({"message": "Mischief"}))
            }
            (None, Ok(reply)) => (200, reply),
            (None, Err((code, message))) => (code / 100, json!({"error_code": code, "message": message})),
        };
        let (reply, pause) = (reply.to_string(), if status == 429 { "Retry-After: 1\r\n" } else { "" });
        let head =
            format!("HTTP/1.1 {status} X\r\n{pause}Content-Type: application/json\r\nContent-Length: {}", reply.len());
        stream.get_mut().write_all(format!("{head}\r\n\r\n{reply}").as_bytes())?;
    }
}

fn parse(call: &str, body: &[u8]) -> Request {
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let (method, target) = call.split_once(' ').unwrap_or_default();
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let fields = query.split('&').filter_map(|field| field.split_once('='));
    Request {
        method: method.to_owned(),
        segments: path.split('/').filter(|segment| !segment.is_empty()).map(decoded).collect(),
        // Python spells a flag with a capital.
        query: BTreeMap::from_iter(
            fields.map(|(name, value)| (name.to_owned(), decoded(value).replace("True", "true"))),
        ),
        body: serde_json::from_slice(body).unwrap_or_default(),
    }
}
