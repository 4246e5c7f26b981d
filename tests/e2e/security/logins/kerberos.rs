//! Kerberos, with MIT's KDC and a broker in each of two realms.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::*;

const MODULE: &str = "com.sun.security.auth.module.Krb5LoginModule";
const REALMS: [&str; 2] = ["ONE.TEST", "TWO.TEST"];

fn kdc() -> &'static Kdc {
    static KDC: LazyLock<Kdc> = LazyLock::new(|| Kdc::start(&REALMS));
    &KDC
}

/// Their sessions last four seconds.
fn broker_in(realm: usize) -> &'static Cluster {
    fn start(realm: &str) -> Cluster {
        let options = by_keytab(&kdc().add("kafka/127.0.0.1", realm, ""), &format!("kafka/127.0.0.1@{realm}"));
        Cluster::builder()
            .jvm_option(format!("-Djava.security.krb5.conf={}", kdc().client_config(realm).display()))
            .listener("KERBEROS", "SASL_PLAINTEXT")
            .set("sasl.kerberos.service.name", "kafka")
            .set("sasl.kerberos.principal.to.local.rules", "RULE:[1:$1],RULE:[2:$1]")
            .set("listener.name.kerberos.connections.max.reauth.ms", 4000)
            .set(
                "listener.name.kerberos.gssapi.sasl.jaas.config",
                format!("{MODULE} required {options};").replace('\'', "\""),
            )
            .start()
    }
    static BROKERS: [LazyLock<Cluster>; 2] = [LazyLock::new(|| start(REALMS[0])), LazyLock::new(|| start(REALMS[1]))];
    &BROKERS[realm]
}

fn by_keytab(keytab: &Path, principal: &str) -> String {
    format!("useKeyTab=true storeKey=true keyTab='{}' principal='{principal}'", keytab.display())
}

fn client(realm: usize, options: &str) -> Client<'static> {
    let client = Client::new(broker_in(realm), "KERBEROS", "GSSAPI").jaas(MODULE, options);
    let client =
        client.with("sasl.kerberos.service.name", "kafka").with("sasl.kerberos.ticket.renew.window.factor", 0.3);
    client.variable("KRB5_CONFIG", kdc().client_config(REALMS[0]).display())
}

fn new_user(realm: usize, options: &str) -> (String, PathBuf) {
    let name = unique("mirror") + "/host";
    (format!("{name}@{}", REALMS[realm]), kdc().add(&name, REALMS[realm], options))
}

fn kinit((principal, keytab): &(String, PathBuf), lifetime: &str) -> PathBuf {
    let cache = scratch_dir("tickets").join("cache");
    run(kdc()
        .tool("kinit", REALMS[0])
        .args(["-l", lifetime, "-r", "1h", "-kt"])
        .arg(keytab)
        .arg("-c")
        .arg(&cache)
        .arg(principal))
    .success();
    cache
}

fn has_expired(cache: &Path) -> bool {
    run(kdc().tool("klist", REALMS[0]).arg("-s").arg(cache)).code != 0
}

#[test]
#[ignore = "--compat"]
fn each_cluster_has_its_own_realm_and_keytab_across_the_tickets_expiry() {
    let users = [0, 1].map(|realm| new_user(realm, "-maxlife 10s"));
    let [one, two] = [0, 1].map(|realm| client(realm, &by_keytab(&users[realm].1, &users[realm].0)));
    let logins = |(principal, _): &(String, _)| kdc().process().log_lines(&["AS_REQ", "ISSUE", principal]).len();

    one.mirror_to(&two).assert_exact_beyond("a fifth ticket of each", || users.iter().all(|user| logins(user) >= 5));
}

