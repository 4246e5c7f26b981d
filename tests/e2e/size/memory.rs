//! Each input stays within its term of the formula in `docs/reference/performance.md`, and the memory is given back.

use std::sync::Barrier;
use std::{fs, thread};

use serde_json::json;

use super::*;

/// The row of the formula that starts with `subject`.
fn stated_mib(subject: &str) -> u64 {
    let page = include_str!("../../../docs/reference/performance.md").split_once("\n## Memory\n").unwrap().1;
    let row = page.lines().find(|line| line.starts_with(&format!("| {subject}"))).unwrap();
    row.trim_end_matches([' ', '|']).rsplit(' ').next().unwrap().parse().unwrap()
}

fn resident_mib(tain: &Worker) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", tain.pid())).unwrap();
    status.split_once("VmRSS:").unwrap().1.split_whitespace().next().unwrap().parse::<u64>().unwrap() >> 10
}

#[track_caller]
fn assert_within_and_given_back(tain: &Worker, before: u64, allowed: u64) {
    let peak = tain.usage().peak_memory_bytes >> 20;
    eprintln!("{before} MiB before, {peak} at the peak, {} after", resident_mib(tain));
    assert!(peak <= before + allowed, "{peak} MiB is over {before} + {allowed}");
    // The allocator keeps some for the next time.
    wait_until("the memory to be given back", || resident_mib(tain) <= before + 64);
}

#[test]
fn two_hundred_large_requests_at_once_stay_within_the_listeners_share() {
    const CALLERS: usize = 200;
    let worker = Tain.worker(&steady_worker_settings(shared::b()));
    let body = json!({"connector.class": "Absent", "note": "x".repeat((4 << 20) - 100)}).to_string().into_bytes();
    let (before, start) = (resident_mib(&worker), Barrier::new(CALLERS));

    let call = || {
        use std::io::{Read, Write};
        let mut stream = std::net::TcpStream::connect(("127.0.0.1", worker.port())).unwrap();
        let head = "PUT /connectors/x/config HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\
                    Content-Type: application/json\r\nContent-Length:";
        write!(stream, "{head} {}\r\n\r\n", body.len()).unwrap();
        start.wait();
        let mut reply = String::new();
        // On a busy machine a refusal may close the connection before all is sent, and the reset hides it.
        stream.write_all(&body).and_then(|()| stream.read_to_string(&mut reply)).ok().map(|_| reply)
    };
    let replies: Vec<_> = thread::scope(|scope| {
        let callers: Vec<_> = (0..CALLERS).map(|_| scope.spawn(call)).collect();
        callers.into_iter().filter_map(|caller| caller.join().unwrap()).collect()
    });

    assert_within_and_given_back(&worker, before, stated_mib("The listeners"));
    let (served, refused): (Vec<_>, Vec<_>) = replies.iter().partition(|reply| reply.contains("matches Absent"));
    assert!(!served.is_empty());
    for reply in refused {
        assert!(reply.starts_with("HTTP/1.1 503") && reply.contains("limit of 8 MiB"), "{reply}");
    }
}

#[test]
fn batches_that_decompress_to_much_are_opened_one_at_a_time_and_up_to_the_limit() {
    let allowed = stated_mib("Decompressed batches");
    let limit = (allowed as usize / 2) << 20;
    let flow = Flow::shared();
    let (topic, too_large) = (flow.topic("orders", 3, &[]), flow.topic("dumps", 1, &[]));
    flow.source.produce(&topic, numbered(0..3, 3));
    let settings = flow.settings().with("tain.decompressed.batch.bytes", limit).with_all([
        (flow.key("header.converter"), "org.apache.kafka.connect.storage.StringConverter"),
        (flow.key("transforms"), "mark"),
        (flow.key("transforms.mark.type"), "org.apache.kafka.connect.transforms.InsertHeader"),
        (flow.key("transforms.mark.header"), "via"),
        (flow.key("transforms.mark.value.literal"), "tain"),
    ]);
    let tain = Tain.mirror(&settings.with(flow.target_key("session.timeout.ms"), 60_000));
    flow.target.wait_for_records(&flow.remote(&topic), 3);
    let before = resident_mib(&tain);

    let producer = flow.source.producer(&[("compression.type", "zstd"), ("message.max.bytes", "100000000")]);
    let large = Record::new(vec![b'x'; limit - (1 << 20)]);
    // So that all are fetched at once.
    tain.freeze();
    (0..3).for_each(|partition| producer.send(&topic, [large.clone().in_partition(partition)]));
    producer.send(&too_large, [Record::new(vec![b'x'; limit])]);
    tain.thaw();

    wait_for_eq("the copies", vec![2; 3], || flow.target.end_offsets(&flow.remote(&topic)));
    assert_within_and_given_back(&tain, before, allowed + stated_mib("Rebuilding"));
    tain.wait_for_log(&[&too_large, "limit of 64 MiB", "tain.decompressed.batch.bytes"]);
    let copies = flow.target.read(&flow.remote(&topic));
    assert_eq!(copies.iter().filter(|copy| copy.value == large.value && copy.headers.len() == 1).count(), 3);
}
