//! Whatever the map topic holds, reading it and translating from it give an answer or a refusal.

use tain_kafka::LogRecord;

use super::{MapState, Provenance};

const LOG: &str = r#"{"claim":{"topic":"t","partition":2,"target":"A.t","round":4}} {"version":1,"round":4,"token":"00000000-0000-0000-0000-000000000007","producer_id":9,"producer_epoch":3,"transactional":false,"cluster":"00000000-0000-0000-0000-000000000001","generation":6,"epoch":5,"task":0,"released":false}
{"mark":{"topic":"t"}} {"version":1,"at":8}
{"move":"g"} {"version":1,"direction":"failover","at":8,"done":true,"commits":{"A.t":[[0,null,5]]}}
{"seek":{"topic":"t","partition":2}} {"version":1,"id":"00000000-0000-0000-0000-000000000003","offset":70,"at":8}
{"mark":"flow"}"#;
const RUNS: &str = r#"{"chunk":{"topic":"t","partition":2,"target":"A.t","id":0}} {"round":4,"runs":[[0,0,0,10],[0,1,5,10]]}
{"head":{"topic":"t","partition":2,"target":"A.t"}} {"round":4,"next_chunk":1,"runs":[[43,1,40,10]],"repeats":[{"start":3,"end":5}]}"#;

#[test]
fn fuzz_map_records() {
    let largest = RUNS.replace("[43,1,40,10]", "[43,1,40,9223372036854775000]");
    tain_fuzz::records([LOG, RUNS, &largest], |records| {
        let mut state = MapState::default();
        for (key, value) in records {
            let record =
                value.map_or_else(|| LogRecord::tombstone(key.to_vec()), |v| LogRecord::new(key.to_vec(), v.to_vec()));
            state.apply(&record).ok();
        }
        for (_, map) in state.maps() {
            for offset in [0, 4, 25, 50, i64::MAX] {
                let answers = [map.runs.translate(offset), map.runs.translate_back(offset)];
                assert!(answers.into_iter().flatten().all(|answer| answer.offset >= 0));
            }
        }
    });
}

#[test]
fn fuzz_offset_headers() {
    let header =
        r#"{"version":1,"source_id":"00000000-0000-0000-0000-000000000002","source_epoch":3,"target_offset":40}"#;
    tain_fuzz::bytes([header], |bytes| {
        if let Ok(Some(provenance)) = Provenance::decode(bytes) {
            assert_eq!(Provenance::decode(&provenance.encode()), Ok(Some(provenance)));
        }
    });
}
