//! A TCP socket that can be taken out of the runtime's sight, and then is read only when its user looks.
//!
//! Over TLS a broker writes a fetch's reply a partition at a time, and each piece would wake us. On live traffic those
//! wake-ups cost more than the copying.

use std::io::{self, IoSlice, Read, Write};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

/// More than this between two looks may be filling the kernel's buffer, and so holding the sender up.
const MOST_BYTES_PER_LOOK: usize = 64 << 10;

/// How a connection's user wants its socket read. A change takes effect when the connection next runs.
#[derive(Debug, Default)]
pub(super) struct Attention {
    is_unwatched: AtomicBool,
    is_looking: AtomicBool,
}

impl Attention {
    pub fn is_unwatched(&self) -> bool {
        self.is_unwatched.load(Ordering::Relaxed)
    }

    pub fn set_unwatched(&self, is_unwatched: bool) {
        self.is_unwatched.store(is_unwatched, Ordering::Relaxed);
    }

    pub fn look(&self) {
        self.is_looking.store(true, Ordering::Relaxed);
    }
}

pub(crate) struct Socket {
    state: State,
    attention: Arc<Attention>,
}

enum State {
    Watched(TcpStream),
    /// With the bytes that this look has found so far.
    Unwatched(std::net::TcpStream, usize),
    /// The runtime would not let go of it, or take it back.
    Lost,
}

impl Socket {
    pub(super) fn new(stream: TcpStream, attention: Arc<Attention>) -> Self {
        Self { state: State::Watched(stream), attention }
    }

    fn follow_attention(&mut self) -> io::Result<()> {
        if self.attention.is_unwatched() != matches!(self.state, State::Unwatched(..)) {
            self.state = match std::mem::replace(&mut self.state, State::Lost) {
                State::Watched(stream) => State::Unwatched(stream.into_std()?, 0),
                State::Unwatched(stream, _) => State::Watched(TcpStream::from_std(stream)?),
                State::Lost => State::Lost,
            };
        }
        Ok(())
    }

    /// A read that waits must be polled again, to be registered with the runtime.
    fn watch_again(&mut self, context: &Context<'_>) {
        self.attention.set_unwatched(false);
        context.waker().wake_by_ref();
    }

    fn write(&mut self, context: &mut Context<'_>, parts: &[IoSlice<'_>]) -> Poll<io::Result<usize>> {
        self.follow_attention()?;
        let stream = match (&mut self.state, parts) {
            (State::Watched(stream), [part]) => return Pin::new(stream).poll_write(context, part),
            (State::Watched(stream), _) => return Pin::new(stream).poll_write_vectored(context, parts),
            (State::Unwatched(stream, _), _) => stream,
            (State::Lost, _) => return Poll::Ready(Err(io::ErrorKind::NotConnected.into())),
        };
        match stream.write_vectored(parts) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                self.watch_again(context);
                Poll::Pending
            }
            written => Poll::Ready(written),
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, room: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        this.follow_attention()?;
        let (stream, found) = match &mut this.state {
            State::Watched(stream) => return Pin::new(stream).poll_read(context, room),
            State::Unwatched(..) if !this.attention.is_looking.swap(false, Ordering::Relaxed) => return Poll::Pending,
            State::Unwatched(stream, found) => (stream, found),
            State::Lost => return Poll::Ready(Err(io::ErrorKind::NotConnected.into())),
        };
        let wanted = room.remaining().min(MOST_BYTES_PER_LOOK);
        let (read, earlier) = match stream.read(room.initialize_unfilled_to(wanted)) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                *found = 0;
                return Poll::Pending;
            }
            read => (read?, std::mem::take(found)),
        };
        room.advance(read);
        // A short read has emptied the socket.
        if read == wanted {
            *found = earlier + read;
            this.attention.look();
        }
        if earlier + read >= MOST_BYTES_PER_LOOK {
            this.watch_again(context);
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.get_mut().write(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.get_mut().write(context, parts)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// Dropping it closes it.
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    async fn unwatched() -> (Socket, Arc<Attention>, std::net::TcpStream) {
        let (listener, attention) = (std::net::TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Attention>::default());
        let stream = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        attention.set_unwatched(true);
        (Socket::new(stream, Arc::clone(&attention)), attention, listener.accept().unwrap().0)
    }

    #[tokio::test]
    async fn it_is_read_at_a_look_and_at_any_time_once_it_is_watched_again() {
        let (mut socket, attention, mut peer) = unwatched().await;
        peer.write_all(b"a").unwrap();
        assert!(socket.read_u8().now_or_never().is_none());
        let mut look = || {
            attention.look();
            socket.read_u8().now_or_never()
        };
        assert_eq!(std::iter::repeat_with(&mut look).flatten().next().unwrap().unwrap(), b'a');
        peer.write_all(b"b").unwrap();
        attention.set_unwatched(false);
        assert_eq!(socket.read_u8().await.unwrap(), b'b');
    }

    #[tokio::test]
    async fn a_write_that_has_to_wait_has_it_watched() {
        let (mut socket, attention, mut peer) = unwatched().await;
        let bytes = vec![7; 32 << 20];
        let mut writing = Box::pin(socket.write_all(&bytes));
        assert!((&mut writing).now_or_never().is_none() && !attention.is_unwatched());
        let reading = std::thread::spawn(move || io::copy(&mut peer, &mut io::sink()));
        writing.await.unwrap();
        drop(socket);
        assert_eq!(reading.join().unwrap().unwrap(), 32 << 20);
    }
}
