//! A request for another worker's API, and its answer, as the bodies of a sealed peer call.
//!
//! Each is one line of JSON and then the body. The caller's password travels inside, so the other worker applies its
//! own users and rights, and the network sees neither that nor the config.

use std::collections::BTreeMap;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, LOCATION};
use axum::http::{HeaderMap, HeaderName, Method, Request, Response};
use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tower::ServiceExt;

use crate::limits;
use crate::routes::Api;

const REQUEST_HEADERS: [HeaderName; 2] = [AUTHORIZATION, CONTENT_TYPE];
const RESPONSE_HEADERS: [HeaderName; 2] = [CONTENT_TYPE, LOCATION];

#[derive(Serialize, Deserialize)]
struct RequestHead {
    method: String,
    uri: String,
    headers: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
struct ResponseHead {
    status: u16,
    headers: BTreeMap<String, String>,
}

/// Puts a request to the same flow's worker at `url`. `route` holds the query too.
pub(crate) async fn send(
    api: &Api,
    url: &str,
    method: &Method,
    route: &str,
    headers: &HeaderMap,
    body: &[u8],
) -> Result<Response<Bytes>, String> {
    let uri = format!("{}{route}", api.addressee.base);
    let head = RequestHead { method: method.to_string(), uri, headers: only(headers, &REQUEST_HEADERS) };
    let answer = api.addressee.worker.call_api(&api.site.http, url, &encode(&head, body)?).await?;
    let (ResponseHead { status, headers }, body) = decode(answer)?;
    let response = headers.iter().fold(Response::builder(), |response, (name, value)| response.header(name, value));
    response.status(status).body(body).map_err(|error| error.to_string())
}

/// This process's API, for the requests that other workers forward.
#[derive(Clone)]
pub struct ForwardedApi(pub(crate) Router);

impl ForwardedApi {
    /// Fails if `request` is no forwarded request.
    pub async fn answer(&self, request: Vec<u8>) -> Result<Vec<u8>, String> {
        let (RequestHead { method, uri, headers }, body) = decode(request)?;
        let request = headers.iter().fold(Request::builder(), |request, (name, value)| request.header(name, value));
        let request = request.method(&*method).uri(uri).body(Body::from(body)).map_err(|error| error.to_string())?;
        let Ok(response) = self.0.clone().oneshot(request).await;
        let (head, body) = response.into_parts();
        let body = to_bytes(body, limits::RESPONSE_BYTES).await;
        let body = body.map_err(|_| format!("the answer is over the limit of {} bytes", limits::RESPONSE_BYTES))?;
        encode(&ResponseHead { status: head.status.as_u16(), headers: only(&head.headers, &RESPONSE_HEADERS) }, &body)
    }
}

fn only(headers: &HeaderMap, names: &[HeaderName]) -> BTreeMap<String, String> {
    names.iter().filter_map(|name| Some((name.to_string(), headers.get(name)?.to_str().ok()?.to_owned()))).collect()
}

fn encode(head: &impl Serialize, body: &[u8]) -> Result<Vec<u8>, String> {
    let head = serde_json::to_vec(head).map_err(|error| error.to_string())?;
    Ok([&head, &b"\n"[..], body].concat())
}

/// Says no more of a fault, since serde's message may quote a password.
fn decode<H: DeserializeOwned>(message: Vec<u8>) -> Result<(H, Bytes), String> {
    let end = message.iter().position(|&byte| byte == b'\n');
    let head = end.and_then(|end| Some((serde_json::from_slice(&message[..end]).ok()?, end)));
    let (head, end) = head.ok_or("it does not start with the expected line of JSON")?;
    Ok((head, Bytes::from(message).slice(end + 1..)))
}

#[cfg(test)]
mod tests {
    use axum::routing::put;
    use proptest::prelude::*;

    use super::*;

    #[tokio::test]
    async fn a_request_and_its_answer_have_these_bytes() {
        let echo = async |headers: HeaderMap, body: Bytes| ([(LOCATION, headers[AUTHORIZATION].clone())], body);
        let api = ForwardedApi(Router::new().route("/a", put(echo)));
        let request = "{\"method\":\"PUT\",\"uri\":\"/a?b\",\"headers\":{\"authorization\":\"c\"}}\nd\ne";
        assert_eq!(
            String::from_utf8(api.answer(request.into()).await.unwrap()).unwrap(),
            "{\"status\":200,\"headers\":{\"content-type\":\"application/octet-stream\",\"location\":\"c\"}}\nd\ne"
        );
        assert!(api.answer(b"{}".into()).await.is_err());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_head_and_body_survive(head: String, body: Vec<u8>) {
            prop_assert_eq!(decode(encode(&head, &body).unwrap()), Ok((head, body.into())));
        }
    }
}
