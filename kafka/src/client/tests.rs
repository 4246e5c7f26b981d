//! Finding a cluster whose addresses have gone stale.

use tokio::net::TcpListener;

use super::*;
use crate::scripted::{Script, listen, settings};

/// Answers as the one-letter cluster `id`, whose only broker is at `advertised`.
fn serve(listener: TcpListener, id: u8, advertised: &str) {
    let port: i32 = advertised.rsplit_once(':').unwrap().1.parse().unwrap();
    let broker = [&b"\0\0\0\x01\0\0\0\0\0\x09127.0.0.1"[..], &port.to_be_bytes(), b"\xff\xff"].concat();
    let reply = [&[0; 4][..], &broker, &[0, 1, id], &[0; 8]].concat();
    tokio::spawn(async move {
        loop {
            let Some(mut script) = Script::accept(&listener).await else { continue };
            while let Some((correlation_id, _)) = script.read().await {
                script.reply(correlation_id, &reply).await;
            }
        }
    });
}

/// A client that once saw the cluster `id` with its broker at `remembered`, and whose bootstrap server is in `a`.
async fn client_that_knew(id: &str, remembered: &str) -> Client {
    let (bootstrap, address) = listen().await;
    serve(bootstrap, b'a', &address);
    let client = Client::new("test", settings(&address, &[("request.timeout.ms", "3600000")]));
    *client.known() = Known {
        cluster_id: Some(id.into()),
        addresses: [(0, remembered.into())].into(),
        contact: None,
        ..Known::default()
    };
    client
}

async fn assert_finds_its_way_home(client: Client) {
    assert_eq!(client.metadata(None).await.unwrap().cluster_id, "a");
    assert_eq!(client.address_of(0).await.unwrap(), client.settings().bootstrap_servers[0]);
}

#[tokio::test]
async fn a_silent_broker_does_not_hold_up_the_bootstrap_list() {
    let (_never_accepts, remembered) = listen().await;
    assert_finds_its_way_home(client_that_knew("a", &remembered).await).await;
}

#[tokio::test]
async fn an_address_that_went_to_another_cluster_is_dropped() {
    let (stranger, remembered) = listen().await;
    serve(stranger, b'b', &remembered);
    assert_finds_its_way_home(client_that_knew("a", &remembered).await).await;
}

#[tokio::test]
async fn a_rebuilt_cluster_is_followed() {
    let (_never_accepts, remembered) = listen().await;
    assert_finds_its_way_home(client_that_knew("old", &remembered).await).await;
}
