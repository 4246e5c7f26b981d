//! Keeps a child from finding this machine's cloud credentials, or calling any cloud.

use std::env;
use std::process::Command;

/// Nothing listens there.
const NOWHERE: &str = "http://127.0.0.1:9";

/// Every chain of credentials ends at a metadata address, which is pointed at loopback or switched off.
pub(crate) fn keep_away_from(command: &mut Command) {
    const PREFIXES: [&str; 7] = ["AWS_", "AZURE_", "IDENTITY_", "GOOGLE_", "CLOUDSDK_", "OAUTH_", "KRB5"];
    for (name, _) in env::vars_os().filter(|(name, _)| PREFIXES.iter().any(|it| name.to_string_lossy().starts_with(it)))
    {
        command.env_remove(name);
    }
    let files = ["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "KRB5_CONFIG"].map(|name| (name, "/dev/null"));
    command.envs(files).envs([
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_EC2_METADATA_SERVICE_ENDPOINT", NOWHERE),
        ("AWS_ENDPOINT_URL_STS", NOWHERE),
        ("AZURE_AUTHORITY_HOST", NOWHERE),
        ("AZURE_POD_IDENTITY_AUTHORITY_HOST", NOWHERE),
        ("CLOUDSDK_CONFIG", "/nonexistent"),
        ("GCE_METADATA_HOST", NOWHERE.trim_start_matches("http://")),
        ("no_proxy", "127.0.0.1,localhost"),
        ("NO_PROXY", "127.0.0.1,localhost"),
    ]);
}
