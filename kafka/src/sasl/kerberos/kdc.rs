//! Gets tickets from the KDCs, and says what their refusals mean.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use futures::FutureExt;
use rskrb5::ccache::CCache;
use rskrb5::client::{AsRepSession, AsReqOptions, Error, KdcProtocol, TgsReqOptions, TokioClient, TokioKdcTransport};
use rskrb5::keytab::Keytab;
use rskrb5::{Config, Principal};

use super::{Place, config};
use crate::connection::first_success;
use crate::sasl::Failure;
use crate::sasl::local::{read_small, variable};

pub(super) type Ticket = AsRepSession;

/// AES, the best first. Java has refused the older ciphers since release 17.
const CIPHERS: [i32; 4] = [18, 17, 20, 19];
const UNKNOWN_SERVICE: i32 = 7;
const PATIENCE: Duration = Duration::from_secs(5);
const MOST_ORDERS: usize = 4;

pub(super) struct Kdc {
    config: Config,
    transport: TokioKdcTransport,
}

pub(super) struct Keys {
    client: Principal,
    keytab: Keytab,
    path: PathBuf,
    ciphers: Vec<i32>,
}

impl Kdc {
    pub fn from_files() -> Result<Self, String> {
        Ok(Self { config: config::load()?, transport: TokioKdcTransport::new().with_timeout(PATIENCE) })
    }

    fn principal(&self, text: &str) -> Result<Principal, String> {
        let (name, realm) = text.rsplit_once('@').unwrap_or((text, &self.config.libdefaults.default_realm));
        if realm.is_empty() {
            return Err(format!("the principal {text} has no realm, and krb5.conf has no default_realm"));
        }
        Ok(Principal { components: name.split('/').map(str::to_owned).collect(), ..Principal::user(realm, name) })
    }

    pub fn keys(&self, place: &Place, principal: &str) -> Result<Keys, String> {
        let client = self.principal(principal)?;
        let path =
            place.file(|| variable("KRB5_KTNAME").unwrap_or(self.config.libdefaults.default_keytab_name.clone()))?;
        let keytab = Keytab::parse(&read_small(&path)?)
            .map_err(|cause| format!("{} is not a keytab: {cause}", path.display()))?;
        let is_ours = |it: &&rskrb5::keytab::Entry| {
            (&it.principal.realm, &it.principal.components) == (&client.realm, &client.components)
        };
        let has = |cipher: &i32| keytab.entries().iter().filter(is_ours).any(|entry| entry.key.etype == *cipher);
        let ciphers = Vec::from_iter(CIPHERS.into_iter().filter(has));
        if ciphers.is_empty() {
            let names = std::collections::BTreeSet::from_iter(
                keytab.entries().iter().map(|it| it.principal.principal_string()),
            );
            let names = Vec::from_iter(names.into_iter().take(10)).join(", ");
            return Err(format!(
                "the keytab {} has no AES key for {}; it has keys for [{names}]",
                path.display(),
                name(&client)
            ));
        }
        Ok(Keys { client, keytab, path, ciphers })
    }

    pub async fn log_in(&self, Keys { client, keytab, path, ciphers }: Keys) -> Result<Ticket, Failure> {
        let mut options = AsReqOptions::from_libdefaults(SystemTime::now(), nonce(), &self.config.libdefaults);
        // The KDC takes the first that suits for its reply, and another for the session if it must.
        options.etypes =
            ciphers.iter().copied().chain(CIPHERS.into_iter().filter(|it| !ciphers.contains(it))).collect();
        let (client, keytab, options) = (&client, &keytab, &options);
        let ticket = self.ask_any(|config, protocol| async move {
            self.transport
                .login_tgt_with_keytab_config(&config, protocol, client.clone(), keytab, options.clone())
                .await
        });
        ticket.await.map_err(|error| explain(&error, &format!("{} with the keytab {}", name(client), path.display())))
    }

    /// The ticket-granting ticket in a cache, which may have expired.
    pub fn cached(&self, place: &Place, principal: Option<&str>) -> Result<(Ticket, PathBuf), String> {
        let uid = std::fs::metadata("/proc/self").map(|it| it.uid()).unwrap_or_default().to_string();
        let configured = Some(self.config.libdefaults.default_ccache_name.clone()).filter(|name| !name.is_empty());
        let default =
            || variable("KRB5CCNAME").or(configured).unwrap_or("/tmp/krb5cc_%{uid}".into()).replace("%{uid}", &uid);
        let path = place.file(default)?;
        let faulty = |fault: String| format!("the ticket cache {} {fault}", path.display());
        let cache = CCache::parse(&read_small(&path)?).map_err(|cause| faulty(format!("is damaged: {cause}")))?;
        let ticket = TokioClient::from_ccache(self.config.clone(), KdcProtocol::Auto, &cache).tgt_session().cloned();
        let ticket = ticket.ok_or_else(|| faulty("has no ticket-granting ticket; run kinit".into()))?;
        match principal.map(|it| self.principal(it)).transpose()?.filter(|it| name(it) != name(&ticket.client)) {
            Some(wanted) => Err(faulty(format!("is for {}, and not for {}", name(&ticket.client), name(&wanted)))),
            None => Ok((ticket, path)),
        }
    }

    pub async fn renew(&self, tgt: &Ticket) -> Result<Ticket, Failure> {
        let ticket = self.ask_any(|config, protocol| async move {
            self.transport.renew_tgt_with_config(&config, protocol, tgt, self.options()).await
        });
        ticket.await.map_err(|error| explain(&error, &format!("the renewal for {}", name(&tgt.client))))
    }

