//! Stores ledgers: the map first, then the Connect offsets that it covers, then any releases.

use super::copy::{Blockage, Ledger};
use super::task::Services;
use crate::formats::positions;
use crate::offset_map::Route;
use tain_connector::StoredOffset;

#[derive(Clone, Debug)]
pub struct Entry {
    pub route: Route,
    pub ledger: Ledger,
}

pub(super) async fn commit(services: &Services, mut entries: Vec<Entry>) -> Result<(), Blockage> {
    let Services { map, offsets, settings, .. } = services;
    if map.absence().is_some() && entries.iter().any(|entry| entry.ledger.claim.is_some()) {
        services.create_map().await?;
    }
    let (mut changes, mut releases) = (Vec::new(), Vec::new());
    {
        let state = map.state();
        // A successor's position must not be overwritten by ours.
        entries.retain(|Entry { route, ledger }| {
            ledger.claim.as_ref().zip(state.claim(route)).is_none_or(|(ours, standing)| ours.token == standing.token)
        });
        for Entry { route, ledger } in &entries {
            let Some(claim) = &ledger.claim else { continue };
            changes.extend(state.changes(route, claim.round, &ledger.map));
            if claim.released || state.claim(route).is_none() {
                releases.push(claim.record(route));
            }
        }
    }
    map.write(&changes).await?;

    let stored = entries.iter().map(|Entry { route, ledger }| {
        // Connect stores the last offset copied. Before offset 0 that is -1, which Java takes for none.
        let fields = positions::offset(ledger.position.offset - 1);
        let offset = StoredOffset { fields, provenance: Some(ledger.provenance().encode()) };
        (positions::source_partition(&settings.flow.source_alias, &route.source), Some(offset))
    });
    offsets.commit(stored.collect()).await?;
    Ok(map.write(&releases).await?)
}
