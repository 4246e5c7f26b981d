//! A blocking connection to a broker, with or without TLS.

use std::io::{self, IoSlice, Read, Write};
use std::net::TcpStream;

use anyhow::{Context, Result};
use openssl::ssl::{SslConnector, SslMethod, SslMode, SslStream, SslVerifyMode};

pub enum Socket {
    Plain(TcpStream),
    /// With room to join a request's parts, since TLS has no vectored write.
    Tls(SslStream<TcpStream>, Vec<u8>),
}

impl Socket {
    pub fn connect(address: &str, uses_tls: bool) -> Result<Self> {
        let socket = TcpStream::connect(address).with_context(|| format!("cannot connect to {address}"))?;
        socket.set_nodelay(true)?;
        if !uses_tls {
            return Ok(Self::Plain(socket));
        }
        let mut connector = SslConnector::builder(SslMethod::tls_client())?;
        // The broker is our own child, and no handshake is measured.
        connector.set_verify(SslVerifyMode::NONE);
        connector.set_mode(SslMode::AUTO_RETRY);
        connector.set_read_ahead(true);
        Ok(Self::Tls(connector.build().connect("127.0.0.1", socket)?, Vec::new()))
    }

    pub fn write_all(&mut self, mut parts: &mut [IoSlice]) -> io::Result<()> {
        match self {
            Self::Plain(socket) => {
                while !parts.is_empty() {
                    let written = socket.write_vectored(parts)?;
                    IoSlice::advance_slices(&mut parts, written);
                }
                Ok(())
            }
            Self::Tls(socket, joined) => {
                joined.clear();
                parts.iter().for_each(|part| joined.extend_from_slice(part));
                socket.write_all(joined)
            }
        }
    }

    pub fn read_exact(&mut self, bytes: &mut [u8]) -> io::Result<()> {
        match self {
            Self::Plain(socket) => socket.read_exact(bytes),
            Self::Tls(socket, _) => socket.read_exact(bytes),
        }
    }
}
