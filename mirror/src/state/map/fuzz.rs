//! Whatever the map topic holds, reading it and translating from it give an answer or a refusal.

use std::collections::BTreeSet;

use tain_kafka::LogRecord;

use super::contents::MapState;
use super::provenance::Provenance;
use super::records::{Key, newer_version};

const LOG: &str = r#"{"claim":{"topic":"t","partition":2,"target":"A.t","round":4}} {"version":1,"round":4,"token":"00000000-0000-0000-0000-000000000007","producer_id":9,"producer_epoch":3,"transactional":false,"cluster":"00000000-0000-0000-0000-000000000001","generation":6,"epoch":5,"task":0,"released":false}
{"mark":{"topic":"t"}} {"version":1,"at":8}
{"move":"g"} {"version":1,"direction":"failover","at":8,"done":true,"commits":{"A.t":[[0,null,5]]}}
{"seek":{"topic":"t","partition":2}} {"version":1,"id":"00000000-0000-0000-0000-000000000003","offset":70,"at":8}
{"command":{"round":3,"token":"00000000-0000-0000-0000-000000000001"}} {"version":1,"name":"seek","host":"h","pid":7,"at":8,"ended":true}
{"probe":"00000000-0000-0000-0000-000000000002"} {"version":1,"id":"00000000-0000-0000-0000-000000000003"}
{"mark":"flow"}"#;
const RUNS: &str = r#"{"chunk":{"topic":"t","partition":2,"target":"A.t","id":0}} {"round":4,"runs":[[0,0,0,10],[0,1,5,10]]}
{"head":{"topic":"t","partition":2,"target":"A.t"}} {"round":4,"next_chunk":1,"runs":[[43,1,40,10]],"repeats":[{"start":3,"end":5}]}"#;
const OWNED: &str = r#"{"chunk":{"topic":"t","partition":2,"target":"A.t","id":0,"round":4}} {"round":4,"runs":[[0,0,0,10],[0,1,5,10]]}
{"head":{"topic":"t","partition":2,"target":"A.t","round":5}} {"round":5,"next_chunk":1,"chunks":[[0,1,4]],"runs":[[43,1,40,10]],"repeats":[]}
{"head":{"topic":"t","partition":2,"target":"A.t","round":4}}"#;
const FOREIGN: &str = r#"{"head":{"topic":"t","partition":2,"target":"A.t"}} {"version":1,"round":4,"next_chunk":0,"runs":[[0,0,5,10],[0,0,5,10]],"repeats":[],"foreign":[{"start":15,"end":20}],"marker":{"due":30},"may_be_two_way":true,"restored_to":9}"#;
const ORIGINS: &str = r#"{"origin":{"topic":"t","target":"A.t"}} {"version":1,"target_id":null,"origin":{"cluster":"a","topic":"t","id":null},"upstream":[{"cluster":"a","topic":"s","id":null}],"connector":"c","ended":false}
{"producer":{"topic":"t","partition":2,"target":"A.t","id":9,"epoch":3}} {"version":1,"round":4,"target_id":null,"origin":{"cluster":"a","topic":"t","id":null},"upstream":[],"from":8,"unmarked":{"start":0,"end":8}}
{"configs":"A.t"} {"version":1,"values":{"retention.ms":["1","2"]}}
{"deletion":{"topic":"t","id":"00000000-0000-0000-0000-000000000001"}} {"version":1,"is_loss":true}
{"source":{"connector":"c","offsets_topic":"o","cluster":"k"}} {"version":1,"cluster":"a","servers":["h:1"],"is_first":true}
{"restored":"t"} {"version":1,"map":"mm2-offset-map.B.internal"}"#;
const GROUPS: &str = r#"{"commits":{"group":"g","topic":"t"}} {"version":1,"topic_id":null,"at":1000,"partitions":{"2":{"offset":9,"metadata":"m","by_java":5,"by_tain":true,"placed":{"topic":"u","topic_id":null,"offset":3,"inexact":{"local_records":{"rereads":2}},"past_local":{"offset":8}}}}}
{"notes":{"group":"g","topic":"t"}} {"version":1,"partitions":{"3":{"source":9,"target":8,"replaces":4}}}"#;
const ACL: &str = r#"{"acl":{"resource_type":"topic","resource_name":"t","pattern_type":"literal","principal":"User:alice","host":"*","operation":"write","permission":"allow"}} {"version":1}
"acl_source" {"version":1,"generation":1,"cluster":"a","topics":["00000000-0000-0000-0000-000000000001"]}
{"made_acl":{"resource_type":"topic","resource_name":"A.t","pattern_type":"literal","principal":"User:alice","host":"*","operation":"read","permission":"allow"}} {"version":1,"originals":[],"scope":{"topic":"t"},"upstream":["a"]}"#;
const OPERATED: &str = r#"{"watermarks":"t"} {"version":1,"seen":{"by":"c"},"topic_id":null,"ends":[7,9],"reached":{"at":1,"ends":[7,8]}}
{"group":"g"} {"version":1,"seen":{"at":5},"unmirrored":["u"]}
{"observer":"c"} {"version":1,"at":2}
{"share_group":"s"} {"version":1}
{"no_groups":"k"} {"version":1,"until":2}
"schema_context" {"version":1,"name":".A"}
{"pause":"t"} {"version":1,"at":3}
{"order":"o"} {"version":1,"command":"seek","options":"{}","only_reads":false,"caller":"c","worker":null,"at":1,"updated_at":2,"state":"done","summary":""}"#;
const APPLICATIONS: &str = r#"{"point":{"group":"g","slot":1}} {"version":1,"at":8,"guarantee":"exactly_once","commits":{},"topics":{"t":{"role":"repartition","topic_id":null,"partitions":[{"end":9,"except":[{"start":3,"end":4}]}]}}}
{"state_move":"g"} {"version":1,"direction":"failback","at":9,"done":true,"guarantee":"at_least_once","roles":{"t":"changelog"},"topics":{},"commits":{}}
{"drill":"x-g"} {"version":1,"topics":["x-t"]}
{"stranded":"t"} {"version":1,"at":2}
{"equal_at_failback":{"topic":"t","partition":0,"target":"A.t"}} {"version":1,"target_id":null,"until":7,"goes_on":true}"#;
const SEEDS: [&str; 9] = [LOG, RUNS, OWNED, FOREIGN, ORIGINS, GROUPS, ACL, OPERATED, APPLICATIONS];

