//! Bad peer calls, addresses, data directories and members topics.

use std::fs;
use std::process::Command;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::sign::Signer;
use openssl::symm::{Cipher, decrypt_aead, encrypt_aead};
use serde_json::{Value, json};

use super::*;

/// A heartbeat that asks the leader to take in a worker, sealed as `docs/internals/cluster.md` describes.
#[derive(Clone)]
struct Call {
    headers: BTreeMap<&'static str, String>,
    key: Vec<u8>,
    body: Vec<u8>,
}

impl Call {
    fn to(leader: &Worker, settings: &Properties, session: &str) -> Self {
        let group_id = settings.get("group.id").unwrap();
        let topic = format!("mm2-members.{group_id}.internal");
        let renewal =
            members_records(shared::b(), group_id).into_iter().rfind(|record| record["type"] == "renew").unwrap();
        let from = json!({ "node": 1, "worker_id": "127.0.0.1:1", "url": format!("http://127.0.0.1:{}", free_port()) });
        let report = json!({ "epoch": 0, "draining": [], "leaving": true, "ready": false, "deaf": false });
        let body = json!({ "from": from, "run": 1, "serial": 1, "report": report }).to_string();

        let kafka_cluster = leader.http().get("/").expect(200)["kafka_cluster_id"].as_str().unwrap().to_owned();
        let group = format!("{kafka_cluster}/{topic}");
        let key = STANDARD.decode(renewal["key"].as_str().unwrap()).unwrap();
        let number = renewal["generation"].as_u64().unwrap();
        let digest = openssl::sha::sha256(&[&key[..], &number.to_be_bytes()].concat());
        let generation = format!("{}/{number}", uuid::Uuid::from_slice(&digest[..16]).unwrap());
        let recipient = renewal["node"].to_string();
        let context = format!("2\n{group}\n{generation}\n127.0.0.1:1\n{recipient}\n{session}\nheartbeat\n");
        let (salt, mut tag) = (uuid::Uuid::new_v4().into_bytes(), [0; 16]);
        let (cipher, own_key) = (Cipher::aes_256_gcm(), message_key(&key, &salt));
        let text = encrypt_aead(cipher, &own_key, Some(&[0; 12]), context.as_bytes(), body.as_bytes(), &mut tag);
        let headers = BTreeMap::from([
            ("tain-peer-version", "2".to_owned()),
            ("tain-group", group),
            ("tain-generation", generation),
            ("tain-sender", "127.0.0.1:1".to_owned()),
            ("tain-recipient", recipient),
            ("tain-session", session.to_owned()),
        ]);
        Self { headers, key, body: [&salt[..], &text.unwrap(), &tag].concat() }
    }

    fn with(&self, header: &'static str, value: &str) -> Self {
        let mut call = self.clone();
        call.headers.insert(header, value.to_owned());
        call
    }

    fn send(&self, worker: &Worker, route: &str) -> Reply {
        let headers = Vec::from_iter(self.headers.iter().map(|(name, value)| (*name, value.as_str())));
        worker.http().try_send("POST", &format!("/tain/v1/peer/{route}"), &headers, self.body.clone()).unwrap()
    }

    /// Sends the call, and opens a sealed reply.
    #[track_caller]
    fn expect(&self, worker: &Worker, route: &str, status: u16) -> Value {
        let reply = self.send(worker, route);
        let Some(session) = reply.header("tain-session") else { return reply.expect(status) };
        assert_eq!(reply.status, status);
        let context = [format!("reply\n{status}\n{session}\n").as_bytes(), &self.body[..16]].concat();
        let (salt, rest) = reply.bytes.split_at(16);
        let (text, tag) = rest.split_at(rest.len() - 16);
        let key = message_key(&self.key, salt);
        let text = decrypt_aead(Cipher::aes_256_gcm(), &key, Some(&[0; 12]), &context, text, tag).unwrap();
        serde_json::from_slice(&text).unwrap()
    }

    #[track_caller]
    fn assert_refused(&self, worker: &Worker, route: &str, status: u16, reason: &str) {
        let message = self.expect(worker, route, status)["message"].take();
        assert!(message.as_str().is_some_and(|text| text.contains(reason)), "{message}");
    }
}

fn message_key(key: &[u8], salt: &[u8]) -> Vec<u8> {
    let key = PKey::hmac(key).unwrap();
    Signer::new(MessageDigest::sha256(), &key).unwrap().sign_oneshot_to_vec(salt).unwrap()
}

