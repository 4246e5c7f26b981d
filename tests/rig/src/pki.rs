//! Certificates and stores, made with `openssl` and `keytool` as an operator would.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use crate::{run, scratch_dir};

pub const STORE_PASSWORD: &str = "store-hunter2";
pub const KEY_PASSWORD: &str = "key-hunter2";
/// JKS hashes UTF-16, so a password beyond ASCII catches a reader that pads bytes.
pub const JKS_PASSWORD: &str = "größe-hunter2";

/// `ca` signs `broker`, `misnamed` and `intermediate`, which signs `client`. `stranger` signs itself.
const SCRIPT: &str = r#"
issue() {
    name=$1; shift
    openssl req -x509 -days 2 -subj "/CN=$name" -noenc -keyout $name.key -out $name.crt "$@"
    cat $name.key $name.crt > $name.pem
}
ec="-newkey ec -pkeyopt ec_paramgen_curve:P-256"
leaf="-addext basicConstraints=CA:false"
issue ca $ec
issue stranger $ec
issue intermediate $ec -CA ca.crt -CAkey ca.key
issue broker $ec $leaf -CA ca.crt -CAkey ca.key -addext subjectAltName=IP:127.0.0.1
issue misnamed $ec $leaf -CA ca.crt -CAkey ca.key -addext subjectAltName=DNS:elsewhere.example
issue client -newkey rsa:2048 $leaf -CA intermediate.crt -CAkey intermediate.key
cat intermediate.crt | tee -a client.crt >> client.pem
openssl pkcs8 -topk8 -in client.key -passout env:KEY | cat - client.crt > encrypted.pem
openssl pkcs12 -export -in client.pem -name client -passout env:STORE -out client.p12
openssl pkcs12 -export -legacy -in client.pem -passout env:STORE -out java8.p12
keytool="keytool -J-XX:TieredStopAtLevel=1 -noprompt"
$keytool -importkeystore -srckeystore client.p12 -srcstorepass:env STORE -srcalias client \
    -destkeystore client.jks -deststoretype JKS -deststorepass:env JKS -destkeypass:env KEY
$keytool -importcert -file ca.crt -keystore trust.jks -storetype JKS -storepass:env JKS
$keytool -importcert -file ca.crt -keystore trust.p12 -storetype PKCS12 -storepass:env STORE
"#;

pub fn path(name: &str) -> String {
    static DIRECTORY: LazyLock<PathBuf> = LazyLock::new(|| {
        let directory = scratch_dir("pki");
        let variables =
            [("STORE", STORE_PASSWORD), ("KEY", KEY_PASSWORD), ("JKS", JKS_PASSWORD), ("LC_ALL", "C.UTF-8")];
        let script = format!("cd \"$1\"\n{SCRIPT}");
        run(Command::new("sh").args(["-ec", &script, "pki"]).arg(&directory).envs(variables)).success();
        directory
    });
    DIRECTORY.join(name).display().to_string()
}

/// A PEM file on one line, as continuations in a properties file leave it.
pub fn inline(name: &str) -> String {
    fs::read_to_string(path(name)).unwrap().replace('\n', " ")
}
