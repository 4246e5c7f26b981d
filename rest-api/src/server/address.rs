//! Where a worker listens, and the address that it gives to others.

use std::fmt;
use std::net::{IpAddr, ToSocketAddrs};
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    Http,
    Https,
}

impl FromStr for Scheme {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.to_ascii_lowercase().as_str() {
            "http" => Ok(Self::Http),
            "https" => Ok(Self::Https),
            _ => Err(format!("the protocol must be http or https, not {text}")),
        }
    }
}

impl fmt::Display for Scheme {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Http => "http",
            Self::Https => "https",
        })
    }
}

/// One entry of `listeners`, such as `https://:8443` or `http://[::1]:8083`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListenAddress {
    pub scheme: Scheme,
    /// Without brackets. Empty means every interface.
    pub host: String,
    /// 0 means any free port.
    pub port: u16,
}

impl ListenAddress {
    pub(super) fn authority(&self) -> String {
        let Self { host, port, .. } = self;
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    }

    fn is_every_interface(&self) -> bool {
        self.host.is_empty() || self.host.parse().is_ok_and(|address: IpAddr| address.is_unspecified())
    }
}

impl FromStr for ListenAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let malformed = || format!("{text} is not of the form protocol://host:port");
        let (scheme, authority) = text.split_once("://").ok_or_else(malformed)?;
        let (host, port) = authority.trim_end_matches('/').rsplit_once(':').ok_or_else(malformed)?;
        Ok(Self {
            scheme: scheme.parse()?,
            host: Advertised::host(host)?,
            port: port.parse().map_err(|_| format!("the port of {text} is not a number up to 65535"))?,
        })
    }
}

impl fmt::Display for ListenAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.scheme, self.authority())
    }
}

/// The parts of the advertised address that the user set.
#[derive(Clone, Debug, Default)]
pub struct Advertised {
    pub scheme: Option<Scheme>,
    pub host: Option<String>,
    pub port: Option<u16>,
}

impl Advertised {
    /// A host name or an IP address, less any brackets.
    pub fn host(text: &str) -> Result<String, String> {
        let host = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
        let is_name = host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        if is_name || host.parse::<IpAddr>().is_ok() {
            return Ok(host.to_owned());
        }
        Err(format!("{text} is not a host name or an IP address"))
    }

    /// Takes the rest from the first listener of the scheme, which is http if any listener is.
    pub(super) fn complete(&self, bound: &[ListenAddress]) -> ListenAddress {
        let first = |scheme| bound.iter().find(|address| address.scheme == scheme);
        let listener = first(self.scheme.unwrap_or(Scheme::Http)).or(bound.first());
        let listener_host = listener.filter(|address| !address.is_every_interface()).map(|address| &address.host);
        ListenAddress {
            scheme: self.scheme.or(listener.map(|address| address.scheme)).unwrap_or(Scheme::Http),
            host: self.host.as_ref().or(listener_host).cloned().unwrap_or_else(local_host),
            port: self.port.or(listener.map(|address| address.port)).unwrap_or_default(),
        }
    }
}

/// The address that this machine's name resolves to, as Java advertises: in a container, the name
/// itself means nothing to other hosts.
fn local_host() -> String {
    let name = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let addresses = (name.as_str(), 0).to_socket_addrs().into_iter().flatten().map(|address| address.ip());
    let best = addresses.min_by_key(|address| (address.is_ipv6(), address.is_loopback()));
    best.map_or(name, |address| address.to_string())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn advertised(set: Advertised, listeners: &[&str]) -> String {
        set.complete(&listeners.iter().map(|text| text.parse().unwrap()).collect::<Vec<_>>()).to_string()
    }

    #[test]
    fn the_advertised_address_prefers_http_and_then_what_is_set() {
        let both = ["HTTPS://secure:1", "http://[::1]:2", "http://other:3"];
        assert_eq!(advertised(Advertised::default(), &both), "http://[::1]:2");
        assert_eq!(advertised(Advertised::default(), &both[..1]), "https://secure:1");
        let https = Advertised { scheme: Some(Scheme::Https), ..Advertised::default() };
        assert_eq!(advertised(https, &both), "https://secure:1");
        let behind_proxy = Advertised { scheme: Some(Scheme::Https), host: Some("proxy".into()), port: Some(443) };
        assert_eq!(advertised(behind_proxy, &["http://:8083"]), "https://proxy:443");
    }

    #[test]
    fn a_malformed_listener_is_refused_with_its_fault() {
        for (text, fault) in [
            ("localhost:8083", "not of the form"),
            ("http://localhost", "not of the form"),
            ("PLAINTEXT://:9092", "http or https"),
            ("http://:80830", "up to 65535"),
            ("http://a b:1", "not a host name"),
        ] {
            let error = text.parse::<ListenAddress>().unwrap_err();
            assert!(error.contains(fault), "{text}: {error}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_address_survives_its_text(host in prop_oneof!["[a-z0-9.-]{0,12}", any::<IpAddr>().prop_map(|ip| ip.to_string())], port: u16) {
            let address = ListenAddress { scheme: Scheme::Https, host, port };
            prop_assert_eq!(address.to_string().parse(), Ok(address));
        }
    }
}
