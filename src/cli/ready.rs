//! `tain ready`: whether a failover would work now, what it would lose, and whom it would leave out.

use tain_mirror::operations::admin::Orphan;
use tain_mirror::operations::moves::{Finding, FindingKind, Readiness, TopicLoss, Verdict};
use tain_rest_api::types::{ReadyQuery, Text};

use super::Exit;
use super::applications::applications;
use super::flow::{FlowArguments, time};
use super::output::{ago, blocks, counted, paragraph, table};
use crate::operations::summary::listed;

const EXAMPLES: &str = "\
Examples:
    tain ready mm2.properties --flow 'A->B'
    tain ready --url http://localhost:8083 --groups billing --max-age 30s

Changes nothing, and works with the source dead. Exits 0 only if the flow is ready.";

/// Of each table, and of each kind of finding. One cause often has thousands.
const SHOWN: usize = 20;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(flatten)]
    flow: FlowArguments,
    /// Ask only about these groups, and the topics that they read (names or patterns, with commas between)
    #[arg(long, value_name = "GROUP", value_delimiter = ',')]
    groups: Vec<String>,
    /// Ask only about these topics, by their names on the source, and the groups that read them
    #[arg(long, value_name = "TOPIC", value_delimiter = ',')]
    topics: Vec<String>,
    /// The most that a failover may lose, of records and of commits [default: 2m]
    #[arg(long, value_name = "TIME", value_parser = time)]
    max_age: Option<Text>,
}

pub(super) async fn run(Arguments { flow, groups, topics, max_age }: Arguments) -> Result<(), Exit> {
    let printed = flow.readiness(ReadyQuery { groups, topics, max_age: max_age.map(|text| text.0) }).await?;
    flow.print(&printed, render)?;
    if printed.report.ready { Ok(()) } else { Err(Exit::Finding) }
}

fn render(readiness: &Readiness) -> String {
    let Readiness { source, target, headline, verdict, .. } = readiness;
    if *verdict == Verdict::Unknown {
        return paragraph([headline.clone()]);
    }
    let notes = findings(readiness).into_iter().chain(orphans(&readiness.orphans, [source, target]));
    blocks([
        paragraph([headline.clone(), readiness.loss()].into_iter().chain(readiness.equal_offsets())),
        ages(readiness),
        applications(&readiness.applications),
        paragraph(notes),
    ])
}

/// The topics that may lack records, the worst first, and with the source dead how old each group's commits are.
pub fn ages(Readiness { at, topics, groups, findings, .. }: &Readiness) -> String {
    let is_dead = findings.iter().any(|finding| finding.kind == FindingKind::SourceDown);
    let when = |then: Option<u64>| then.map_or("unknown".to_owned(), |then| ago(then, *at));
    let mut topics =
        Vec::from_iter(topics.iter().filter(|it| is_dead || it.complete_at.is_none() || it.complete_at != it.seen_at));
    topics.sort_by_key(|topic| (topic.complete_at, std::cmp::Reverse(topic.waiting)));
    let of_topic = |TopicLoss { topic, complete_at, seen_at, waiting, .. }: &TopicLoss| {
        [
            topic.to_string(),
            when(*complete_at),
            when(*seen_at),
            waiting.map_or("unknown".to_owned(), |it| it.to_string()),
        ]
    };
    let mut groups = Vec::from_iter(groups.iter().filter(|_| is_dead));
    groups.sort_by_key(|group| group.commits_read_at);
    let of_groups = groups.iter().map(|it| [it.group.clone(), when(it.commits_read_at), when(it.committed_at)]);
    let rest =
        |count: usize, noun| count.checked_sub(SHOWN + 1).map(|more| more_in_json(more + 1, noun)).unwrap_or_default();
    blocks([
        table(
            ["TOPIC", "LAST COMPLETE", "SOURCE SEEN", "THEN WAITING"],
            topics.iter().take(SHOWN).copied().map(of_topic),
        ),
        rest(topics.len(), "more topic"),
        table(["GROUP", "COMMITS READ", "LAST CHANGED"], of_groups.take(SHOWN)),
        rest(groups.len(), "more group"),
    ])
}

pub fn findings(readiness: &Readiness) -> Vec<String> {
    let mut lines = Vec::new();
    for of_a_kind in readiness.findings.chunk_by(|one, next| one.kind == next.kind) {
        let shown = &of_a_kind[..of_a_kind.len().min(SHOWN)];
        for alike in shown.chunk_by(|one, next| one.remedy == next.remedy) {
            let label = |finding: &Finding| if finding.blocking { "To mend" } else { "Note" };
            lines.extend(alike.iter().map(|finding| format!("{}: {}", label(finding), finding.sentence())));
            lines.extend(alike[0].remedy.iter().map(|remedy| format!("  Remedy: {remedy}")));
        }
        lines.extend((of_a_kind.len() > SHOWN).then(|| more_in_json(of_a_kind.len() - SHOWN, "more such finding")));
    }
    lines
}

pub fn orphans(all: &[Orphan], [source, target]: [&String; 2]) -> impl Iterator<Item = String> {
    let kinds = [(true, "whose topics are deleted"), (false, "with records that are deleted")];
    kinds.into_iter().filter_map(move |(is_deleted, what)| {
        let copies = all.iter().filter(|orphan| orphan.is_topic_deleted == is_deleted);
        let copies = listed(copies.map(|it| format!("{} ({})", it.target_topic, counted(it.records, "record"))));
        (!copies.is_empty()).then(|| format!("Orphaned: {target} keeps copies {what} on {source}: {copies}"))
    })
}

fn more_in_json(count: usize, noun: &str) -> String {
    format!("--json lists {}.", counted(count as u64, noun))
}
