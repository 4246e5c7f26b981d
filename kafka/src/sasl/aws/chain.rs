//! Finds AWS credentials, in the order of AWS's Java client.
//!
//! The first source that is set up decides. If it fails, that is an error: going on would log in as someone else.

use std::time::{Duration, SystemTime};

use futures::FutureExt;
use futures::future::BoxFuture;
use reqsign_aws_v4::{
    AssumeRoleCredentialProvider, AssumeRoleWithWebIdentityCredentialProvider as WebIdentity, Credential,
    ECSCredentialProvider, EnvCredentialProvider, IMDSv2CredentialProvider, IMDSv2RegionProvider,
    ProcessCredentialProvider, Profile, ProfileCredentialProvider, RequestSigner, SSOCredentialProvider, SharedConfig,
    StaticCredentialProvider,
};
use reqsign_core::{Context, ProvideCredential, Signer};

use super::context::Machine;
use crate::sasl::Failure;
use crate::sasl::http::Http;
use crate::sasl::local::variable;
use crate::sasl::options::Options;
use crate::settings::{Parsed, Secret};

/// A broker refuses a second login on a connection under another session name, so it is never random.
const SESSION_NAME: &str = "aws-msk-iam-auth";
/// Keys that never expire are still read again, since a file may have been given new ones.
const READ_AGAIN_AFTER: Duration = Duration::from_secs(300);
const LONGEST_PROFILE_CHAIN: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Chain {
    http: Http,
    profile: Option<String>,
    role: Option<Role>,
    /// The id, the secret and the session token with which to assume the role.
    keys: Option<(Secret, Secret, Option<Secret>)>,
}

#[derive(Clone, Debug, PartialEq)]
struct Role {
    arn: String,
    session_name: Option<String>,
    external_id: Option<Secret>,
    sts_region: Option<String>,
    uses_fips: bool,
}

#[derive(Clone)]
pub(super) struct Identity {
    pub credential: Credential,
    /// Completes "signed with".
    pub origin: String,
}

impl Identity {
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        let Credential { access_key_id, secret_access_key, session_token, .. } = &self.credential;
        session_token.iter().chain([secret_access_key, access_key_id]).map(String::as_str)
    }
}

type Found = Result<Option<Identity>, Failure>;

impl Chain {
    pub fn parse(options: &Options) -> Parsed<Self> {
        options.refuse_slips(&["awsRoleArn", "awsProfileName"])?;
        let role = options.owned("awsRoleArn").map(|arn| Role {
            arn,
            session_name: options.owned("awsRoleSessionName"),
            external_id: options.secret("awsRoleExternalId"),
            sts_region: options.owned("awsStsRegion"),
            uses_fips: options.is_on("awsShouldUseFips"),
        });
        let keys = match (options.secret("awsRoleAccessKeyId"), options.secret("awsRoleSecretAccessKey")) {
            (Some(id), Some(secret)) if role.is_some() => Some((id, secret, options.secret("awsRoleSessionToken"))),
            (None, None) => None,
            _ => {
                return Err(options.error("awsRoleAccessKeyId and awsRoleSecretAccessKey go together, with awsRoleArn"));
            }
        };
        Ok(Self { http: Http::parse(options, &options.all)?, profile: options.owned("awsProfileName"), role, keys })
    }

    pub async fn identity(&self) -> Result<(Identity, Duration), Failure> {
        let search = Search::new(&self.http);
        let of_profile = match &self.profile {
            Some(name) => search.in_profile(Some(name.clone()), 0).await?,
            None => None,
        };
        let identity = match (of_profile, &self.role, &self.profile) {
            (Some(identity), ..) => identity,
            (None, Some(role), _) => search.assume(role, self.caller(&search).await?).await?,
            (None, None, Some(name)) => {
                return Err(format!("the AWS profile {name} is missing, or has no credentials").into());
            }
            (None, None, None) => search.by_default().await?,
        };
        let expiry = identity.credential.expires_in.map(|time| time.as_system_time().duration_since(SystemTime::now()));
        match expiry.unwrap_or(Ok(READ_AGAIN_AFTER)) {
            Ok(lifetime) => Ok((identity, lifetime)),
            Err(_) => Err(format!("{} have expired, or this machine's clock is ahead", identity.origin).into()),
        }
    }

