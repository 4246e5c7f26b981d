//! Members of the kinds of group that librdkafka cannot join. They speak the heartbeat requests of Kafka 4.3.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::support::*;

const JOIN: i32 = 0;
const LEAVE: i32 = -1;
/// The answer to a member that leaves after its session has ended.
const UNKNOWN_MEMBER_ID: u8 = 25;

/// A request's key, version and body, from its group, its topic and the member's epoch.
type Heartbeat = fn(&str, &str, i32) -> (u8, u8, Vec<u8>);

fn text(text: &str) -> Vec<u8> {
    [&[text.len() as u8 + 1], text.as_bytes()].concat()
}

/// StreamsGroupHeartbeat v0, for a topology that only reads `topic`.
fn streams(group: &str, topic: &str, epoch: i32) -> (u8, u8, Vec<u8>) {
    let member = [text(group), text("member"), epoch.to_be_bytes().into(), vec![0; 6]].concat();
    let subtopology = [text("0"), vec![2], text(topic), vec![1, 1, 1, 1, 1, 0]].concat();
    let state = match epoch {
        JOIN => [&[1, 0, 0, 0, 0, 2][..], &subtopology, &[0, 1, 1, 1], &text("process"), &[0xff, 1]].concat(),
        _ => vec![0xff, 0, 0, 0, 0, 0xff, 0],
    };
    (88, 0, [member, 60_000i32.to_be_bytes().into(), state, vec![0; 4]].concat())
}

/// ShareGroupHeartbeat v1.
pub fn share(group: &str, topic: &str, epoch: i32) -> (u8, u8, Vec<u8>) {
    (76, 1, [text(group), text("member"), epoch.to_be_bytes().into(), vec![0, 2], text(topic), vec![0]].concat())
}

fn send(port: u16, (key, version, body): (u8, u8, Vec<u8>)) {
    let frame = [&[0, key, 0, version, 0, 0, 0, 1, 0, 0, 0], &body[..]].concat();
    eventually("a heartbeat to be taken", || {
        let mut socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
        socket.set_read_timeout(Some(DEADLINE)).unwrap();
        socket.write_all(&[&(frame.len() as u32).to_be_bytes(), &frame[..]].concat()).unwrap();
        let mut reply = [0; 15];
        socket.read_exact(&mut reply).unwrap();
        if matches!(reply[13..], [0, 0 | UNKNOWN_MEMBER_ID]) {
            Ok(())
        } else {
            Err(format!("error code {}", reply[14]))
        }
    });
}

/// Stays in its group until it leaves.
pub struct Member(mpsc::Sender<()>, JoinHandle<()>);

impl Member {
    pub fn join(cluster: &Cluster, heartbeat: Heartbeat, group: &str, topic: &str) -> Self {
        let (port, group, topic) = (cluster.ports()[0], group.to_owned(), topic.to_owned());
        send(port, heartbeat(&group, &topic, JOIN));
        let (stay, stays) = mpsc::channel();
        let heartbeats = thread::spawn(move || {
            // The rig's brokers end a Streams session after six seconds.
            while stays.recv_timeout(Duration::from_secs(1)) == Err(RecvTimeoutError::Timeout) {
                send(port, heartbeat(&group, &topic, JOIN));
            }
            send(port, heartbeat(&group, &topic, LEAVE));
        });
        Self(stay, heartbeats)
    }

    pub fn leave(self) {
        drop(self.0);
        self.1.join().unwrap();
    }
}

#[test]
fn members_of_streams_and_share_groups_count() {
    let flow = Flow::shared();
    let (topic, application, queue) = (flow.topic("orders", 1, &[]), flow.name("application"), flow.name("queue"));
    flow.source.produce(&topic, numbered(0..10, 1));
    [&application, &queue].into_iter().for_each(|group| flow.source.commit(group, &topic, &[(0, 4)]));
    let tain = Tain.mirror(&flow.settings().with(flow.target_key("offset.flush.interval.ms"), 500));
    flow.assert_mirrored(&topic);
    let failover = |group: &str, arguments: &[&str]| {
        let mut command =
            tain_rig::tain(&["failover", "--flow", &format!("{}->{}", flow.source_alias, flow.target_alias)]);
        let output = run(command.arg(tain.settings_file()).args(["--groups", group]).args(arguments));
        (output.code, output.stdout + &output.stderr)
    };

    let on_source = Member::join(flow.source, streams, &application, &topic);
    let awaited = format!("group {application} to leave {} (streams members", flow.source_alias);
    let (code, printed) = failover(&application, &["--drain", "--timeout", "5s"]);
    assert!(code == 1 && printed.contains(&awaited), "{code}: {printed}");
    on_source.leave();
    let (code, printed) = failover(&application, &["--drain", "--timeout", "2m"]);
    assert_eq!((code, flow.target.committed(&application, &flow.remote(&topic))), (0, vec![Some(4)]), "{printed}");

    let on_target = Member::join(flow.target, share, &queue, &flow.remote(&topic));
    let (code, printed) = failover(&queue, &["--dry-run"]);
    assert!(code == 1 && printed.contains("active on the target"), "{code}: {printed}");
    on_target.leave();
}
