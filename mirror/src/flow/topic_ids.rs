//! What two topic ids prove. Brokers before Kafka 2.8 give none, so often they prove nothing.

use tain_kafka::TopicId;

/// Whether they are known to be of two topics.
pub(crate) fn differ(one: Option<TopicId>, other: Option<TopicId>) -> bool {
    one.zip(other).is_some_and(|(one, other)| one != other)
}

/// Whether they are known to be of one topic.
pub(crate) fn agree(one: Option<TopicId>, other: Option<TopicId>) -> bool {
    one.is_some() && one == other
}
