//! The tarball and the Debian package, packed around the binary under test.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::*;

#[test]
#[ignore = "--compat"]
fn each_package_holds_its_extras_and_mirrors_through_its_own_script() {
    let (built, root) = (scratch_dir("packages"), Path::new(env!("CARGO_MANIFEST_DIR")));
    let mut pack = Command::new(root.join("scripts/package.sh"));
    pack.env("CARGO_NET_OFFLINE", "true").env("DPKG_DEB_COMPRESSOR_TYPE", "none");
    let printed = run(pack.env("TAIN_BIN", tain_binary()).env("CARGO_TARGET_DIR", &built)).success();
    let [tarball, deb] = Vec::from_iter(printed.lines())[..] else { panic!("{printed}") };
    assert!(deb.contains(concat!("tain_", env!("CARGO_PKG_VERSION"), "_")), "{deb}");
    let (unpacked, installed) = (scratch_dir("tarball"), scratch_dir("deb"));
    run(Command::new("tar").args(["--extract", "--strip-components=1", "--file", tarball]).current_dir(&unpacked))
        .success();
    run(Command::new("dpkg-deb").args(["--extract", deb]).arg(&installed)).success();
    let unit = fs::read_to_string(installed.join("lib/systemd/system/tain.service")).unwrap();
    assert!(unit.lines().any(|line| line == "User=tain"), "{unit}");

    for (prefix, examples) in [(unpacked, "config"), (installed.join("usr"), "share/tain")] {
        let example = format!("{examples}/mm2.properties");
        for extra in [&example, "share/man/man1/tain-failover.1.gz", "share/bash-completion/completions/tain"] {
            assert!(fs::metadata(prefix.join(extra)).is_ok_and(|file| file.len() > 0), "{}: {extra}", prefix.display());
        }
        let flow = Flow::shared();
        let topic = flow.topic("orders", 1, &[]);
        flow.source.produce(&topic, numbered(0..10, 1));
        let settings = (flow.settings().with("listeners", format!("http://127.0.0.1:{}", free_port())))
            .with("tain.data.dir", scratch_dir("data").display());
        let mut script = Command::new(prefix.join("bin/connect-mirror-maker.sh"));
        script.arg(scratch_file("mm2.properties", settings.to_string()));

        let mirror = Process::start("the packaged mirror", script);

        flow.assert_mirrored(&topic);
        assert_eq!(mirror.terminate(), 0);
    }
}
