//! MSK's IAM login, in both forms, with each source of credentials.

use std::sync::LazyLock;

use super::cloud_broker::{IAM, cloud_broker, credentials, register};
use super::*;

const MODULE: &str = "software.amazon.msk.auth.iam.IAMLoginModule";
const ROLE: &str = "arn:aws:iam::123456789012:role/mirror";

fn iam(options: &str) -> Client<'static> {
    let client = Client::new(cloud_broker(), "CLOUD", IAM).jaas(MODULE, options).variable("AWS_REGION", "eu-west-1");
    client.with("sasl.client.callback.handler.class", MODULE.replace("LoginModule", "ClientCallbackHandler"))
}

fn as_token(options: &str) -> Client<'static> {
    let handler = MODULE.replace("LoginModule", "OAuthBearerLoginCallbackHandler");
    let client = iam("").with("sasl.mechanism", "OAUTHBEARER").jaas(OAUTH_MODULE, options);
    client.with("sasl.client.callback.handler.class", &handler).handled_by(&handler)
}

/// In the form of a container's and an instance's answer.
fn temporary(principal: &str, lifetime: Duration) -> Value {
    let (id, secret, token) = (unique("ASIAhunter2TEMP").replace('-', ""), "secret/hunter2+", "session/hunter2+==");
    let expiry = register(&id, json!({"secret": secret, "token": token, "principal": principal}), lifetime);
    json!({"Code": "Success", "AccessKeyId": id, "SecretAccessKey": secret, "Token": token, "Expiration": expiry})
}

fn permanent() -> [String; 2] {
    let (id, secret) = (unique("AKIAhunter2USER").replace('-', ""), "secret/hunter2+");
    register(&id, json!({"secret": secret, "principal": "user"}), AN_HOUR);
    [id, secret.into()]
}

impl Client<'_> {
    fn with_keys(self, [id, secret]: [String; 2]) -> Self {
        self.variable("AWS_ACCESS_KEY_ID", id).variable("AWS_SECRET_ACCESS_KEY", secret)
    }

    fn in_container(self, service: &Service) -> Self {
        let client =
            self.variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", scratch_file("token", "pod-hunter2").display());
        client.variable("AWS_CONTAINER_CREDENTIALS_FULL_URI", format!("{}/v1/credentials", service.url))
    }

    fn by_web_identity(self, role: &str) -> Self {
        let file = scratch_file("token", "web-hunter2");
        self.variable("AWS_ROLE_ARN", role).variable("AWS_WEB_IDENTITY_TOKEN_FILE", file.display())
    }

    fn with_profiles(self, text: &str) -> Self {
        self.variable("AWS_CONFIG_FILE", scratch_file("config", text).display())
    }
}

/// As on EKS, each credential has another session name.
fn container(lifetime: Duration) -> Service {
    Service::start(move |call| match call.header("authorization") {
        "pod-hunter2" => (200, temporary(&unique("session"), lifetime).to_string()),
        _ => (401, String::new()),
    })
}

/// Moto issues the credentials. In front of it they are shortened and made known to the broker, and one role is denied.
fn sts(lifetime: Duration) -> Service {
    static MOTO: LazyLock<(Process, Http)> = LazyLock::new(|| {
        let (port, mut python) = (free_port(), crate::rest::clients::interpreter());
        python.args(["-m", "moto.server", "-H", "127.0.0.1", "-p", &port.to_string()]);
        let moto = (Process::start("moto", python), Http::new(format!("http://127.0.0.1:{port}")));
        wait_for("moto to answer", || moto.1.poll("/moto-api/data.json"));
        moto
    });
    LazyLock::force(&MOTO);
    Service::start(move |call| {
        if call.field("RoleArn").ends_with("forbidden") {
            return (
                403,
                "<ErrorResponse><Error><Code>AccessDenied</Code><Message>no</Message></Error></ErrorResponse>".into(),
            );
        }
        let form = call.target.split_once('?').map_or(&*call.body, |(_, query)| query);
        let signature =
            "Authorization: AWS4-HMAC-SHA256 Credential=any/20260101/us-east-1/sts/aws4_request, Signature=x";
        let reply =
            run(Command::new("curl").args(["-sSf", "--noproxy", "*", "-H", signature, "-d", form, MOTO.1.url()]))
                .success();
        let field = |name: &str| reply.split(&format!("{name}>")).nth(1).unwrap().trim_end_matches("</").to_owned();
        let credential =
            json!({"secret": field("SecretAccessKey"), "token": field("SessionToken"), "principal": field("Arn")});
        (200, reply.replace(&field("Expiration"), &register(&field("AccessKeyId"), credential, lifetime)))
    })
}

#[test]
#[ignore = "--compat"]
fn the_broker_takes_the_logins_of_aws_own_client() {
    iam("").with_keys(permanent()).assert_java_logs_in();
    as_token("").in_container(&container(AN_HOUR)).assert_java_logs_in();
}

#[test]
fn a_containers_credentials_rotate_under_load_though_the_principal_changes() {
    let container = container(BRIEF);
    iam("").in_container(&container).assert_mirrors_across_expiry(|| container.served().len());
}

