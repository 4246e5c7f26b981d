//! Presigns the one request that MSK asks for, by AWS's Signature Version 4.

use jiff::Timestamp;
use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::sha::sha256;
use openssl::sign::Signer;
use reqsign_aws_v4::Credential;

use crate::sasl::http::uri_encode;

const ALGORITHM: &str = "AWS4-HMAC-SHA256";

pub(super) type Query = Vec<(&'static str, String)>;

pub(super) fn presign(credential: &Credential, host: &str, region: &str, at: Timestamp) -> Result<Query, ErrorStack> {
    let (day, time) = (at.strftime("%Y%m%d").to_string(), at.strftime("%Y%m%dT%H%M%SZ").to_string());
    let scope = [day.as_str(), region, "kafka-cluster", "aws4_request"];
    let mut query = vec![
        ("Action", "kafka-cluster:Connect".into()),
        ("X-Amz-Algorithm", ALGORITHM.into()),
        ("X-Amz-Credential", format!("{}/{}", credential.access_key_id, scope.join("/"))),
        ("X-Amz-Date", time.clone()),
        ("X-Amz-Expires", "900".into()),
        ("X-Amz-SignedHeaders", "host".into()),
    ];
    query.extend(
        credential.session_token.clone().filter(|it| !it.is_empty()).map(|token| ("X-Amz-Security-Token", token)),
    );
    query.sort();
    let request = format!("GET\n/\n{}\nhost:{host}\n\nhost\n{}", encode(&query), hex(&sha256(b"")));
    let signed = format!("{ALGORITHM}\n{time}\n{}\n{}", scope.join("/"), hex(&sha256(request.as_bytes())));
    let secret = format!("AWS4{}", credential.secret_access_key).into_bytes();
    let mut steps = scope.into_iter().chain([signed.as_str()]);
    let signature = steps.try_fold(secret, |key, text| hmac(MessageDigest::sha256(), &key, text.as_bytes()))?;
    query.push(("X-Amz-Signature", hex(&signature)));
    Ok(query)
}

pub(super) fn encode(query: &Query) -> String {
    Vec::from_iter(query.iter().map(|(name, value)| format!("{name}={}", uri_encode(value)))).join("&")
}

pub(super) fn hmac(digest: MessageDigest, key: &[u8], message: &[u8]) -> Result<Vec<u8>, ErrorStack> {
    Signer::new(digest, &*PKey::hmac(key)?)?.sign_oneshot_to_vec(message)
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
