//! Swapping Java's MirrorMaker 2 for Tain and back, one worker at a time.

use super::*;

#[test]
#[ignore = "--compat"]
fn tain_stands_by_beside_java_so_a_rolling_swap_under_traffic_copies_nothing_twice() {
    let busy = Busy::start();
    let settings = (busy.flow.settings())
        .with(busy.flow.target_key("session.timeout.ms"), 30_000)
        .with("emit.checkpoints.enabled", false);
    let java = Java(Version::V4_3).mirror(&settings);
    busy.wait_until_flowing();

    // As Confluent Cloud does, which must not make the cluster look as if it had no groups.
    let proxy = Proxy::to_cluster(busy.flow.target);
    proxy.hide_topic("__consumer_offsets");
    let settings = settings.with(busy.flow.target_key("bootstrap.servers"), proxy.bootstrap());
    let tains = [Tain.mirror(&settings), Tain.mirror(&settings)];
    tains.iter().for_each(|tain| wait_for_standby(tain, "Java workers"));
    busy.wait_until_flowing();

    java.terminate();
    busy.shared_by(&tains);

    // Tain has made two tasks where Java, with tasks.max unset, allows one.
    java.start_again();
    for tain in &tains {
        wait_for_standby(tain, "Java workers");
        wait_until("Tain to stop its tasks", || View::of(tain).is_ok_and(|view| view.owners().is_empty()));
    }
    busy.wait_until_flowing();

    tains.iter().for_each(|tain| assert_eq!(tain.terminate(), 0));
    busy.wait_until_flowing();
    busy.assert_copied_exactly();
}