#[test]
fn a_peer_call_that_is_unsealed_replayed_or_of_another_version_is_refused() {
    let settings = worker_settings(shared::b()).with("session.timeout.ms", 60_000);
    let worker = Tain.worker(&settings);
    let before = agree([&worker], |_| true);
    let first = Call::to(&worker, &settings, &uuid::Uuid::nil().to_string());
    first.assert_refused(&worker, "heartbeat", 428, "current session");
    let session = first.send(&worker, "heartbeat").header("tain-session").unwrap().to_owned();
    let good = wait_for("a good call to get a grant", || {
        Some(Call::to(&worker, &settings, &session))
            .filter(|call| call.expect(&worker, "heartbeat", 200) != Value::Null)
    });

    good.assert_refused(&worker, "heartbeat", 403, "received before");
    first.with("tain-session", &session).assert_refused(&worker, "heartbeat", 403, "seal is wrong");
    let mut altered = Call::to(&worker, &settings, &session);
    altered.body[20] ^= 1;
    altered.assert_refused(&worker, "heartbeat", 403, "seal is wrong");
    Call { headers: BTreeMap::new(), ..altered }.assert_refused(&worker, "heartbeat", 403, "not sealed");
    good.with("tain-peer-version", "1").assert_refused(&worker, "heartbeat", 400, "version");
    good.with("tain-recipient", "1").assert_refused(&worker, "heartbeat", 409, "another worker");
    good.with("tain-group", "other/topic").assert_refused(&worker, "heartbeat", 409, "not in that cluster");
    good.assert_refused(&worker, "vote", 403, "seal is wrong");
    worker.wait_for_log(&["WARN", "refused a peer call"]);
    assert_eq!(agree([&worker], |_| true), before);

    assert_eq!(worker.terminate(), 0);
    worker.start_again();
    agree([&worker], |view| view.generation > before.generation);
    good.assert_refused(&worker, "heartbeat", 409, "another generation");
    let relabelled = good.with("tain-generation", &Call::to(&worker, &settings, &session).headers["tain-generation"]);
    relabelled.assert_refused(&worker, "heartbeat", 403, "seal is wrong");
}

#[test]
fn an_advertised_address_that_peers_cannot_reach_is_named_with_its_remedy() {
    // If the first worker were taken for dead, the two would change parts.
    let settings = worker_settings(shared::b()).with("session.timeout.ms", 20_000);
    let good = Tain.worker(&settings);
    agree([&good], |_| true);
    let closed = free_port().to_string();
    let astray = Tain.worker(&settings.clone().with("rest.advertised.port", &closed));
    wait_for_standby(&astray, "the leader cannot reach this worker");
    astray.wait_for_log(&["WARN", &closed, "rest.advertised.host.name"]);
    agree([&good], |_| true);

    // Once it leads, it is the others that must complain.
    assert_eq!(good.terminate(), 0);
    agree([&astray], |_| true);
    good.start_again();
    good.wait_for_log(&["WARN", "cannot reach the leader", &closed, "rest.advertised.host.name"]);
}

#[test]
fn a_shared_corrupt_or_full_data_directory_is_named_with_its_remedy_and_stops_nobody() {
    let settings = worker_settings(shared::b());
    let first = Tain.worker(&settings);
    let directory = first.data_dir().display().to_string();
    let second = Tain.worker(&settings.clone().with("tain.data.dir", &directory));
    second.wait_for_log(&[&directory, "another worker is using it", "tain.data.dir of its own"]);
    agree([&first, &second], |_| true);

    assert_eq!(first.terminate(), 0);
    fs::write(first.data_dir().join("raft/db"), [0x5a; 8192]).unwrap();
    first.start_again();
    first.wait_for_log(&[&directory, "corrupt", "joins as a new node"]);
    agree([&first, &second], |_| true);

    // A limit on file size makes writes fail as a full disk does. `cat` keeps the log out of its reach.
    let (port, small) = (free_port(), scratch_dir("small").display().to_string());
    let settings = settings.with("listeners", format!("http://127.0.0.1:{port}")).with("tain.data.dir", &small);
    let mut command = Command::new("bash");
    command.args(["-c", r#"exec > >(cat) 2>&1; trap "" XFSZ; ulimit -f 2; exec "$0" worker "$1""#]);
    command.arg(tain_binary()).arg(scratch_file("worker.properties", settings.to_string()));
    let third = Process::start("Tain on a full disk", command);
    third.wait_for_log(&[&small, "Free some space"]);
    wait_until("all three to vote", || {
        View::of(&first).is_ok_and(|view| view.members.iter().filter(|member| member.role != "learner").count() == 3)
    });
}

#[test]
fn foreign_records_in_the_members_topic_or_its_deletion_do_not_break_the_cluster() {
    let settings = worker_settings(shared::b()).with("tain.members.grace.ms", 0);
    let group = settings.get("group.id").unwrap();
    let topic = format!("mm2-members.{group}.internal");
    let workers = [Tain.worker(&settings), Tain.worker(&settings)];
    agree(&workers, |_| true);
    assert_eq!(shared::b().topic_configs(&topic)["cleanup.policy"], "delete");

    shared::b().produce(&topic, [Record::new("not JSON"), Record::new(r#"{"version":1,"type":"claim"}"#)]);
    workers[0].wait_for_log(&["WARN", &topic, "not Tain's"]);
    agree(&workers, |_| true);

    let old_key = members_records(shared::b(), group)[0]["key"].clone();
    let generations = || workers[0].log_lines(&["entering generation"]).len();
    let before = generations();
    shared::b().delete_topic(&topic);
    wait_until("a new generation", || generations() > before);
    agree(&workers, |_| true);
    assert!(members_records(shared::b(), group).iter().any(|record| record["type"] == "renew"));
    assert!(workers.iter().all(|worker| !worker.log().contains(old_key.as_str().unwrap())));
}

#[test]
fn two_flows_with_one_group_id_are_told_to_part() {
    let flow = Flow::shared();
    let other = unique("other");
    let settings = (flow.settings())
        .with("clusters", format!("{},{},{other}", flow.source_alias, flow.target_alias))
        .with(format!("{other}.bootstrap.servers"), flow.source.bootstrap())
        .with(format!("{other}->{}.enabled", flow.target_alias), true)
        .with(flow.target_key("group.id"), flow.name("group"));
    let tain = Tain.mirror(&settings);
    tain.wait_for_log(&["standing by", "another flow of this process", "group.id of its own"]);
    tain.wait_for_log(&["ready for work"]);
}
