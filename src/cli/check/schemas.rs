//! Whether both schema registries answer, whether the target's can keep ids, and what would be copied. It only reads.

use tain_connector::Props;
use tain_connector::problems::Diagnose;
use tain_mirror::flow::Side;
use tain_mirror::schemas::{Comparison, CopyState, RegistryError, Role, SchemaSettings, probe_import};

use super::probe::Probe;
use super::report::{Level, MirroredSchemas, MirroredSubject, some_of, told};

/// `worker` is unknown for a connector's own file.
pub(super) async fn check(probe: &mut Probe, connector: &Props, worker: Option<&Props>) -> Option<MirroredSchemas> {
    let settings = SchemaSettings::parse(connector).ok()??;
    let pipeline = tain_transforms::build(connector, worker.unwrap_or(&Props::new())).ok()?;
    let mut registries = Comparison::new(&settings, &pipeline);
    let source = noted(probe, registries.look(Side::Source).await);
    noted(probe, registries.look(Side::Target).await)?;
    let target = registries.target.registry();
    let (name, keeps_ids) = (target.name().to_owned(), noted(probe, probe_import(target).await).is_some());
    if keeps_ids && target.is_apicurio() {
        probe.note(Level::Warning, format!("{name} is Apicurio, whose version 3.1 takes IMPORT mode and ignores ids"));
    }
    source?;
    let (plan, context) = (noted(probe, registries.plan().await)?, registries.naming().context().to_string());
    for (copy, subject) in plan.incomplete() {
        if let CopyState::Stopped(clash) = &subject.state {
            probe.note(Level::Error, format!("subject {}: {}", subject.source, told(&clash.diagnosis(copy, &name))));
        }
    }
    let shared =
        Vec::from_iter(plan.copies.values().filter(|it| it.role == Role::Shared).map(|it| it.source.to_string()));
    if !context.is_empty() && !shared.is_empty() {
        let shared = some_of("subject", &shared);
        let advice =
            format!("a consumer that uses RecordNameStrategy must add /contexts/{context} to the registry's URL");
        probe.note(Level::Warning, format!("{shared} will be in the context {context} of {name}, where {advice}"));
    }
    let subjects = plan
        .copies
        .iter()
        .map(|(name, it)| MirroredSubject { source: it.source.to_string(), target: name.to_string() });
    Some(MirroredSchemas {
        keeps_ids,
        context: if context.is_empty() { ".".to_owned() } else { context },
        subjects: subjects.collect(),
    })
}

fn noted<T>(probe: &mut Probe, outcome: Result<T, RegistryError>) -> Option<T> {
    outcome.map_err(|error| probe.note(Level::Error, told(&error.diagnosis()))).ok()
}
