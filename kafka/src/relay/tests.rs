//! Who may use a port, and where the ports lead. Every end-to-end test goes through them.

use bytes::Bytes;
use futures::FutureExt;
use kafka_protocol::messages::{ApiKey, FindCoordinatorResponse};
use kafka_protocol::protocol::Decodable;
use proptest::prelude::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::*;
use crate::connection::Dialer;
use crate::scripted::{Script, listen, settings};

/// Metadata v9 with broker 7 at `kafka:9093` in rack `r`, broker 8 at `[::1]:1` with a tagged field, and a tail.
const METADATA: &[u8] =
    b"\0\0\0\0\x03\0\0\0\x07\x06kafka\0\0\x23\x85\x02r\0\0\0\0\x08\x04::1\0\0\0\x01\0\x01\x05\x01xtail";
/// FindCoordinator v2, which names broker 7.
const COORDINATOR: &[u8] = b"\0\0\0\0\0\0\xff\xff\0\0\0\x07\0\x05kafka\0\0\x23\x85";

fn relay(address: &str) -> Arc<Relay> {
    let liveness = Liveness::new(Dialer::new("test", settings(address, &[])));
    Arc::new(Relay::new(Arc::new(liveness), Arc::new(Trouble::new("test"))))
}

/// The reply's frame, or `None` if the relay hangs up.
async fn ask(caller: &mut TcpStream, key: ApiKey, version: u8, body: &[u8]) -> Option<Vec<u8>> {
    let frame = [&[0, key as u8, 0, version, 0, 0, 0, 9, 0, 0][..], body].concat();
    caller.write_all(&[&(frame.len() as u32).to_be_bytes()[..], &frame].concat()).await.ok()?;
    let mut reply = vec![0; caller.read_u32().await.ok()? as usize];
    caller.read_exact(&mut reply).await.ok().map(|_| reply)
}

/// Calls `port` as librdkafka does. `None` if the relay hangs up.
async fn greet(port: u16, software_name: &str) -> Option<TcpStream> {
    let mut caller = TcpStream::connect((HOST, port)).await.unwrap();
    let body = [&[0, software_name.len() as u8 + 1], software_name.as_bytes(), b"\x021\0"].concat();
    ask(&mut caller, ApiKey::ApiVersions, 3, &body).await.map(|_| caller)
}

#[tokio::test]
async fn the_broker_is_dialled_only_for_a_caller_that_knows_the_password() {
    let (listener, address) = listen().await;
    let relay = relay(&address);
    let (port, right) = (relay.port_for(Server::Bootstrap(0), &address).unwrap(), relay.password.reveal());
    for wrong in ["", "librdkafka", &"0".repeat(right.len()), &format!("{right}0")] {
        assert!(greet(port, wrong).await.is_none());
    }
    let mut hasty = TcpStream::connect((HOST, port)).await.unwrap();
    assert_eq!(ask(&mut hasty, ApiKey::Produce, 8, b"records").await, None);
    assert!(listener.accept().now_or_never().is_none(), "the broker was dialled");

    let (caller, broker) = tokio::join!(greet(port, right), Script::accept(&listener));
    let (mut caller, mut broker) = (caller.unwrap(), broker.unwrap());
    let serving = async {
        let (correlation_id, body) = broker.read().await.unwrap();
        broker.reply(correlation_id, b"stored").await;
        body
    };
    let (reply, request) = tokio::join!(ask(&mut caller, ApiKey::Produce, 8, b"records"), serving);
    assert_eq!((&reply.unwrap()[4..], &request[..]), (&b"stored"[..], &b"records"[..]));
}

#[tokio::test]
async fn a_broker_that_moves_keeps_its_port_and_its_callers_follow_it() {
    let ((old, old_address), (new, new_address)) = (listen().await, listen().await);
    let relay = relay("kafka:1");
    let (port, password) = (relay.port_for(Server::Broker(7), &old_address).unwrap(), relay.password.reveal());
    assert_ne!(relay.port_for(Server::Broker(8), &old_address).unwrap(), port);
    let (caller, _broker) = tokio::join!(greet(port, password), Script::accept(&old));

    assert_eq!(relay.port_for(Server::Broker(7), &new_address).unwrap(), port);

    assert_eq!(caller.unwrap().read(&mut [0]).await.unwrap(), 0);
    let (caller, broker) = tokio::join!(greet(port, password), Script::accept(&new));
    assert!(caller.is_some() && broker.is_some());
}