    async fn caller(&self, search: &Search) -> Result<Identity, Failure> {
        let Some((id, secret, token)) = &self.keys else { return search.by_default().await };
        let credential = Credential {
            access_key_id: id.reveal().into(),
            secret_access_key: secret.reveal().into(),
            session_token: token.as_ref().map(|token| token.reveal().into()),
            expires_in: None,
        };
        Ok(Identity { credential, origin: "the keys in sasl.jaas.config".into() })
    }

    pub async fn default_region(&self, host: &str) -> Result<(String, Duration), Failure> {
        let Search { context, machine } = Search::new(&self.http);
        let config = self.profile.iter().fold(SharedConfig::new(), SharedConfig::with_profile);
        let lack =
            format!("the broker's name {host} shows no AWS region, and neither AWS_REGION nor a profile gives one");
        match config.with_imds(IMDSv2RegionProvider::new()).resolve_region(&context).await {
            Ok(region) => Ok((region.ok_or(lack)?, Duration::MAX)),
            Err(error) => Err(format!("{lack} ({})", machine.explain(&error, [])).into()),
        }
    }
}

struct Search {
    machine: Machine,
    context: Context,
}

impl Search {
    fn new(http: &Http) -> Self {
        let machine = Machine::new(http);
        Self { context: machine.context(), machine }
    }

    async fn by_default(&self) -> Result<Identity, Failure> {
        let of_pod = async {
            let (Some(arn), Some(file)) = (variable("AWS_ROLE_ARN"), variable("AWS_WEB_IDENTITY_TOKEN_FILE")) else {
                return Ok(None);
            };
            self.by_web_identity(&arn, &file, variable("AWS_ROLE_SESSION_NAME").as_deref()).await
        };
        let sources = [self.in_environment(), of_pod.boxed(), self.in_profile(None, 0), self.of_container()];
        for source in sources {
            if let Some(identity) = source.await? {
                return Ok(identity);
            }
        }
        let lack = "there are no AWS credentials in the environment, a web identity, a profile or a container";
        match self.of_instance().await {
            Ok(identity) => Ok(identity.ok_or(format!("{lack}, and the instance's are switched off"))?),
            Err(failure) => Err(failure.during(lack)),
        }
    }