    /// Like Java, it takes the host's name as it is, and does not ask DNS for another.
    pub async fn for_service(&self, tgt: &Ticket, service: &str, host: &str) -> Result<Ticket, Failure> {
        let host = host.to_lowercase();
        let in_realm = async |realm: &str| {
            let wanted = Principal { components: vec![service.into(), host.clone()], ..Principal::tgt_service(realm) };
            let (wanted, subject) = (&wanted, format!("a ticket for {}", name(&wanted)));
            let ticket = self.ask_any(|config, protocol| async move {
                self.transport
                    .get_service_ticket_with_referrals(&config, protocol, tgt, wanted.clone(), self.options())
                    .await
            });
            ticket.await.map_err(|error| {
                (matches!(&error, Error::Kdc(it) if it.error_code == UNKNOWN_SERVICE), explain(&error, &subject))
            })
        };
        let (mapped, default) = (self.config.resolve_realm(&host), &self.config.libdefaults.default_realm);
        match in_realm(mapped.unwrap_or(&tgt.client.realm)).await {
            // Java looks only there, which fails a second cluster in another realm.
            Err((true, failure)) if mapped.is_none() && !default.is_empty() && *default != tgt.client.realm => {
                in_realm(default).await.map_err(|_| failure)
            }
            outcome => outcome.map_err(|(_, failure)| failure),
        }
    }

    /// The library asks the KDCs in turn, and waits out each silent one for every message. So several orders run side by
    /// side, and then again without UDP.
    async fn ask_any<F>(&self, ask: impl Fn(Config, KdcProtocol) -> F) -> Result<Ticket, Error>
    where
        F: Future<Output = Result<Ticket, Error>>,
    {
        let orders = self.config.realms.iter().map(|realm| realm.kdc.len()).max().unwrap_or(0).clamp(1, MOST_ORDERS);
        let mut attempts = Vec::new();
        for (protocol, first) in
            [KdcProtocol::Auto, KdcProtocol::Tcp].into_iter().flat_map(|it| (0..orders).map(move |first| (it, first)))
        {
            let mut config = self.config.clone();
            config
                .realms
                .iter_mut()
                .filter(|realm| first < realm.kdc.len())
                .for_each(|realm| realm.kdc.rotate_left(first));
            attempts.push(ask(config, protocol).map(|answer| match answer {
                Err(error) if is_silence(&error) => {
                    Err(crate::Error::Unreachable { place: String::new(), cause: error.to_string() })
                }
                answer => Ok(answer),
            }));
        }
        first_success("", attempts).await.unwrap_or_else(|silence| match silence {
            crate::Error::Unreachable { cause, .. } => Err(Error::Io(std::io::Error::other(cause))),
            other => Err(Error::Transport(other.to_string())),
        })
    }

    fn options(&self) -> TgsReqOptions {
        let mut options = TgsReqOptions::from_libdefaults(SystemTime::now(), nonce(), &self.config.libdefaults);
        options.etypes = CIPHERS.into();
        options
    }
}

impl Place {
    fn file(&self, default: impl FnOnce() -> String) -> Result<PathBuf, String> {
        let name = match self {
            Self::Named(path) => path.to_string_lossy().into_owned(),
            Self::Default => default(),
        };
        match name.split_once(':').filter(|(kind, _)| kind.chars().all(|letter| letter.is_ascii_alphabetic())) {
            Some((kind, path)) if kind.eq_ignore_ascii_case("FILE") => Ok(path.into()),
            Some((kind, _)) => Err(format!("{name} is of the type {kind}, and Tain, like Java, reads only files")),
            None => Ok(name.into()),
        }
    }
}

pub(super) fn name(principal: &Principal) -> String {
    format!("{}@{}", principal.name(), principal.realm)
}

/// Some KDCs take it for a signed number.
fn nonce() -> u32 {
    uuid::Uuid::new_v4().as_fields().0 >> 1
}

fn is_silence(error: &Error) -> bool {
    matches!(
        error,
        Error::Io(_) | Error::TransportTimeout(_) | Error::KdcEndpointFailures { .. } | Error::DnsSrvLookup { .. }
    )
}

fn explain(error: &Error, subject: &str) -> Failure {
    let cause = match error {
        Error::Kdc(refusal) => match refusal.error_code {
            6 => "the KDC does not know that principal".into(),
            UNKNOWN_SERVICE => {
                "the KDC does not know that service; see sasl.kerberos.service.name and the broker's name".into()
            }
            1 | 18 | 23 => "the account has expired, or is locked".into(),
            14 => "the KDC has no AES key for it".into(),
            24 | 31 => "the key is wrong, or out of date".into(),
            32 => "the ticket has expired".into(),
            // A clock that is far behind asks for a ticket that would have ended already.
            11 | 33 | 37 => {
                let skew = refusal.stime.duration_since(SystemTime::now()).unwrap_or_else(|behind| behind.duration());
                format!("clock skew: this machine's clock differs from the KDC's by {} s", skew.as_secs())
            }
            code => format!(
                "the KDC answered with error {code} {}",
                refusal.text.as_deref().unwrap_or_default().escape_debug()
            ),
        },
        Error::Crypto(_) | Error::Keytab(_) => "the key is wrong, or out of date".into(),
        Error::Io(cause) => return Failure::Unreachable { issuer: "KDC".into(), cause: cause.to_string() },
        other => other.to_string(),
    };
    Failure::Lasting(format!("Kerberos refuses {subject}: {cause}"))
}
