//! The loopback ports through which librdkafka reaches a cluster serve no other local process.

use std::collections::BTreeSet;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

const API_VERSIONS: i16 = 18;
/// ApiVersions v3 from the client software `other`.
const GREETING: &[u8] = b"\0\0\0\x14\0\x12\0\x03\0\0\0\x01\0\0\0\x06other\x021\0";
const CALLS: usize = 200;

/// The ports on which the worker listens, but for its REST API.
fn relay_ports(worker: &Worker) -> BTreeSet<u16> {
    let files = fs::read_dir(format!("/proc/{}/fd", worker.pid())).unwrap().flatten();
    let files = BTreeSet::from_iter(files.filter_map(|file| fs::read_link(file.path()).ok()));
    let port = |line: &str| {
        let fields = Vec::from_iter(line.split_whitespace());
        let is_listener = fields[3] == "0A" && files.iter().any(|it| *it == *format!("socket:[{}]", fields[9]));
        u16::from_str_radix(fields[1].rsplit(':').next()?, 16).ok().filter(|_| is_listener)
    };
    let table = fs::read_to_string(format!("/proc/{}/net/tcp", worker.pid())).unwrap();
    table.lines().filter_map(port).filter(|port| *port != worker.port()).collect()
}

#[test]
fn a_caller_without_the_password_causes_no_login_and_no_port_is_freed_in_an_outage() {
    let flow = Flow::shared();
    let (topic, proxy) = (flow.topic("orders", 1, &[]), Proxy::to_cluster(flow.target));
    flow.source.produce(&topic, numbered(0..5, 1));
    let tain = Tain.mirror(&flow.settings().with(flow.target_key("bootstrap.servers"), proxy.bootstrap()));
    flow.assert_mirrored(&topic);
    let (ports, greetings) = (relay_ports(&tain), Arc::new(AtomicUsize::new(0)));
    assert!(!ports.is_empty());
    let counter = Arc::clone(&greetings);
    proxy.intercept(move |exchange| {
        counter.fetch_add(usize::from(exchange.api_key == API_VERSIONS), Ordering::Relaxed);
        Verdict::Deliver
    });

    for port in ports.iter().flat_map(|port| [*port; CALLS]) {
        let mut caller = TcpStream::connect(("127.0.0.1", port)).unwrap();
        caller.write_all(GREETING).unwrap();
        assert_eq!(caller.read(&mut [0]).unwrap(), 0, "port {port} has answered");
    }

    // The worker opens a few connections of its own meanwhile.
    assert!(greetings.load(Ordering::Relaxed) < CALLS);
    proxy.cut();
    tain.wait_for_log(&["cannot reach", &flow.target_alias]);
    wait_until("every port to be listed", || relay_ports(&tain).is_superset(&ports));
    proxy.heal();
    flow.source.produce(&topic, numbered(5..10, 1));
    flow.assert_mirrored(&topic);
}