    fn in_environment(&self) -> BoxFuture<'_, Found> {
        self.ask(EnvCredentialProvider::new(), "the keys in the environment".into()).boxed()
    }

    fn of_container(&self) -> BoxFuture<'_, Found> {
        self.ask(ECSCredentialProvider::new(), "the container's credentials".into()).boxed()
    }

    fn of_instance(&self) -> BoxFuture<'_, Found> {
        self.ask(IMDSv2CredentialProvider::new(), "the instance's credentials".into()).boxed()
    }

    async fn by_web_identity(&self, arn: &str, file: &str, session_name: Option<&str>) -> Found {
        let provider = WebIdentity::new().with_role_arn(arn).with_web_identity_token_file(file);
        let mut provider = provider.with_role_session_name(session_name.unwrap_or(SESSION_NAME).into());
        // A private network reaches only its own region's endpoint, which is what AWS's client calls.
        if let Some(region) = variable("AWS_REGION") {
            provider = provider.with_region(region).with_regional_sts_endpoint();
        }
        self.ask(provider, format!("the web identity's credentials for {arn}")).await
    }

    /// With no name, that of `AWS_PROFILE` or the default one.
    fn in_profile(&self, name: Option<String>, depth: usize) -> BoxFuture<'_, Found> {
        async move {
            let profile = name.iter().fold(SharedConfig::new(), SharedConfig::with_profile).load(&self.context).await;
            // The parser's words may quote a line with a key.
            let profile =
                profile.map_err(|error| format!("AWS's config or credentials file cannot be used: {error}"))?;
            let found = match (profile.get("role_arn"), profile.get("web_identity_token_file")) {
                (Some(arn), Some(file)) => self.by_web_identity(arn, file, profile.get("role_session_name")).await?,
                (Some(arn), None) => Some(self.assume_as_profile(&profile, arn, depth).await?),
                (None, _) => self.own_of_profile(&profile).await?,
            };
            match variable("AWS_PROFILE").filter(|_| name.is_none() && found.is_none() && profile.name() != "default") {
                Some(name) => {
                    Err(format!("the AWS profile {name}, which AWS_PROFILE names, is missing or has no credentials")
                        .into())
                }
                None => Ok(found),
            }
        }
        .boxed()
    }

    async fn own_of_profile(&self, profile: &Profile) -> Found {
        let (name, origin) = (profile.name(), format!("the credentials of the AWS profile {}", profile.name()));
        if profile.get("sso_account_id").is_some() {
            self.ask(SSOCredentialProvider::new().with_profile(name), origin).await
        } else if let Some(command) = profile.get("credential_process") {
            self.ask(ProcessCredentialProvider::new().with_command(command), origin).await
        } else {
            self.ask(ProfileCredentialProvider::new().with_profile(name), origin).await
        }
    }

    async fn assume_as_profile(&self, profile: &Profile, arn: &str, depth: usize) -> Result<Identity, Failure> {
        let caller = match (profile.get("source_profile"), profile.get("credential_source")) {
            (Some(source), None) if source == profile.name() => self.own_of_profile(profile).await?,
            (Some(source), None) if depth < LONGEST_PROFILE_CHAIN => {
                self.in_profile(Some(source.into()), depth + 1).await?
            }
            (None, Some("Environment")) => self.in_environment().await?,
            (None, Some("EcsContainer")) => self.of_container().await?,
            (None, Some("Ec2InstanceMetadata")) => self.of_instance().await?,
            _ => None,
        };
        let role = Role {
            arn: arn.into(),
            session_name: profile.get("role_session_name").map(str::to_owned),
            external_id: profile.get("external_id").map(Secret::new),
            sts_region: profile.region().map(str::to_owned),
            uses_fips: false,
        };
        let lack = format!(
            "the AWS profile {} has no source_profile or credential_source that gives credentials",
            profile.name()
        );
        self.assume(&role, caller.ok_or(lack)?).await
    }

    async fn assume(&self, role: &Role, caller: Identity) -> Result<Identity, Failure> {
        let Credential { access_key_id, secret_access_key, session_token, .. } = &caller.credential;
        let keys = StaticCredentialProvider::new(access_key_id, secret_access_key);
        let keys = session_token.iter().fold(keys, |keys, token| keys.with_session_token(token));
        let region = role.sts_region.as_deref().unwrap_or("us-east-1");
        let signer = Signer::new(self.context.clone(), keys, RequestSigner::new("sts", region));
        let mut provider = AssumeRoleCredentialProvider::new(role.arn.clone(), signer)
            .with_role_session_name(role.session_name.as_deref().unwrap_or(SESSION_NAME).into());
        if let Some(id) = &role.external_id {
            provider = provider.with_external_id(id.reveal().into());
        }
        if role.sts_region.is_some() {
            provider = provider.with_region(region.into()).with_regional_sts_endpoint();
        }
        // GovCloud's ordinary endpoints are its FIPS ones, and an endpoint that the user has set wins.
        if role.uses_fips && !region.starts_with("us-gov-") && variable("AWS_ENDPOINT_URL_STS").is_none() {
            provider = provider.with_sts_endpoint(format!("https://sts-fips.{region}.amazonaws.com"));
        }
        let attempt = format!("cannot assume the role {} with {}", role.arn, caller.origin);
        let credential = provider.provide_credential(&self.context).await;
        let credential = credential.map_err(|error| self.machine.explain(&error, caller.secrets()).during(&attempt))?;
        Ok(Identity {
            credential: credential.ok_or(attempt)?,
            origin: format!("the credentials of the role {}", role.arn),
        })
    }

    async fn ask(&self, provider: impl ProvideCredential<Credential = Credential>, origin: String) -> Found {
        match provider.provide_credential(&self.context).await {
            Ok(found) => {
                Ok(found.filter(|it| !it.access_key_id.is_empty()).map(|credential| Identity { credential, origin }))
            }
            Err(error) => Err(self.machine.explain(&error, []).during(&format!("cannot get {origin}"))),
        }
    }
}