#[test]
fn an_instances_credentials_rotate_under_load_in_the_form_of_tokens() {
    let instance = Service::start(|call| match (&*call.method, call.target.rsplit('/').next().unwrap()) {
        ("PUT", "token") => (200, "imds".into()),
        _ if call.header("x-aws-ec2-metadata-token") != "imds" => (401, String::new()),
        (_, "") => (200, "mirror".into()),
        (_, "mirror") => (200, temporary("instance", BRIEF).to_string()),
        _ => (404, String::new()),
    });
    let client = as_token("").variable("AWS_EC2_METADATA_DISABLED", false);
    // A metadata service is never called through a proxy.
    let client = client.variable("http_proxy", "http://127.0.0.1:9").variable("no_proxy", "").variable("NO_PROXY", "");
    let issued = || instance.served().iter().filter(|call| call.target.ends_with("mirror")).count();
    client.variable("AWS_EC2_METADATA_SERVICE_ENDPOINT", &instance.url).assert_mirrors_across_expiry(issued);
}

#[test]
#[ignore = "--compat"]
fn a_role_and_a_web_identity_are_assumed_again_under_load() {
    let sts = sts(BRIEF);
    let [id, secret] = permanent();
    let keys = format!("awsRoleAccessKeyId='{id}' awsRoleSecretAccessKey='{secret}'");
    let by_role = iam(&format!("awsRoleArn='{ROLE}-a' awsRoleExternalId=hunter2 awsStsRegion='eu-west-2' {keys}"));
    let by_pod = as_token("").by_web_identity(ROLE).variable("AWS_ENDPOINT_URL_STS", &sts.url);
    let calls = |action: &str| Vec::from_iter(sts.served().into_iter().filter(|call| call.field("Action") == action));

    let have_expired = || calls("AssumeRole").len() >= 4 && calls("AssumeRoleWithWebIdentity").len() >= 4;
    by_role.mirror_to(&by_pod).assert_exact_beyond("a fourth credential of each", have_expired);

    let assumed = &calls("AssumeRole")[0];
    assert_eq!(["ExternalId", "RoleSessionName"].map(|it| assumed.field(it)), ["hunter2", "aws-msk-iam-auth"]);
    assert!(
        assumed.header("authorization").contains(&id) && assumed.header("authorization").contains("/eu-west-2/sts/")
    );
    assert_eq!(calls("AssumeRoleWithWebIdentity")[0].field("WebIdentityToken"), "web-hunter2");
}

#[test]
#[ignore = "--compat"]
fn a_role_that_cannot_be_assumed_is_an_error_though_another_identity_would_do() {
    let (sts, forbidden, [id, secret]) = (sts(AN_HOUR), ROLE.replace("mirror", "forbidden"), permanent());
    let willing =
        |client: Client<'static>| client.variable("AWS_ENDPOINT_URL_STS", &sts.url).in_container(&container(AN_HOUR));
    let profiles = |role: &str| {
        format!(
            "[default]\nrole_arn={role}\nsource_profile=me\n[profile me]\naws_access_key_id={id}\naws_secret_access_key={secret}"
        )
    };

    willing(iam("")).with_profiles(&profiles(ROLE)).assert_logs_in();
    assert!(sts.served()[0].header("authorization").contains(&id));
    for client in [
        iam(&format!("awsRoleArn='{forbidden}'")),
        iam("").by_web_identity(&forbidden),
        iam("").with_profiles(&profiles(&forbidden)),
    ] {
        willing(client).assert_refused(&[&forbidden, "AccessDenied"]);
    }
}

#[test]
fn keys_come_from_the_environment_a_profile_or_its_process() {
    let [id, secret] = permanent();
    let printed = json!({"Version": 1, "AccessKeyId": id, "SecretAccessKey": secret}).to_string();
    let profiles = format!(
        "[profile keys]\r\nregion = eu-west-1\r\naws_access_key_id = {id} # ours\r\naws_secret_access_key = {secret}\r\n\
         [profile process]\r\ncredential_process = cat {}\r\n",
        scratch_file("printed", printed).display()
    );
    iam("").with_keys([id, secret]).assert_logs_in();
    iam("awsProfileName=keys").with_profiles(&profiles).variable("AWS_REGION", "").assert_logs_in();
    iam("").with_profiles(&profiles).variable("AWS_PROFILE", "process").assert_logs_in();
    for client in [iam("awsProfileName=typo"), iam("").variable("AWS_PROFILE", "typo")] {
        client.with_profiles(&profiles).in_container(&container(AN_HOUR)).assert_refused(&["profile typo", "missing"]);
    }
}

#[test]
fn a_login_that_is_throttled_is_tried_again() {
    let keys = permanent();
    let once = credentials().join(format!("{}.throttled", keys[0]));
    std::fs::write(&once, "").unwrap();
    iam("").with_keys(keys).assert_logs_in();
    assert!(!once.exists());
}

#[test]
fn check_names_what_is_wrong_with_an_iam_login() {
    let known = |client: Client<'static>| client.with_keys(permanent());
    iam("").assert_refused(&["there are no AWS credentials"]);
    iam("")
        .with_keys(["AKIAhunter2".into(), "hunter2".into()])
        .assert_refused(&["Access denied", "the keys in the environment"]);
    iam("").with_profiles("[default\naws_secret_access_key hunter2").assert_refused(&["config or credentials file"]);
    iam("").in_container(&container(Duration::ZERO)).assert_refused(&["the container's credentials have expired"]);
    known(iam(""))
        .variable("AWS_REGION", "us-east-2")
        .assert_refused(&["valid region", "signed for the region us-east-2"]);
    known(as_token("")).variable("AWS_REGION", "us-east-2").assert_refused(&["signed for the region us-east-2"]);
    known(iam("")).variable("AWS_REGION", "").assert_refused(&["shows no AWS region"]);
    known(iam("")).assert_refused_an_hour_ahead(&["Signature expired", "this machine's clock"]);
}
