//! Replication policies: what a topic is called on the target, and what a name says about its past.

/// The topic that a heartbeat connector writes on its target.
pub const HEARTBEATS_TOPIC: &str = "heartbeats";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Naming {
    /// `DefaultReplicationPolicy`: a copy's name starts with the source's alias.
    Prefixed,
    /// `IdentityReplicationPolicy`: a copy keeps its name, unless it ends with `heartbeats`.
    Identity,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Policy {
    pub(crate) naming: Naming,
    pub(crate) separator: String,
    /// The separator inside the names of the offset-syncs and checkpoints topics.
    pub(crate) internal_separator: String,
}

impl Policy {
    /// The name of the copy of `topic` from the cluster `source`.
    pub(crate) fn remote_topic(&self, source: &str, topic: &str) -> String {
        if self.is_prefixed(topic) { format!("{source}{}{topic}", self.separator) } else { topic.to_owned() }
    }

    /// The name that `topic` has on the cluster `source`, if its prefix says that it came from there.
    pub(crate) fn upstream_topic<'a>(&self, source: &str, topic: &'a str) -> Option<&'a str> {
        let rest = topic.strip_prefix(source)?.strip_prefix(&self.separator)?;
        // With no separator, a longer alias cannot be told from the first letters of a name.
        let delimited = !self.separator.is_empty() || source.chars().count() == 1;
        (delimited && self.is_prefixed(topic) && !self.is_blank(rest)).then_some(rest)
    }

    /// Whether the name says that `topic` has been on the cluster `alias`, however many hops ago.
    pub(crate) fn has_visited(&self, topic: &str, alias: &str) -> bool {
        self.earlier_names(topic).any(|name| self.upstream_topic(alias, name).is_some())
    }

    pub fn is_heartbeats(&self, topic: &str) -> bool {
        self.earlier_names(topic).any(|name| name == HEARTBEATS_TOPIC)
    }

    /// The rule of Kafka 4.0 (KIP-1074). The storage topics and our own have dots in their names
    /// whatever the separator, and count too.
    pub(crate) fn is_internal(&self, topic: &str) -> bool {
        let of_mirror_maker = topic.starts_with("mm2") && self.ends_as_internal(topic);
        topic.starts_with("__") || topic.starts_with('.') || of_mirror_maker || self.is_checkpoints(topic)
    }

    /// Whether MirrorMaker 3.x took `topic` for internal by its last word alone.
    pub(crate) fn was_internal_before_4_0(&self, topic: &str) -> bool {
        topic.ends_with("-internal") || self.ends_as_internal(topic)
    }

    /// `other` is the alias of the cluster that does not hold the topic.
    pub(crate) fn offset_syncs_topic(&self, other: &str) -> String {
        format!("mm2-offset-syncs{0}{other}{0}internal", self.internal_separator)
    }

    pub(crate) fn checkpoints_topic(&self, source: &str) -> String {
        format!("{source}{0}checkpoints{0}internal", self.internal_separator)
    }

    fn is_checkpoints(&self, topic: &str) -> bool {
        topic.ends_with(&self.checkpoints_topic(""))
    }

    fn ends_as_internal(&self, topic: &str) -> bool {
        topic
            .strip_suffix("internal")
            .is_some_and(|start| start.ends_with('.') || start.ends_with(&self.internal_separator))
    }

    fn is_prefixed(&self, topic: &str) -> bool {
        self.naming == Naming::Prefixed || topic.ends_with(HEARTBEATS_TOPIC)
    }

    fn is_blank(&self, name: &str) -> bool {
        name.split(self.separator.as_str()).all(str::is_empty)
    }

    /// `topic`, then what is left as each prefix comes off.
    fn earlier_names<'a>(&self, topic: &'a str) -> impl Iterator<Item = &'a str> {
        let strips = self.is_prefixed(topic) && !self.separator.is_empty();
        std::iter::successors(Some(topic), move |name| {
            let (_, rest) = name.split_once(&self.separator).filter(|_| strips)?;
            (!self.is_blank(rest)).then_some(rest)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn policy(naming: Naming, separator: &str) -> Policy {
        Policy { naming, separator: separator.to_owned(), internal_separator: separator.to_owned() }
    }

    #[test]
    fn identity_prefixes_only_names_that_end_with_heartbeats() {
        let identity = policy(Naming::Identity, ".");
        assert_eq!(identity.remote_topic("A", "orders"), "orders");
        assert_eq!(identity.remote_topic("A", "heartbeats"), "A.heartbeats");
        assert_eq!(identity.remote_topic("A", "app-heartbeats"), "A.app-heartbeats");
        assert!(identity.has_visited("B.heartbeats", "B") && !identity.has_visited("B.orders", "B"));
    }

    #[test]
    fn a_cycle_is_found_anywhere_in_the_chain_of_prefixes() {
        let default = policy(Naming::Prefixed, ".");
        for (topic, visited) in [("B.t", true), ("C.B.t", true), ("C.t", false), ("t.B", false), ("B..", false)] {
            assert_eq!(default.has_visited(topic, "B"), visited, "{topic}");
        }
        assert!(default.has_visited("C.us.east.t", "us.east"), "an alias may hold the separator");
    }

    #[test]
    fn an_empty_alias_and_separator_keep_every_name() {
        let bare = policy(Naming::Prefixed, "");
        assert_eq!(bare.remote_topic("", "orders"), "orders");
        assert!(!bare.has_visited("orders", "") && !bare.has_visited("drivers", "dr"));
    }

    #[test]
    fn heartbeats_are_known_behind_any_prefixes() {
        let default = policy(Naming::Prefixed, "_");
        assert!(default.is_heartbeats("heartbeats") && default.is_heartbeats("B_A_heartbeats"));
        assert!(!default.is_heartbeats("app-heartbeats") && !default.is_heartbeats("A.heartbeats"));
    }

    #[test]
    fn internal_topics_follow_kip_1074() {
        let default = policy(Naming::Prefixed, "_");
        let internal = ["__consumer_offsets", ".x", "mm2-configs.A.internal", "mm2-offset-syncs_B_internal"];
        assert!(internal.iter().all(|topic| default.is_internal(topic)));
        assert!(default.is_internal(&default.checkpoints_topic("A")));
        for topic in ["orders-internal", "orders.internal", "orders_internal"] {
            assert!(!default.is_internal(topic) && default.was_internal_before_4_0(topic), "{topic}");
        }
    }
}
