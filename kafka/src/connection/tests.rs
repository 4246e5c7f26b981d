//! A connection against a peer that misbehaves on cue.

use tokio::io::AsyncReadExt;

use super::*;
use crate::scripted::{Script, listen, settings};

const PATIENT: Option<Duration> = Some(Duration::from_secs(60));

async fn connect() -> (Connection, Script) {
    connect_with(&[]).await
}

async fn connect_with(more: &[(&str, &str)]) -> (Connection, Script) {
    let (listener, address) = listen().await;
    let dialer = Dialer::new("test", settings(&address, more));
    let (connection, script) = tokio::join!(Connection::open(dialer.into(), &address, None), Script::accept(&listener));
    (connection.unwrap(), script.unwrap())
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
    let seen = [
        script.read().await.unwrap(),
        script.read().await.unwrap(),
        script.read().await.unwrap(),
        script.read().await.unwrap(),
    ];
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
    let (id, _) = script.read().await.unwrap();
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

#[tokio::test]
async fn a_connection_that_awaits_a_reply_is_not_idle() {
    let (connection, mut script) = connect_with(&[("connections.max.idle.ms", "1000")]).await;
    let call = produce(&connection, "slow", PATIENT);
    let (id, _) = script.read().await.unwrap();
    assert!(tokio::time::timeout(Duration::from_millis(1200), connection.ending()).await.is_err());
    script.reply(id, b"late").await;
    assert_eq!(call.await.unwrap(), "late");
    assert!(connection.ending().await.to_string().ends_with("it was idle for 1s"));
}

#[tokio::test]
async fn a_name_whose_first_address_is_silent_is_reached_at_the_next() {
    let ((_never_accepts, silent), (listener, address)) = (listen().await, listen().await);
    let dialer = Arc::new(Dialer::new("test", settings("name:1", &[("request.timeout.ms", "3600000")])));
    let ips = [silent, address].map(|address| address.parse().unwrap()).into();
    let (connection, script) =
        tokio::join!(Connection::open_any(&dialer, "test", "name:1", ips, None), Script::accept(&listener));
    let (call, mut script) = (produce(&connection.unwrap(), "second", PATIENT), script.unwrap());
    let (id, body) = script.read().await.unwrap();
    script.reply(id, &body).await;
    assert_eq!(call.await.unwrap(), "second!");
}