#[test]
fn the_seeds_hold_a_sound_record_of_every_kind() {
    let mut kinds = BTreeSet::new();
    for (key, value) in SEEDS.into_iter().flat_map(str::lines).filter_map(|line| line.split_once(' ')) {
        MapState::default().apply(&LogRecord::new(key, value)).unwrap();
        // A new kind does not compile until it is listed, and then needs a seed.
        kinds.insert(match serde_json::from_str::<Key>(key).unwrap() {
            Key::Claim { .. } => 0,
            Key::Head { .. } => 1,
            Key::Chunk { .. } => 2,
            Key::Origin(_) => 3,
            Key::Producer { .. } => 4,
            Key::Mark(_) => 5,
            Key::Move(_) => 6,
            Key::Seek(_) => 7,
            Key::Restored(_) => 8,
            Key::Acl(_) => 9,
            Key::Commits(_) => 10,
            Key::Notes(_) => 11,
            Key::Command(_) => 12,
            Key::Probe(_) => 13,
            Key::AclSource => 14,
            Key::MadeAcl(_) => 15,
            Key::Configs(_) => 16,
            Key::Deletion(_) => 17,
            Key::Source(_) => 18,
            Key::Observer(_) => 19,
            Key::Watermarks(_) => 20,
            Key::Group(_) => 21,
            Key::ShareGroup(_) => 22,
            Key::Pause(_) => 23,
            Key::Order(_) => 24,
            Key::Point(_) => 25,
            Key::StateMove(_) => 26,
            Key::Drill(_) => 27,
            Key::Stranded(_) => 28,
            Key::EqualAtFailback(_) => 29,
            Key::NoGroups(_) => 30,
            Key::SchemaContext => 31,
        });
    }
    assert_eq!(kinds, BTreeSet::from_iter(0..32));
}

#[test]
fn fuzz_map_records() {
    let largest = RUNS.replace("[43,1,40,10]", "[43,1,40,9223372036854775000]");
    tain_fuzz::records(SEEDS.into_iter().chain([largest.as_str()]), |records| {
        let mut state = MapState::default();
        for (key, value) in records {
            let record =
                value.map_or_else(|| LogRecord::tombstone(key.to_vec()), |v| LogRecord::new(key.to_vec(), v.to_vec()));
            let before = format!("{state:?}");
            // As in the follower, a newer format ends the reading.
            if value.and_then(newer_version).is_some() {
                break;
            }
            if state.apply(&record).is_err() {
                assert_eq!(format!("{state:?}"), before, "a malformed record changes nothing");
            }
        }
        for (_, map) in state.maps() {
            for offset in [0, 4, 25, 50, i64::MAX] {
                let answers = [map.runs.translate(offset), map.runs.translate_back(offset)];
                assert!(answers.into_iter().flatten().all(|answer| answer.offset >= 0));
                assert!(map.foreign_gaps(offset).all(|gap| gap.start >= offset));
            }
        }
    });
}

#[test]
fn fuzz_offset_headers() {
    let header =
        r#"{"version":1,"source_id":"00000000-0000-0000-0000-000000000002","source_epoch":3,"target_offset":40}"#;
    let landmark = r#","landmark":{"offset":30,"leader_epoch":2,"producer_id":9,"producer_epoch":3,"sequence":7}}"#;
    tain_fuzz::bytes([header, &header.replace('}', landmark)], |bytes| {
        if let Ok(Some(provenance)) = Provenance::decode(bytes) {
            assert_eq!(Provenance::decode(&provenance.encode()), Ok(Some(provenance)));
        }
    });
}
