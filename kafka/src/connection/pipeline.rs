//! The two halves of a connection. One writes requests as they come; the other reads the replies,
//! which a broker sends in the same order.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::ApiKey;
use tokio::io::{AsyncBufReadExt, BufReader, ReadHalf, WriteHalf};
use tokio::sync::{mpsc, oneshot};

use super::frame::{self, Header};
use super::overdue::{Departure, unless_departed};
use super::transport::{Dialer, Stream};
use crate::{ClientSettings, Reservation};

/// Takes a small reply in one system call. A large one bypasses it.
const READ_AHEAD: usize = 4096;

pub(super) struct Outgoing {
    pub key: ApiKey,
    pub version: i16,
    pub body: Vec<Bytes>,
    /// `None` for a request that gets no reply.
    pub reply_within: Option<Duration>,
    /// How long the broker is asked to hold the reply, on top of that.
    pub max_wait: Duration,
    /// What the reply is counted against.
    pub room: Option<Reservation>,
    pub reply: oneshot::Sender<Bytes>,
}

struct Awaited {
    header: Header,
    patience: Duration,
    max_wait: Duration,
    room: Option<Reservation>,
    reply: oneshot::Sender<Bytes>,
    _unanswered: Arc<()>,
}

pub(super) struct Sender {
    stream: WriteHalf<Box<dyn Stream>>,
    awaited: mpsc::UnboundedSender<Awaited>,
    dialer: Arc<Dialer>,
    correlation_id: i32,
    /// Each awaited reply holds a clone.
    unanswered: Arc<()>,
}

pub(super) struct Receiver {
    stream: BufReader<ReadHalf<Box<dyn Stream>>>,
    awaited: mpsc::UnboundedReceiver<Awaited>,
    /// The request whose reply is being read, counting from 1.
    pub reading: Option<i32>,
}

pub(super) fn split(stream: Box<dyn Stream>, dialer: Arc<Dialer>) -> (Sender, Receiver) {
    let (read_half, write_half) = tokio::io::split(stream);
    let (announce, awaited) = mpsc::unbounded_channel();
    (
        Sender { stream: write_half, awaited: announce, dialer, correlation_id: 0, unanswered: Arc::default() },
        Receiver { stream: BufReader::with_capacity(READ_AHEAD, read_half), awaited, reading: None },
    )
}

impl Sender {
    pub fn awaits_replies(&self) -> bool {
        Arc::strong_count(&self.unanswered) > 1
    }

    pub async fn send(&mut self, request: Outgoing) -> io::Result<()> {
        let Outgoing { key, version, body, reply_within, max_wait, room, reply } = request;
        self.correlation_id = self.correlation_id.checked_add(1).unwrap_or(0);
        let header = Header { key, version, correlation_id: self.correlation_id };
        let ClientSettings { client_id, request_timeout, .. } = &self.dialer.settings;
        // A broker reads nothing while it works on an earlier request, so allow as long as for a reply.
        let patience = reply_within.unwrap_or(*request_timeout) + max_wait;
        let written = frame::write_request(&mut self.stream, header, client_id, &body, patience);
        if reply_within.is_some() {
            let awaited = Awaited { header, patience, max_wait, room, reply, _unanswered: self.unanswered.clone() };
            self.awaited.send(awaited).map_err(|_| io::ErrorKind::BrokenPipe)?;
            written.await
        } else {
            written.await?;
            reply.send(Bytes::new()).ok();
            Ok(())
        }
    }
}

impl Receiver {
    pub async fn run(&mut self, departure: Option<&Departure>) -> io::Result<Infallible> {
        loop {
            let Awaited { header, patience, max_wait, room, reply, _unanswered } = self.next_awaited().await?;
            self.reading = Some(header.correlation_id);
            let read = frame::read_reply(&mut self.stream, header, patience, room);
            let body = unless_departed(departure, max_wait, read).await??;
            self.reading = None;
            // The caller may have stopped waiting.
            reply.send(body).ok();
        }
    }

    /// Watches the socket meanwhile, so that a connection which the broker closed is not reused.
    async fn next_awaited(&mut self) -> io::Result<Awaited> {
        let ended = tokio::select! {
            biased;
            Some(awaited) = self.awaited.recv() => return Ok(awaited),
            arrived = self.stream.fill_buf() => arrived?.is_empty(),
        };
        match self.awaited.try_recv() {
            Ok(awaited) => Ok(awaited),
            Err(_) if ended => Err(io::ErrorKind::UnexpectedEof.into()),
            Err(_) => Err(io::Error::other("the broker sent bytes that no request asked for")),
        }
    }
}
