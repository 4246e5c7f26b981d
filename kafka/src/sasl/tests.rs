use crate::{ClientSettings, SettingsError};

const PLAIN: &str = "org.apache.kafka.common.security.plain.PlainLoginModule required username=me password='hunter2';";

fn parse(mechanism: &str, jaas: &str, more: &[(&str, &str)]) -> Result<ClientSettings, SettingsError> {
    let pairs = [
        ("bootstrap.servers", "kafka:9092"),
        ("security.protocol", "sasl_ssl"),
        ("sasl.mechanism", mechanism),
        ("sasl.jaas.config", jaas),
    ];
    ClientSettings::parse(&pairs.iter().chain(more).map(|(key, value)| (key.to_string(), value.to_string())).collect())
}

#[test]
fn what_cannot_work_is_refused_with_the_reason() {
    let handler = [("sasl.login.callback.handler.class", "com.example.VaultHandler")];
    let strimzi = [(handler[0].0, "io.strimzi.kafka.oauth.client.JaasClientOauthLoginCallbackHandler")];
    let (service, oauth) = ([("sasl.kerberos.service.name", "kafka")], "OAuthBearerLoginModule required;");
    for (refusal, name) in [
        (parse("GSSAPI", PLAIN, &[]), "takes Krb5LoginModule"),
        (parse("", PLAIN, &[]), "sasl.mechanism=: when unset it means Kerberos"),
        (parse("GSSAPI", "Krb5LoginModule required;", &service), "useKeyTab=true or useTicketCache=true"),
        (parse("GSSAPI", "Krb5LoginModule required useKeyTab=true;", &service), "no principal"),
        (parse("GSSAPI", "Krb5LoginModule required useTicketCache=true;", &[]), "service.name: must be set"),
        (parse("GSSAPI", "Krb5LoginModule required useTicketCache=true serviceName=k;", &service), "differs"),
        (parse("AWS_MSK_IAM", "IAMLoginModule required awsMskRegionProvider=a.B;", &[]), "set AWS_REGION"),
        (parse("AWS_MSK_IAM", "IAMLoginModule required awsRoleSecretAccessKey=hunter2;", &[]), "go together"),
        (parse("PLAIN", "com.example.LdapLoginModule required password=hunter2;", &[]), "LdapLoginModule"),
        (parse("AWS_MSK_IAM", "IAMLoginModule required awsRoleARN=r;", &[]), "did you mean awsRoleArn"),
        (parse("AWS_MSK_IAM", "IAMLoginModule required awsRoleArn='';", &[]), "empty awsRoleArn"),
        (parse("PLAIN", PLAIN, &handler), "com.example.VaultHandler"),
        (parse("OAUTHBEARER", oauth, &handler), "tain.oauth.token.source"),
        (parse("OAUTHBEARER", oauth, &[]), "sasl.oauthbearer.token.endpoint.url"),
        (parse("OAUTHBEARER", oauth, &strimzi), "has no oauth.token.endpoint.uri"),
    ] {
        let refusal = refusal.unwrap_err().to_string();
        assert!(refusal.contains(name) && !refusal.contains("hunter2"), "{refusal}");
    }
}

#[test]
fn clients_share_a_login_only_if_their_settings_are_equal() {
    let login = |jaas: &str| parse("PLAIN", jaas, &[]).unwrap().sasl.unwrap().login();
    let [one, same, other] = [PLAIN, PLAIN, &PLAIN.replace("=me", "=you")].map(login);
    assert!(std::sync::Arc::ptr_eq(&one, &same) && !std::sync::Arc::ptr_eq(&one, &other));
}

#[test]
fn debug_output_holds_no_secret() {
    let secrets = [
        ("ssl.keystore.key", "hunter2"),
        ("ssl.keystore.certificate.chain", "chain"),
        ("ssl.key.password", "hunter2"),
        ("ssl.truststore.password", "hunter2"),
        ("sasl.oauthbearer.token.endpoint.url", "https://me:hunter2@idp.example/token?key=hunter2"),
    ];
    let oauth = "OAuthBearerLoginModule required clientId=me clientSecret=hunter2;";
    let iam = "IAMLoginModule required awsRoleArn=r awsRoleAccessKeyId=hunter2 awsRoleSecretAccessKey=hunter2;";
    let entra = [("tain.oauth.token.source", "entra")];
    for settings in [
        parse("PLAIN", PLAIN, &secrets),
        parse("OAUTHBEARER", oauth, &secrets),
        parse("OAUTHBEARER", oauth, &entra),
        parse("AWS_MSK_IAM", iam, &[]),
    ] {
        assert!(!format!("{:?}", settings.unwrap()).contains("hunter2"));
    }
}
