//! A connection against a peer that misbehaves on cue.

use std::collections::BTreeMap;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::*;
use crate::ClientSettings;

const PATIENT: Option<Duration> = Some(Duration::from_secs(60));

/// The broker's end of a connection.
struct Script(TcpStream);

impl Script {
    /// A request's correlation id and what follows the client id.
    async fn read(&mut self) -> (i32, Vec<u8>) {
        let mut frame = vec![0; self.0.read_u32().await.unwrap() as usize];
        self.0.read_exact(&mut frame).await.unwrap();
        (i32::from_be_bytes(frame[4..8].try_into().unwrap()), frame.split_off(10 + usize::from(frame[9])))
    }

    async fn reply(&mut self, correlation_id: i32, body: &[u8]) {
        let frame = [&(body.len() as u32 + 4).to_be_bytes()[..], &correlation_id.to_be_bytes(), body].concat();
        self.0.write_all(&frame).await.unwrap();
    }
}

/// The peer offers Produce v3 to v8 and nothing else.
async fn connect() -> (Connection, Script) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let settings = ClientSettings::parse(&BTreeMap::from([("bootstrap.servers".into(), address.clone())])).unwrap();
    let greet = async {
        let mut script = Script(listener.accept().await.unwrap().0);
        let (id, _) = script.read().await;
        script.reply(id, b"\0\0\x02\0\0\0\x03\0\x08\0\0\0\0\0\0").await;
        script
    };
    let (connection, script) = tokio::join!(Connection::open(Dialer::new("test", settings).into(), &address), greet);
    (connection.unwrap(), script)
}

fn produce(
    connection: &Connection,
    text: &'static str,
    within: Option<Duration>,
) -> impl Future<Output = Result<Bytes>> + use<> {
    connection.send_raw(ApiKey::Produce, 8, vec![Bytes::new(), text.into(), "!".into()], within)
}

#[tokio::test]
async fn the_newest_shared_version_is_chosen() {
    let (connection, _script) = connect().await;
    assert_eq!(connection.version(ApiKey::Produce, 7..=13), Ok(8));
    assert_eq!(connection.version(ApiKey::Produce, 0..=5), Ok(5));
    for (key, ours) in [(ApiKey::Produce, 9..=13), (ApiKey::Produce, 0..=2), (ApiKey::Fetch, 4..=12)] {
        assert!(matches!(connection.version(key, ours), Err(Error::Unsupported { .. })));
    }
}

#[tokio::test]
async fn requests_go_out_in_call_order_before_any_is_awaited() {
    let (connection, mut script) = connect().await;
    let first = produce(&connection, "first", PATIENT);
    let unanswered = produce(&connection, "unanswered", None);
    drop(produce(&connection, "abandoned", PATIENT));
    let last = produce(&connection, "last", PATIENT);
    drop(connection);
    let seen = [script.read().await, script.read().await, script.read().await, script.read().await];
    assert_eq!(seen[1].1, b"unanswered!");
    for index in [0, 2, 3] {
        script.reply(seen[index].0, &seen[index].1).await;
    }
    assert_eq!(last.await.unwrap(), "last!");
    assert_eq!(first.await.unwrap(), "first!");
    assert_eq!(unanswered.await.unwrap(), "");
    assert_eq!(script.0.read(&mut [0]).await.unwrap(), 0, "the last call was keeping it open");
}

#[tokio::test]
async fn a_timeout_fails_everything_pending_and_later() {
    let (connection, _script) = connect().await;
    let hasty = produce(&connection, "hasty", Some(Duration::from_millis(20)));
    let behind = produce(&connection, "behind", PATIENT);
    for outcome in [hasty.await, behind.await, produce(&connection, "later", PATIENT).await] {
        assert!(matches!(outcome, Err(Error::Disconnected { cause, .. }) if cause == "no reply within 20ms"));
    }
    assert!(connection.is_closed());
}

#[tokio::test]
async fn a_reply_to_another_request_is_never_delivered() {
    let (connection, mut script) = connect().await;
    let call = produce(&connection, "mine", PATIENT);
    let (id, _) = script.read().await;
    script.reply(id + 1, b"not mine").await;
    assert!(matches!(call.await, Err(Error::Disconnected { .. })));
}

#[tokio::test]
async fn an_idle_connection_notices_that_the_broker_left() {
    let (connection, script) = connect().await;
    drop(script);
    assert!(connection.ending().await.to_string().contains("the broker closed the connection"));
    assert!(connection.is_closed());
}
