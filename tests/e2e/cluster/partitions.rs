//! Workers that lose their peers, or Kafka.

use super::*;

/// A worker whose peers reach it, and which reaches the target cluster, only through proxies.
struct Wired {
    worker: Worker,
    peers: Proxy,
    kafka: Proxy,
}

fn wired(busy: &Busy) -> [Wired; 3] {
    std::array::from_fn(|_| {
        let port = free_port();
        let (peers, kafka) = (Proxy::to_port(port), Proxy::to_cluster(busy.flow.target));
        // Connector configs are shared, so each worker must find its own way to Kafka in a variable.
        let settings = (busy.flow.settings())
            .with("listeners", format!("http://127.0.0.1:{port}"))
            .with("rest.advertised.port", peers.port())
            .with("tain.members.grace.ms", 6000)
            .with("config.providers", "env")
            .with("config.providers.env.class", "org.apache.kafka.common.config.provider.EnvVarConfigProvider")
            .with(busy.flow.target_key("bootstrap.servers"), "${env:TARGET}");
        let worker = Tain.mirror_with(&settings, |command| {
            command.env("TARGET", kafka.bootstrap());
        });
        Wired { worker, peers, kafka }
    })
}

/// Waits until the three share the work, and gives the leader first.
fn settled<'a>(busy: &Busy, all: &'a [Wired; 3]) -> [&'a Wired; 3] {
    let leader = busy.shared_by(all.iter().map(|wired| &wired.worker)).leader;
    let mut ranked = all.each_ref();
    ranked.sort_by_cached_key(|wired| View::of(&wired.worker).ok().map(|view| view.worker_id) != leader);
    ranked
}

#[test]
fn workers_cut_off_from_their_peers_stand_by_while_one_copies() {
    let busy = Busy::start();
    let all = wired(&busy);

    settled(&busy, &all);
    all.iter().for_each(|wired| wired.peers.stall());
    wait_for_eq("one worker to go on alone, and two to stand by", (1, 2), || {
        let views = Vec::from_iter(all.iter().filter_map(|wired| View::of(&wired.worker).ok()));
        let is_alone = |view: &&View| view.standby.is_none() && view.members.len() == 1;
        let is_out = |view: &&View| view.standby.as_ref().is_some_and(|why| why.contains("cannot reach the leader"));
        (views.iter().filter(is_alone).count(), views.iter().filter(is_out).count())
    });
    busy.wait_until_flowing();

    all.iter().for_each(|wired| wired.peers.heal());
    settled(&busy, &all);
    busy.assert_nothing_lost_or_reordered();
}

#[test]
fn a_worker_cut_off_from_kafka_loses_its_jobs_to_those_that_reach_it() {
    let busy = Busy::start();
    let all = wired(&busy);

    for (rank, sever) in [(2, Proxy::cut as fn(&Proxy)), (0, Proxy::stall)] {
        let ranked = settled(&busy, &all);
        let (victim, witness) = (ranked[rank], &ranked[1].worker);
        let id = View::of(&victim.worker).unwrap().worker_id;
        sever(&victim.kafka);
        wait_for_standby(&victim.worker, "members topic");
        wait_until("its tasks to move", || {
            View::of(witness)
                .is_ok_and(|view| !view.owners().is_empty() && view.owners().values().all(|owner| *owner != id))
        });
        busy.wait_until_flowing();
        victim.kafka.heal();
    }

    // With Kafka gone for all of them, they wait for it.
    settled(&busy, &all);
    all.iter().for_each(|wired| wired.kafka.cut());
    all.iter().for_each(|wired| wait_for_standby(&wired.worker, "members topic"));
    all.iter().for_each(|wired| wired.kafka.heal());
    settled(&busy, &all);
    busy.assert_nothing_lost_or_reordered();
}

#[test]
fn a_write_to_a_leader_that_loses_kafka_gets_a_409_that_is_safe_to_retry() {
    let (flow, kafka) = (Flow::shared(), Proxy::to_cluster(shared::b()));
    let worker = Tain.worker(&worker_settings(flow.target).with("bootstrap.servers", kafka.bootstrap()));
    let config = flow.source_connector(serde_json::json!({"enabled": "false"}));
    let put = |name: &str| worker.http().send("PUT", &format!("/connectors/{name}/config"), Some(&config));
    wait_until("a first write", || put("first").status < 300);

    kafka.stall();
    put("second").expect(409);

    kafka.heal();
    wait_until("the retry to succeed", || put("second").status < 300);
}
