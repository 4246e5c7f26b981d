//! Java class names, by which settings choose among what is built in.

/// The class without its package.
pub fn simple_name(class: &str) -> &str {
    class.rsplit('.').next().unwrap_or(class)
}

/// The reason to give for a class that is not among `known`, with the nearest that is.
pub fn not_built_in(class: &str, known: &[impl AsRef<str>]) -> String {
    let known = known.iter().map(AsRef::as_ref);
    // More than this cannot be a class name, and comparing takes time.
    let wanted: String = simple_name(class).chars().take(100).collect();
    let likeness = |candidate: &str| strsim::sorensen_dice(&wanted, simple_name(candidate));
    let nearest = known.clone().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or_default();
    let names = known.map(simple_name).collect::<Vec<_>>().join(", ");
    format!("Tain cannot load Java classes, and this one is not built in. The nearest is {nearest} (built in: {names})")
}
