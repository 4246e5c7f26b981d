//! How Kafka Streams names its internal topics, and marks its commits.

pub(crate) fn is_changelog(topic: &str) -> bool {
    topic.ends_with("-changelog")
}

/// A foreign-key join has two such topics under other names.
pub(crate) fn is_repartition(topic: &str) -> bool {
    let is_of_join =
        |name: String| ["-subscription-registration-", "-subscription-response-"].iter().any(|it| name.contains(it));
    topic.ends_with("-repartition") || (topic.ends_with("-topic") && is_of_join(topic.to_ascii_lowercase()))
}

/// Whether an application with this id could have made the topic.
pub(crate) fn is_internal_to(topic: &str, application_id: &str) -> bool {
    let name = topic.strip_prefix(application_id).and_then(|rest| rest.strip_prefix('-'));
    name.is_some_and(|name| is_changelog(name) || is_repartition(name))
}

/// The ids of all the applications that could have made the topic, the longest first.
pub(crate) fn possible_owners(topic: &str) -> impl Iterator<Item = &str> {
    topic.rmatch_indices('-').map(|(at, _)| &topic[..at]).filter(|id| is_internal_to(topic, id))
}

/// Streams commits a version byte and the partition's stream time, in base64.
pub(crate) fn is_commit_metadata(metadata: &str) -> bool {
    let is_base64 = metadata.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte));
    metadata.len() >= 12 && is_base64 && ["AQ", "Af", "Ag", "Av"].iter().any(|start| metadata.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_streams_makes_is_internal() {
        let internal = [
            "app-counts-changelog",
            "app-KSTREAM-AGGREGATE-STATE-STORE-0000000003-repartition",
            "app-KTABLE-FK-JOIN-SUBSCRIPTION-REGISTRATION-0000000006-topic",
            "app-prices-subscription-response-topic",
        ];
        assert_eq!(internal.map(|topic| is_internal_to(topic, "app")), [true; 4]);
        let others = ["app-input", "app-changelog", "app-audit-topic", "apple-counts-changelog", "app"];
        assert_eq!(others.map(|topic| is_internal_to(topic, "app")), [false; 5]);
    }

    #[test]
    fn streams_commits_are_told_from_others() {
        let metadata = ["AgAAAZtF3sEA", "Av//////////", "AQAAAZtF3sEA", "", "Agent 7 was here", "{}"];
        assert_eq!(metadata.map(is_commit_metadata), [true, true, true, false, false, false]);
    }
}
