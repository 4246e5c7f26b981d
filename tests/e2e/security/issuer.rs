//! An OAuth token endpoint. Its tokens are unsigned, which is what a broker takes by default.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use openssl::ssl::{SslAcceptor, SslFiletype, SslMethod};
use serde_json::json;

use crate::support::pki;

pub const CLIENT_SECRET: &str = "oauth-hunter2";

/// Serves the client `tain`, for the scope `kafka all`.
#[derive(Clone)]
pub struct Issuer {
    pub url: String,
    lifetime: Duration,
    issued: Arc<AtomicUsize>,
}

impl Issuer {
    pub fn start(lifetime: Duration) -> Self {
        Self::listen(lifetime, None)
    }

    /// Presents the certificate of this name.
    pub fn start_https(lifetime: Duration, name: &str) -> Self {
        let mut tls = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server()).unwrap();
        tls.set_private_key_file(pki::path(&format!("{name}.key")), SslFiletype::PEM).unwrap();
        tls.set_certificate_chain_file(pki::path(&format!("{name}.crt"))).unwrap();
        Self::listen(lifetime, Some(tls.build()))
    }

    pub fn issued(&self) -> usize {
        self.issued.load(Ordering::Relaxed)
    }

    fn listen(lifetime: Duration, tls: Option<SslAcceptor>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url =
            format!("{}://{}/token", if tls.is_some() { "https" } else { "http" }, listener.local_addr().unwrap());
        let issuer = Self { url, lifetime, issued: Arc::default() };
        let serving = issuer.clone();
        thread::spawn(move || {
            for tcp in listener.incoming().flatten() {
                // A client that distrusts us, or is killed, breaks off.
                _ = match &tls {
                    Some(tls) => tls.accept(tcp).map_err(io::Error::other).and_then(|stream| serving.answer(stream)),
                    None => serving.answer(tcp),
                };
            }
        });
        issuer
    }

    fn answer(&self, mut stream: impl Read + Write) -> io::Result<()> {
        let mut reader = BufReader::new(&mut stream);
        let head: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
        let mut body = vec![0; header("content-length").map_or(0, |length| length.parse().unwrap())];
        reader.read_exact(&mut body)?;
        let credentials = format!("Basic {}", BASE64_STANDARD.encode(format!("tain:{CLIENT_SECRET}")));
        let is_welcome = head.first().is_some_and(|line| line.starts_with("POST /token "))
            && header("authorization") == Some(credentials.as_str())
            && body == b"grant_type=client_credentials&scope=kafka%20all";
        let (status, reply) = if is_welcome {
            self.issued.fetch_add(1, Ordering::Relaxed);
            let token = token(json!({"sub": "mirror", "exp": expiry(self.lifetime)}));
            ("200 OK", json!({"access_token": token, "token_type": "Bearer"}).to_string())
        } else {
            ("401 Unauthorized", json!({"error": "invalid_client"}).to_string())
        };
        let length = reply.len();
        stream.write_all(
            format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{reply}").as_bytes(),
        )
    }
}

pub fn expiry(lifetime: Duration) -> u64 {
    (SystemTime::UNIX_EPOCH.elapsed().unwrap() + lifetime).as_secs()
}

pub fn token(claims: serde_json::Value) -> String {
    [json!({"alg": "none"}), claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()) + ".").concat()
}
