//! A small HTTP server on loopback, to stand in for a service that issues credentials.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread;

use openssl::ssl::{SslAcceptor, SslFiletype, SslMethod};
use percent_encoding::percent_decode_str;

use crate::support::pki;

#[derive(Clone, Debug)]
pub struct Call {
    pub method: String,
    /// With the query.
    pub target: String,
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

impl Call {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    /// Of the query, or else of the form.
    pub fn fields(&self) -> BTreeMap<String, String> {
        let decode = |text: &str| percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned();
        let pairs = self.target.split_once('?').map_or(&*self.body, |(_, query)| query).split('&');
        pairs.filter_map(|pair| pair.split_once('=')).map(|(name, value)| (name.into(), decode(value))).collect()
    }

    pub fn field(&self, name: &str) -> String {
        self.fields().remove(name).unwrap_or_default()
    }
}

#[derive(Clone)]
pub struct Service {
    /// With no path.
    pub url: String,
    served: Arc<Mutex<Vec<Call>>>,
}

impl Service {
    /// `answer` gives a status and a body.
    pub fn start(answer: impl Fn(&Call) -> (u16, String) + Send + 'static) -> Self {
        Self::start_as(None, answer)
    }

    /// With a name, it speaks HTTPS and presents that certificate.
    pub fn start_as(name: Option<&str>, answer: impl Fn(&Call) -> (u16, String) + Send + 'static) -> Self {
        let tls = name.map(|name| {
            let mut tls = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server()).unwrap();
            tls.set_private_key_file(pki::path(&format!("{name}.key")), SslFiletype::PEM).unwrap();
            tls.set_certificate_chain_file(pki::path(&format!("{name}.crt"))).unwrap();
            tls.build()
        });
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr().unwrap());
        let service = Self { url, served: Arc::default() };
        let serving = service.clone();
        thread::spawn(move || {
            for tcp in listener.incoming().flatten() {
                // A client that distrusts us, or is killed, breaks off.
                _ = match &tls {
                    Some(tls) => tls.accept(tcp).map_err(io::Error::other).and_then(|it| serving.serve(it, &answer)),
                    None => serving.serve(tcp, &answer),
                };
            }
        });
        service
    }

    /// The calls that it has answered with 200.
    pub fn served(&self) -> Vec<Call> {
        self.served.lock().unwrap().clone()
    }

    fn serve(&self, mut stream: impl Read + Write, answer: impl Fn(&Call) -> (u16, String)) -> io::Result<()> {
        let mut reader = BufReader::new(&mut stream);
        let head: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let [method, target, _] = head.first().map_or(vec![], |it| it.split(' ').collect())[..] else { return Ok(()) };
        let headers = head.iter().filter_map(|line| line.split_once(": "));
        let headers = BTreeMap::from_iter(headers.map(|(name, value)| (name.to_lowercase(), value.to_owned())));
        let mut body = String::new();
        reader.take(headers.get("content-length").map_or(0, |it| it.parse().unwrap())).read_to_string(&mut body)?;
        let call = Call { method: method.into(), target: target.into(), headers, body };
        let (status, reply) = answer(&call);
        self.served.lock().unwrap().extend((status == 200).then_some(call));
        // Google's client knows its metadata service by the second header.
        let headers =
            format!("Content-Type: application/json\r\nMetadata-Flavor: Google\r\nContent-Length: {}", reply.len());
        stream.write_all(format!("HTTP/1.1 {status} X\r\nConnection: close\r\n{headers}\r\n\r\n{reply}").as_bytes())
    }
}
