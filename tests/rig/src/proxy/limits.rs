//! Makes a new broker as limited as another implementation of Kafka's protocol.

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ApiKey, ApiVersionsResponse, MetadataResponse, ProduceRequest, ProduceResponse};

use super::{Hits, Proxy, Verdict, frames};
use crate::Batch;

const CRC_POSITION: usize = 17;

impl Proxy {
    /// Offers each of these APIs up to its version, or with `None` not at all.
    pub fn cap_versions(&self, caps: &[(ApiKey, Option<i16>)]) {
        let caps = caps.to_vec();
        self.intercept(move |exchange| {
            // The refusal of a version has another form, and lists nothing else.
            if exchange.api_key == ApiKey::ApiVersions as i16 && exchange.response[8..10] == [0, 0] {
                frames::change_response(ApiKey::ApiVersions, exchange, |offer: &mut ApiVersionsResponse| {
                    offer.api_keys.retain_mut(|api| {
                        let cap =
                            caps.iter().find(|(key, _)| *key as i16 == api.api_key).map_or(Some(i16::MAX), |it| it.1);
                        cap.inspect(|cap| api.max_version = api.max_version.min(*cap)).is_some()
                    });
                });
            }
            Verdict::Deliver
        });
    }

    /// Says that `topic` does not exist.
    pub fn hide_topic(&self, topic: &'static str) {
        self.intercept(move |exchange| {
            if exchange.api_key == ApiKey::Metadata as i16 {
                frames::change_response(ApiKey::Metadata, exchange, |reply: &mut MetadataResponse| {
                    for hidden in
                        reply.topics.iter_mut().filter(|it| it.name.as_ref().is_some_and(|name| name.as_str() == topic))
                    {
                        (hidden.error_code, hidden.partitions) =
                            (ResponseError::UnknownTopicOrPartition.code(), Vec::new());
                    }
                });
            }
            Verdict::Deliver
        });
    }

    /// Says that no partition of `topic` has a leader, until `heal`.
    pub fn hide_leaders(&self, topic: &str) {
        let topic = topic.to_owned();
        self.intercept(move |exchange| {
            if exchange.api_key == ApiKey::Metadata as i16 {
                frames::change_response(ApiKey::Metadata, exchange, |reply: &mut MetadataResponse| {
                    let named =
                        reply.topics.iter_mut().filter(|it| it.name.as_ref().is_some_and(|it| it.as_str() == topic));
                    for partition in named.flat_map(|it| &mut it.partitions) {
                        (partition.error_code, partition.leader_id) =
                            (ResponseError::LeaderNotAvailable.code(), (-1).into());
                    }
                });
            }
            Verdict::Deliver
        });
    }

    /// Closes the connection on a larger request.
    pub fn cap_requests(&self, bytes: usize) -> Hits {
        self.screen(move |request| (request.len() > bytes).then_some(Verdict::Swallow))
    }

    /// Answers with `error` for each such batch. The broker finds it damaged, and so does not store it.
    pub fn refuse_batches(&self, error: ResponseError, is_refused: fn(&Batch) -> bool) -> Hits {
        self.intercept(move |exchange| {
            if exchange.api_key == ApiKey::Produce as i16 {
                frames::change_response(ApiKey::Produce, exchange, |reply: &mut ProduceResponse| {
                    let partitions = reply.responses.iter_mut().flat_map(|topic| &mut topic.partition_responses);
                    for partition in partitions.filter(|it| it.error_code == ResponseError::CorruptMessage.code()) {
                        (partition.error_code, partition.error_message) = (error.code(), None);
                    }
                });
            }
            Verdict::Deliver
        });
        self.screen(move |request| {
            let frame =
                (frames::api_key(request) == ApiKey::Produce as i16).then(|| Bytes::copy_from_slice(request))?;
            let produce: ProduceRequest = frames::decode_request(ApiKey::Produce, &frame);
            let batches = produce.topic_data.iter().flat_map(|topic| &topic.partition_data).flat_map(|it| &it.records);
            let refused = batches.filter(|records| is_refused(&Batch { bytes: records.to_vec() }));
            let damaged =
                refused.map(|batch| request[batch.as_ptr().addr() - frame.as_ptr().addr() + CRC_POSITION] ^= 1);
            (damaged.count() > 0).then_some(Verdict::Deliver)
        })
    }

    /// A request to change configs that names `key` succeeds, and changes nothing.
    pub fn ignore_changes_of(&self, key: &'static str) -> Hits {
        self.screen(move |request| {
            let first_flexible = match ApiKey::try_from(frames::api_key(request)) {
                Ok(ApiKey::AlterConfigs) => 2,
                Ok(ApiKey::IncrementalAlterConfigs) => 1,
                _ => return None,
            };
            frames::find(request, key.as_bytes())?;
            // `validate_only` is the last field, before the count of tagged ones.
            request[request.len() - 1 - usize::from(frames::version(request) >= first_flexible)] = 1;
            Some(Verdict::Deliver)
        })
    }
}
