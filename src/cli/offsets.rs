//! `tain translate --offsets`: a file of offsets for the other cluster.

use std::path::Path;

use anyhow::Context;
use tain_mirror::operations::moves::PartitionMove;
use tain_mirror::operations::offsets::TranslatedOffsets;
use tain_rest_api::types::OffsetsQuery;

use super::Exit;
use super::flow::FlowArguments;
use super::output::{blocks, counted, or_dash, paragraph, table};
use crate::settings::text;

pub(super) async fn run(
    flow: &FlowArguments,
    file: &Path,
    output: Option<&Path>,
    query: OffsetsQuery,
) -> Result<(), Exit> {
    let text = text::read(file).with_context(|| format!("cannot read {}", file.display())).map_err(Exit::Usage)?;
    let printed = flow.offsets(&OffsetsQuery { text, ..query }).await?;
    if let Some((path, text)) = output.zip(printed.report.text.as_ref()) {
        std::fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))?;
    }
    flow.print(&printed, |report| render(report, output))?;
    if printed.report.text.is_some() { Ok(()) } else { Err(Exit::Finding) }
}

fn render(
    TranslatedOffsets { from, to, source_error, partitions, text }: &TranslatedOffsets,
    output: Option<&Path>,
) -> String {
    let row = |row: &PartitionMove| {
        let exact = row.new_offset.map(|_| if row.exact { "yes" } else { "no" });
        let (to, note) = (or_dash(row.to.as_ref()), row.note.clone().unwrap_or_default());
        [row.from.to_string(), row.offset.to_string(), to, or_dash(row.new_offset), or_dash(exact), note]
    };
    let [from, to] = [from, to].map(|alias| paragraph([format!("ON {alias}")]));
    let count = |picks: fn(&&PartitionMove) -> bool| partitions.iter().filter(picks).count() as u64;
    let translated =
        format!("Translated {}, {} not exactly", counted(count(|_| true), "offset"), count(|it| !it.exact));
    let verdict = match (text, output) {
        (None, _) => format!(
            "NOT TRANSLATED: {}, so no file is written.",
            counted(count(|it| it.new_offset.is_none()), "offset")
        ),
        (Some(_), Some(path)) => format!("{translated}, into {}.", path.display()),
        (Some(_), None) => format!("{translated}. --output writes them to a file."),
    };
    let dead = source_error.iter().map(|error| format!("Used only what the target has stored: {error}"));
    blocks([
        table([&from, "OFFSET", &to, "OFFSET", "EXACT", "NOTE"], partitions.iter().map(row)),
        paragraph(dead.chain([verdict])),
    ])
}
