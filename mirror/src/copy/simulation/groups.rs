//! Consumer groups on the source. Each is placed by the shipped translation, and judged by the records that it read.

use fastrand::Rng;

use super::clusters::{Clusters, PARTITIONS, RecordId, route};
use super::judge::Judge;
use crate::flow::Side;
use crate::groups::TargetOffset;
use crate::groups::offline::Offline;
use crate::state::map::GroupCommits;

/// It reads one partition, commits once and stays there.
struct Group {
    partition: usize,
    offset: i64,
    /// Of the last record that it read, unless its client commits none.
    leader_epoch: Option<i32>,
    /// Rising.
    read: Vec<RecordId>,
    /// As the map topic has it, once a round of checkpoints has seen the commit.
    stored: Option<GroupCommits>,
    /// It bears no epoch, and its records were lost before Tain saw them or the commit. Nothing then tells it from a
    /// commit on the records that took their offsets, and its consumer skips the same ones on the source.
    is_untraceable: bool,
}

#[derive(Default)]
pub struct Groups {
    groups: Vec<Group>,
    offline: Offline,
}

impl Groups {
    /// Most groups are near the log's end, where truncations strike.
    pub fn add(&mut self, clusters: &Clusters, rng: &mut Rng) {
        let partition = rng.usize(..PARTITIONS);
        let log = clusters.source[partition].log();
        let behind = [0, rng.i64(0..20), rng.i64(0..=log.end())][rng.usize(..3)];
        self.commit(clusters, partition, (log.end() - behind).max(log.start()), rng.bool());
    }

    fn commit(&mut self, clusters: &Clusters, partition: usize, offset: i64, with_epoch: bool) {
        let source = &clusters.source[partition];
        let leader_epoch = source.log().epoch_before(offset).filter(|_| with_epoch);
        let read = source.records_before(offset).iter().map(|record| record.id).collect();
        self.groups.push(Group { partition, offset, leader_epoch, read, stored: None, is_untraceable: false });
    }

    pub fn on_truncation(&mut self, clusters: &Clusters, partition: usize) {
        let mapped_to = mapped_to(clusters, partition);
        for group in self.groups.iter_mut().filter(|group| group.partition == partition) {
            group.is_untraceable |= group.leader_epoch.is_none() && group.stored.is_none() && group.offset > mapped_to;
        }
    }

    /// A round of checkpoints reads the commits. Between two rounds, groups are placed as if the source were dead.
    pub fn read_commits(&mut self, clusters: &Clusters) {
        let listing = clusters.metadata(Side::Source);
        for Group { partition, offset, leader_epoch, stored, .. } in &mut self.groups {
            let (log, before) = (clusters.source[*partition].log(), stored.take().unwrap_or_default());
            let commit = (route(*partition).source, *offset, leader_epoch.unwrap_or(-1));
            *stored =
                Some(Offline::read(before, commit, &listing, clusters.map.state(), |epoch| log.end_of_epoch(epoch)));
        }
    }

    fn translations<'a>(&'a self, clusters: &'a Clusters) -> impl Iterator<Item = (&'a Group, TargetOffset)> {
        let listing = clusters.metadata(Side::Target);
        self.groups.iter().filter_map(move |group| {
            let log = clusters.target[group.partition].log();
            let translated =
                self.offline.translate(group.stored.as_ref()?, clusters.map.state(), &listing, log.start()..log.end());
            Some((group, translated.ok()?))
        })
    }

    /// A commit with an epoch never skips a record, and one without is never called exact when it does.
    pub fn check_none_skips(&self, clusters: &Clusters, is_settled: bool) {
        for (group, translated) in self.translations(clusters).filter(|(group, _)| !group.is_untraceable) {
            let (source, target) = (&clusters.source[group.partition], &clusters.target[group.partition]);
            let is_behind =
                |id| target.latest_copy(id).is_some_and(|at| (target.log().start()..translated.offset).contains(&at));
            // What an election has brought back is owed again only once Tain has had the time to see that.
            let is_owed = |id| !group.has_read(id) && (is_settled || !source.has_lost(id));
            // What lies past the map is yet to be copied, even if it has been before.
            let mapped = source.records_before(mapped_to(clusters, group.partition));
            let skipped = Vec::from_iter(mapped.iter().filter(|it| is_behind(it.id) && is_owed(it.id)));
            let may_skip = group.leader_epoch.is_none() && translated.inexact.is_some();
            assert!(
                skipped.is_empty() || may_skip,
                "{} skips {} records, from source offset {}\n{:?}\n{:?}",
                group.describe(&translated),
                skipped.len(),
                skipped[0].offset,
                group.stored,
                clusters.map.state().map(&route(group.partition)),
            );
        }
    }

    /// Once the mirror has caught up, a group whose place is called exact reads nothing twice. Gives their number.
    pub fn check_exact(&self, clusters: &Clusters, judge: &Judge) -> usize {
        let exact = self.translations(clusters).filter(|(group, it)| it.inexact.is_none() && !group.is_untraceable);
        let checked = exact.filter(|(group, _)| !judge.may_repeat(group.partition)).inspect(|(group, translated)| {
            let ahead = clusters.target[group.partition].copies_from(translated.offset);
            let again =
                ahead.iter().find(|it| group.has_read(it.id) && !clusters.source[group.partition].has_lost(it.id));
            assert_eq!(again, None, "{} reads a record again", group.describe(translated));
        });
        checked.count()
    }
}

fn mapped_to(clusters: &Clusters, partition: usize) -> i64 {
    let map = clusters.map.state().map(&route(partition));
    map.and_then(|map| map.runs.last()).map_or(0, |run| run.source_end())
}

impl Group {
    fn has_read(&self, id: RecordId) -> bool {
        self.read.binary_search(&id).is_ok()
    }

    fn describe(&self, translated: &TargetOffset) -> String {
        let Self { partition, offset, leader_epoch, .. } = self;
        let exactness = translated.inexact.map_or("exact".to_owned(), |why| format!("{why:?}"));
        format!(
            "the commit {offset} (epoch {leader_epoch:?}) of partition {partition}, placed at {} ({exactness}),",
            translated.offset
        )
    }
}
