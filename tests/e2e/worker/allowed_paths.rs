//! Symbolic links under a config provider's `allowed.paths`.

use std::fs;
use std::os::unix::fs::symlink;

use crate::support::*;

#[test]
fn a_link_is_followed_only_within_allowed_paths() {
    // A Kubernetes volume, reached through a link as /var/run is.
    let root = scratch_dir("secrets");
    fs::create_dir_all(root.join("mount/..2026_01_01")).unwrap();
    fs::write(root.join("mount/..2026_01_01/file"), "seconds=5").unwrap();
    fs::write(root.join("mount/..2026_01_01/seconds"), "5").unwrap();
    fs::write(root.join("file"), "seconds=5").unwrap();
    fs::write(root.join("seconds"), "5").unwrap();
    let links = [
        ("alias", "mount"),
        ("mount/..data", "..2026_01_01"),
        ("mount/file", "..data/file"),
        ("mount/seconds", "..data/seconds"),
        ("mount/outer-file", "../file"),
        ("mount/outer-seconds", "../seconds"),
        ("mount/up", ".."),
    ];
    links.into_iter().for_each(|(link, target)| symlink(target, root.join(link)).unwrap());
    let allowed = root.join("alias").display().to_string();
    let check = |reference: &str| {
        let class = |name| format!("org.apache.kafka.common.config.provider.{name}ConfigProvider");
        let settings = (Properties::new().with("clusters", "A,B").with("A->B.enabled", true))
            .with_all(
                ["A", "B"].map(|alias| (format!("{alias}.bootstrap.servers"), format!("127.0.0.1:{}", free_port()))),
            )
            .with("config.providers", "File,Directory")
            .with_all(["File", "Directory"].map(|it| (format!("config.providers.{it}.class"), class(it))))
            .with_all(["File", "Directory"].map(|it| (format!("config.providers.{it}.param.allowed.paths"), &allowed)))
            .with("refresh.topics.interval.seconds", format!("${{{}}}", reference.replace('@', &allowed)));
        let output = run(tain(&["check", "--offline"]).arg(scratch_file("mm2.properties", settings.to_string())));
        (output.code, output.stdout + &output.stderr)
    };

    for within in ["File:@/file:seconds", "Directory:@:seconds"] {
        let (code, printed) = check(within);
        assert_eq!(code, 0, "{within}: {printed}");
    }
    for outside in
        ["File:@/outer-file:seconds", "File:@/up/file:seconds", "Directory:@:outer-seconds", "Directory:@/up:seconds"]
    {
        let (code, printed) = check(outside);
        assert!(code == 2 && printed.contains("leads out of allowed.paths"), "{outside}: {code}: {printed}");
    }
}
