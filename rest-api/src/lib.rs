//! Kafka Connect's REST API: routes, JSON types and a typed client.
