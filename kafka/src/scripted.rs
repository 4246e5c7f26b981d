//! A broker's end of a connection, for tests of what real brokers do only by accident.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::ClientSettings;

/// Produce v3 to v8, Metadata v4, and nothing else.
const VERSIONS: &[u8] = b"\0\0\x03\0\0\0\x03\0\x08\0\0\x03\0\x04\0\x04\0\0\0\0\0\0";

pub struct Script(pub TcpStream);

impl Script {
    /// The next connection, once it is greeted. `None` if the client left first.
    pub async fn accept(listener: &TcpListener) -> Option<Self> {
        let mut script = Self(listener.accept().await.unwrap().0);
        let (correlation_id, _) = script.read().await?;
        script.reply(correlation_id, VERSIONS).await;
        Some(script)
    }

    /// A request's correlation id and what follows the client id.
    pub async fn read(&mut self) -> Option<(i32, Vec<u8>)> {
        let mut frame = vec![0; self.0.read_u32().await.ok()? as usize];
        self.0.read_exact(&mut frame).await.ok()?;
        Some((i32::from_be_bytes(frame[4..8].try_into().unwrap()), frame.split_off(10 + usize::from(frame[9]))))
    }

    pub async fn reply(&mut self, correlation_id: i32, body: &[u8]) {
        let frame = [&(body.len() as u32 + 4).to_be_bytes()[..], &correlation_id.to_be_bytes(), body].concat();
        self.0.write_all(&frame).await.ok();
    }
}

pub async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

pub fn settings(bootstrap_servers: &str, more: &[(&str, &str)]) -> ClientSettings {
    let pairs = [("bootstrap.servers", bootstrap_servers)].into_iter().chain(more.iter().copied());
    ClientSettings::parse(&pairs.map(|(key, value)| (key.into(), value.into())).collect()).unwrap()
}
