//! Topics that are deleted on both clusters.

use std::collections::BTreeMap;

use super::*;
use crate::operator::*;

#[test]
fn a_retired_topic_is_forgotten() {
    let flow = Flow::shared();
    let ([kept, retired], group) = (["kept", "retired"].map(|stem| filled(&flow, stem, 2)), flow.name("billing"));
    [&kept, &retired].iter().for_each(|topic| flow.source.commit(&group, topic, &[(0, 1), (1, 2)]));
    let tain = Tain.mirror(&brisk(&flow).with("sync.group.offsets.enabled", true));
    let synced = |topic: &str| flow.target.committed(&group, &flow.remote(topic));
    wait_for_eq("the group's sync", [Some(1), Some(2)], || synced(&retired));
    let live_keys_of = |topic: &str| {
        let latest =
            BTreeMap::from_iter(flow.target.read(&map_topic(&flow)).into_iter().map(|it| (it.key_text(), it.value)));
        Vec::from_iter(latest.into_iter().filter(|(key, value)| key.contains(topic) && value.is_some()).map(|it| it.0))
    };
    assert!(!live_keys_of(&retired).is_empty());

    flow.source.delete_topic(&retired);
    wait_until("the deletion to be noticed", || live_keys_of(&retired).iter().any(|key| key.contains("deletion")));
    flow.target.delete_topic(&flow.remote(&retired));

    wait_for_eq("the map to forget it", [""; 0], || live_keys_of(&retired));
    flow.source.commit(&group, &kept, &[(0, 2)]);
    wait_for_eq("a later sync", [Some(2), Some(2)], || synced(&kept));
    wait_until("a clean status", || run(&tain_rig::tain(&["status", "--url", &tain.url()])).code == 0);
    assert_eq!(live_keys_of(&retired), [""; 0]);
    assert!(!flow.target.has_topic(&flow.remote(&retired)));
    assert_eq!(tain.log_lines(&["WARN", &retired, "create"]), [""; 0]);

    flow.assert_mirrored(&filled(&flow, "retired", 1));
}
