//! ACL sync, set up and judged by Kafka's own ACL tool.

use super::*;

#[test]
fn readers_keep_their_rights_on_the_copy_and_writers_get_none() {
    let cluster = Cluster::builder()
        .set("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer")
        .set("super.users", "User:ANONYMOUS")
        .start();
    let acls = |arguments: &str| {
        let arguments = format!("--bootstrap-server {} {arguments}", cluster.bootstrap());
        let arguments: Vec<_> = arguments.split(' ').collect();
        Jars::Kafka(Version::V4_3).run("org.apache.kafka.tools.AclCommand", &arguments).success()
    };
    // One cluster on both sides saves a broker, and shows that a flow does not copy its own copies.
    let flow = Flow::between(&cluster, &cluster);
    let topic = filled(&flow, "orders", 1);
    let principals = "--allow-principal User:app --deny-principal User:eve";
    acls(&format!("--add --topic {topic} --topic unselected {principals} --operation All --operation Write"));

    let tain =
        Tain.mirror(&eager(&flow).with("topics", format!(".*{topic}")).with("sync.topic.acls.interval.seconds", 1));

    flow.assert_mirrored(&topic);
    wait_until("the ACLs to be copied", || tain.log_lines(&["copied the ACL"]).len() >= 3);
    let listed = acls(&format!("--list --topic {} --topic {}", flow.remote(&topic), flow.remote("unselected")));
    let mut entries: Vec<_> = listed.lines().map(str::trim).filter(|line| line.starts_with("(principal")).collect();
    entries.sort();
    let expected = [("app", "READ", "ALLOW"), ("eve", "ALL", "DENY"), ("eve", "WRITE", "DENY")].map(
        |(user, operation, verdict)| {
            format!("(principal=User:{user}, host=*, operation={operation}, permissionType={verdict})")
        },
    );
    assert_eq!(entries, expected);
    tain.wait_for_log(&["WARN", &flow.remote(&topic), "this flow writes the topic itself"]);
    assert_eq!(own_topics(&flow, &cluster), [flow.remote("orders"), "orders".to_owned()]);
}

#[test]
fn a_source_with_no_authorizer_is_noted_once() {
    let flow = Flow::shared();

    let tain = Tain.mirror(&eager(&flow).with("sync.topic.acls.interval.seconds", 0));

    tain.wait_for_log(&["INFO", "no authorizer"]);
    flow.assert_mirrored(&filled(&flow, "later", 1));
    assert_eq!(tain.log_lines(&["ACL"]).len(), 1);
}
