//! What a command's report says of schemas, as lines of text.

use tain_mirror::operations::moves::SchemaReport;

use super::output::counted;

/// One cause often has thousands.
const SHOWN: usize = 20;

/// `registry` is the alias of the cluster whose registry the command has written.
pub fn of_move(report: &SchemaReport, registry: &str, dry_run: bool) -> Vec<String> {
    let SchemaReport { imported, made_writable, source_error, error, .. } = report;
    let verb = if dry_run { "Would copy" } else { "Copied" };
    let lines = [
        (*imported > 0).then(|| format!("{verb} {} to {registry}.", counted(*imported as u64, "schema version"))),
        (*made_writable > 0).then(|| format!("Producers can now register schemas on {registry}, under new ids.")),
        source_error.as_ref().map(|error| format!("The last schemas may not have arrived, since {error}")),
        error.as_ref().map(|error| format!("NOT WRITABLE: {error}. Mend that, and run this again")),
        (!report.differences.is_empty())
            .then(|| format!("SCHEMAS MISSING on {registry}. Mend these subjects, and run this again:")),
    ];
    lines.into_iter().flatten().chain(differences(report)).collect()
}

pub fn of_verify(report: &SchemaReport) -> Vec<String> {
    differences(report)
        .chain(report.error.iter().map(|error| format!("Schemas could not be compared: {error}")))
        .collect()
}

fn differences(SchemaReport { differences, .. }: &SchemaReport) -> impl Iterator<Item = String> {
    let more = differences.len().checked_sub(SHOWN).filter(|more| *more > 0);
    let shown = differences.iter().take(SHOWN).map(|it| format!("Subject {}: {}", it.subject, it.cause));
    shown.chain(more.map(|more| format!("--json lists {}.", counted(more as u64, "more subject"))))
}
