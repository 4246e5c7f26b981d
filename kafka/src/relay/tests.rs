//! Who may use a door, and where the doors lead. The tests in `tests/e2e/security` all go through them.

use bytes::Bytes;
use kafka_protocol::messages::{ApiKey, FindCoordinatorResponse};
use kafka_protocol::protocol::Decodable;
use proptest::prelude::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::*;
use crate::scripted::{Script, listen, settings};

/// Metadata v9 with broker 7 at `kafka:9093` in rack `r`, broker 8 at `[::1]:1` with a tagged field, and a tail.
const METADATA: &[u8] =
    b"\0\0\0\0\x03\0\0\0\x07\x06kafka\0\0\x23\x85\x02r\0\0\0\0\x08\x04::1\0\0\0\x01\0\x01\x05\x01xtail";
/// FindCoordinator v2, which names broker 7.
const COORDINATOR: &[u8] = b"\0\0\0\0\0\0\xff\xff\0\0\0\x07\0\x05kafka\0\0\x23\x85";

fn relay(address: &str) -> Arc<Relay> {
    Arc::new(Relay::new(Arc::new(Dialer::new("test", settings(address, &[]))), Arc::new(Trouble::new("test"))))
}

/// The reply's frame, or `None` if the relay hangs up.
async fn ask(caller: &mut TcpStream, key: ApiKey, version: u8, body: &[u8]) -> Option<Vec<u8>> {
    let frame = [&[0, key as u8, 0, version, 0, 0, 0, 9, 0, 0][..], body].concat();
    caller.write_all(&[&(frame.len() as u32).to_be_bytes()[..], &frame].concat()).await.ok()?;
    let mut reply = vec![0; caller.read_u32().await.ok()? as usize];
    caller.read_exact(&mut reply).await.ok().map(|_| reply)
}

#[tokio::test]
async fn only_a_caller_that_knows_the_password_reaches_the_broker() {
    let (listener, address) = listen().await;
    let relay = relay(&address);
    let right = relay.password.reveal();
    for password in [None, Some(""), Some(&*"0".repeat(right.len())), Some(right)] {
        let mut caller = TcpStream::connect(&relay.bootstrap_servers().unwrap()[0]).await.unwrap();
        let (versions, broker) =
            tokio::join!(ask(&mut caller, ApiKey::ApiVersions, 3, &[0]), Script::accept(&listener));
        let mut broker = versions.and(broker).unwrap();
        if let Some(password) = password {
            ask(&mut caller, ApiKey::SaslHandshake, 1, b"\0\x05PLAIN").await.unwrap();
            ask(&mut caller, ApiKey::SaslAuthenticate, 1, &wire::plain_login(USER, password)).await;
        }
        let serving = async {
            let (correlation_id, body) = broker.read().await?;
            broker.reply(correlation_id, b"stored").await;
            Some(body)
        };
        let outcome = tokio::join!(ask(&mut caller, ApiKey::Produce, 8, b"records"), serving);
        let admitted = (Some(b"\0\0\0\x09stored".to_vec()), Some(b"records".to_vec()));
        assert_eq!(outcome, if password == Some(right) { admitted } else { (None, None) });
    }
}

#[tokio::test]
async fn a_broker_keeps_its_port_until_it_moves() {
    let relay = relay("kafka:1");
    let ports = [(7, "a:1"), (8, "b:1"), (7, "a:1"), (7, "b:1")].map(|(id, at)| relay.port_for(Server::Broker(id), at));
    let [first, other, again, moved] = ports.map(Result::unwrap);
    assert!(first == again && first != other && ![first, other].contains(&moved));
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
            let at_our_door: Vec<_> = named.into_iter().map(|(id, _)| (id, format!("{HOST}:1"))).collect();
            assert_eq!(readdressed(key, changed.clone()), Some((changed, at_our_door)));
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