#[test]
fn a_port_stays_taken_after_the_runtime_has_ended() {
    let (runtime, relay) = (tokio::runtime::Runtime::new().unwrap(), relay("kafka:1"));
    let port = runtime.block_on(async { relay.port_for(Server::Broker(7), "kafka:1") }).unwrap();
    drop(runtime);
    assert_eq!(std::net::TcpListener::bind((HOST, port)).unwrap_err().kind(), io::ErrorKind::AddrInUse);
}

#[test]
fn every_address_in_a_reply_becomes_a_loopback_port() {
    let mut asked = Vec::new();
    let mut readdress = |key, reply| {
        let port_for = |id, address: &str| {
            asked.push(format!("{id}={address}"));
            Ok(id as u16)
        };
        wire::readdress(key, Bytes::from_static(reply), port_for).unwrap()
    };
    let expected =
        b"\0\0\0\0\x03\0\0\0\x07\x0a127.0.0.1\0\0\0\x07\x02r\0\0\0\0\x08\x0a127.0.0.1\0\0\0\x08\0\x01\x05\x01xtail";
    assert_eq!(readdress(ApiKey::Metadata, METADATA), expected[..]);
    let found = FindCoordinatorResponse::decode(&mut readdress(ApiKey::FindCoordinator, COORDINATOR), 2).unwrap();
    assert_eq!((found.host.as_str(), found.port), ("127.0.0.1", 7));
    assert_eq!(asked, ["7=kafka:9093", "8=[::1]:1", "7=kafka:9093"]);
}

/// Any bytes, as librdkafka's request and as a broker's reply.
#[test]
fn fuzz_relayed_frames() {
    // Produce v8 and Metadata v12, whose header ends in a count of tagged fields.
    let requests: [&[u8]; 2] = [b"\0\0\0\x08\0\0\0\x09\0\x02merecords", b"\0\x03\0\x0c\0\0\0\x09\xff\xff\0topics"];
    tain_fuzz::bytes(requests.into_iter().chain([METADATA, COORDINATOR]), |input| {
        let bytes = Bytes::copy_from_slice(input);
        if let Some(request) = wire::Request::decode(bytes.clone()) {
            assert!(input.ends_with(&request.body));
            let reply = request.reply(b"body");
            assert_eq!(reply[..4], (reply.len() as u32 - 4).to_be_bytes());
            assert_eq!(reply[4..8], input[4..8], "the correlation id");
        }
        for key in [ApiKey::Metadata, ApiKey::FindCoordinator] {
            let Some((changed, named)) = readdressed(key, bytes.clone()) else { continue };
            let at_our_port: Vec<_> = named.into_iter().map(|(id, _)| (id, format!("{HOST}:1"))).collect();
            assert_eq!(readdressed(key, changed.clone()), Some((changed, at_our_port)));
        }
    });
}

/// The reply with every broker at port 1, and the brokers that it named.
fn readdressed(key: ApiKey, reply: Bytes) -> Option<(Bytes, Vec<(BrokerId, String)>)> {
    let mut named = Vec::new();
    let changed = wire::readdress(key, reply, |id, address| {
        named.push((id, address.to_owned()));
        Ok(1)
    });
    Some((changed.ok()?, named))
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn damaged_bytes_are_refused_or_passed_on_within_their_size(
        (key, sound) in prop::sample::select(vec![(ApiKey::Metadata, METADATA), (ApiKey::FindCoordinator, COORDINATOR)]),
        edits in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..5),
    ) {
        let mut bytes = sound.to_vec();
        for (at, byte) in edits {
            *at.get_mut(&mut bytes) = byte;
        }
        let request = wire::Request::decode(bytes.clone().into());
        prop_assert!(request.is_none_or(|request| bytes.ends_with(&request.body)));
        let reply = wire::readdress(key, bytes.into(), |_, _| Ok(1));
        prop_assert!(reply.map_or(0, |reply| reply.len()) < 3 * sound.len());
    }
}