#[test]
#[ignore = "--compat"]
fn a_cached_ticket_is_renewed_past_its_expiry() {
    let client = client(0, "useTicketCache=true renewTGT=true");
    let cache = kinit(&new_user(0, "-maxrenewlife 1h"), "30s");
    let client = client.variable("KRB5CCNAME", format!("FILE:{}", cache.display()));
    let mirror = client.mirror_to(&client);
    wait_until("the ticket in the file to expire", || has_expired(&cache));
    let logins = mirror.tain.log_lines(&["logged in"]).len();
    let log = mirror.tain.log_file().to_owned();

    let has_logged_in_since = || std::fs::read_to_string(&log).unwrap().matches("logged in").count() > logins + 20;
    let tain = mirror.assert_exact_beyond("further logins", has_logged_in_since);

    assert_eq!(tain.log_lines(&["kinit"]), [""; 0]);
    client.assert_refused(&["has expired; run kinit"]);
}

#[test]
#[ignore = "--compat"]
fn the_jvms_options_name_the_files_and_an_unset_mechanism_means_kerberos() {
    let (principal, keytab) = new_user(1, "");
    let options = by_keytab(Path::new("${our.keytab}"), principal.split('@').next().unwrap()).replace('\'', "\"");
    let jaas =
        scratch_file("jaas.conf", format!("\u{feff}KafkaClient {{\r\n  {MODULE} required\r\n  {options};\r\n}};\r\n"));
    let config = scratch_file("krb5.conf", format!("include {}\n", kdc().client_config(REALMS[1]).display()));
    let properties = format!(
        "-Dour.keytab={} -Djava.security.auth.login.config={} -Djava.security.krb5.conf={}",
        keytab.display(),
        jaas.display(),
        config.display()
    );

    client(1, "")
        .with("sasl.jaas.config", "")
        .with("sasl.mechanism", "")
        .variable("KAFKA_OPTS", properties)
        .assert_logs_in();
}

#[test]
#[ignore = "--compat"]
fn neither_a_silent_kdc_nor_a_keytab_with_only_newer_keys_stands_in_the_way() {
    let (principal, _) = new_user(0, "");
    let (keytab, silent) = (scratch_dir("keys").join("keytab"), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    kdc().administer(REALMS[0], &format!("ktadd -k {} -e aes256-sha2:normal {principal}", keytab.display()));
    let config = std::fs::read_to_string(kdc().client_config(REALMS[0])).unwrap();
    let first = format!("\nkdc = {}\nkdc = ", silent.local_addr().unwrap());
    let config = scratch_file("krb5.conf", config.replace("\nkdc = ", &first));

    client(0, &by_keytab(&keytab, &principal)).variable("KRB5_CONFIG", config.display()).assert_logs_in();
}

#[test]
#[ignore = "--compat"]
fn check_names_what_is_wrong_with_a_kerberos_login() {
    let [ours, gone, rekeyed] = [(); 3].map(|()| new_user(0, ""));
    let of = |(principal, keytab): &(String, PathBuf)| client(0, &by_keytab(keytab, principal));
    kdc().administer(REALMS[0], &format!("delprinc {}", gone.0));
    kdc().new_keytab(&rekeyed.0, REALMS[0]);
    let another = format!("useTicketCache=true ticketCache='{}' principal=other", kinit(&ours, "1h").display());

    of(&gone).assert_refused(&[&gone.0, "does not know that principal"]);
    of(&rekeyed).assert_refused(&[&rekeyed.0, "the key is wrong, or out of date"]);
    of(&(ours.0.clone(), gone.1.clone())).assert_refused(&["has no AES key for", &ours.0, &gone.0]);
    of(&(ours.0.clone(), "/absent".into())).assert_refused(&["cannot read /absent"]);
    of(&(ours.0.clone(), pki::path("ca.crt").into())).assert_refused(&["is not a keytab"]);
    of(&ours)
        .with("sasl.kerberos.service.name", "kfka")
        .assert_refused(&["kfka/127.0.0.1@ONE.TEST", "does not know that service"]);
    of(&ours).assert_refused_an_hour_ahead(&["clock skew", "differs from the KDC's by 3"]);
    client(1, &by_keytab(&ours.1, &ours.0)).assert_refused(&["the broker rejected the Kerberos ticket"]);
    client(0, &another).assert_refused(&[&ours.0, "not for other@ONE.TEST"]);
    client(0, "useTicketCache=true")
        .variable("KRB5CCNAME", "KEYRING:persistent:0")
        .assert_refused(&["KEYRING", "only files"]);
}
