//! Version 0 of the config and ACL requests. Kafka 1.0 and 1.1 have no later one, and `kafka-protocol` has dropped it.

use bytes::BufMut;
use kafka_protocol::messages::create_acls_response::AclCreationResult;
use kafka_protocol::messages::delete_acls_response::{DeleteAclsFilterResult, DeleteAclsMatchingAcl};
use kafka_protocol::messages::describe_acls_response::{AclDescription, DescribeAclsResource};
use kafka_protocol::messages::describe_configs_response::{DescribeConfigsResourceResult, DescribeConfigsResult};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;

use super::{Connection, Request, Wire, text};
use crate::admin::PatternType;
use crate::{Error, Result};

/// The codes of later versions for a config that is set on the topic, and for one that is not.
const CONFIG_SOURCES: [i8; 2] = [1, 5];

pub(crate) trait HasVersion0: Request {
    /// `None` if version 0 cannot say it.
    fn put(&self, out: &mut Vec<u8>) -> Option<()>;
    /// From after the throttle time.
    fn take(wire: &mut Wire<'_>) -> Option<Self::Reply>;
}

impl Connection {
    /// [`Self::call`], which goes down to version 0 if it must.
    pub(crate) async fn call_from_version_0<R: HasVersion0>(&self, request: R) -> Result<R::Reply> {
        if self.version(R::KEY, 0..=*R::VERSIONS.end())? > 0 {
            return self.call(request).await;
        }
        let (place, mut body) = (self.place().to_owned(), Vec::new());
        if request.put(&mut body).is_none() {
            return Err(Error::Unsupported { place, what: format!("a way to say this in {:?}", R::KEY) });
        }
        let reply = self.send_raw(R::KEY, 0, vec![body.into()], Some(self.request_timeout())).await?;
        let mut wire = Wire::new(&reply, false);
        let decoded = wire.i32().and_then(|_| R::take(&mut wire));
        decoded.ok_or_else(|| Error::Malformed { place, cause: format!("{:?} v0: a length runs past the end", R::KEY) })
    }
}

fn put_string(out: &mut Vec<u8>, text: Option<&StrBytes>) -> Option<()> {
    out.put_i16(text.map_or(Some(-1), |text| text.len().try_into().ok())?);
    out.put_slice(text.map_or(&[], |text| text.as_bytes()));
    Some(())
}

/// Kafka 1 has only literal names, and no field for the pattern type.
fn put_acl(
    out: &mut Vec<u8>,
    [kind, pattern, operation, permission]: [i8; 4],
    texts: [Option<&StrBytes>; 3],
) -> Option<()> {
    out.put_i8(kind);
    texts.into_iter().try_for_each(|text| put_string(out, text))?;
    out.put_slice(&[operation, permission].map(i8::cast_unsigned));
    (pattern != PatternType::Prefixed as i8).then_some(())
}

fn nullable(wire: &mut Wire<'_>) -> Option<Option<StrBytes>> {
    Some(wire.string()?.map(text))
}

fn string(wire: &mut Wire<'_>) -> Option<StrBytes> {
    nullable(wire)?
}

fn entry(wire: &mut Wire<'_>) -> Option<AclDescription> {
    let entry = AclDescription::default().with_principal(string(wire)?).with_host(string(wire)?);
    Some(entry.with_operation(wire.i8()?).with_permission_type(wire.i8()?))
}

impl HasVersion0 for DescribeConfigsRequest {
    fn put(&self, out: &mut Vec<u8>) -> Option<()> {
        out.put_i32(self.resources.len().try_into().ok()?);
        for resource in &self.resources {
            out.put_i8(resource.resource_type);
            put_string(out, Some(&resource.resource_name))?;
            // Every key.
            out.put_i32(-1);
        }
        Some(())
    }

    fn take(wire: &mut Wire<'_>) -> Option<DescribeConfigsResponse> {
        let config = |wire: &mut Wire<'_>| {
            let config = DescribeConfigsResourceResult::default().with_name(string(wire)?).with_value(nullable(wire)?);
            let (read_only, is_default, is_sensitive) = (wire.i8()? != 0, wire.i8()? != 0, wire.i8()? != 0);
            let source = CONFIG_SOURCES[usize::from(is_default)];
            Some(config.with_read_only(read_only).with_config_source(source).with_is_sensitive(is_sensitive))
        };
        let results = wire.array(|wire| {
            let result =
                DescribeConfigsResult::default().with_error_code(wire.i16()?).with_error_message(nullable(wire)?);
            let result = result.with_resource_type(wire.i8()?).with_resource_name(string(wire)?);
            Some(result.with_configs(wire.array(config)?))
        });
        Some(DescribeConfigsResponse::default().with_results(results?))
    }
}

impl HasVersion0 for DescribeAclsRequest {
    fn put(&self, out: &mut Vec<u8>) -> Option<()> {
        let codes = [self.resource_type_filter, self.pattern_type_filter, self.operation, self.permission_type];
        put_acl(out, codes, [&self.resource_name_filter, &self.principal_filter, &self.host_filter].map(Option::as_ref))
    }

    fn take(wire: &mut Wire<'_>) -> Option<DescribeAclsResponse> {
        let reply = DescribeAclsResponse::default().with_error_code(wire.i16()?).with_error_message(nullable(wire)?);
        let resources = wire.array(|wire| {
            let resource =
                DescribeAclsResource::default().with_resource_type(wire.i8()?).with_resource_name(string(wire)?);
            Some(resource.with_pattern_type(PatternType::Literal as i8).with_acls(wire.array(entry)?))
        });
        Some(reply.with_resources(resources?))
    }
}

impl HasVersion0 for CreateAclsRequest {
    fn put(&self, out: &mut Vec<u8>) -> Option<()> {
        out.put_i32(self.creations.len().try_into().ok()?);
        self.creations.iter().try_for_each(|it| {
            let codes = [it.resource_type, it.resource_pattern_type, it.operation, it.permission_type];
            put_acl(out, codes, [&it.resource_name, &it.principal, &it.host].map(Some))
        })
    }

    fn take(wire: &mut Wire<'_>) -> Option<CreateAclsResponse> {
        let results = wire.array(|wire| {
            Some(AclCreationResult::default().with_error_code(wire.i16()?).with_error_message(nullable(wire)?))
        });
        Some(CreateAclsResponse::default().with_results(results?))
    }
}

impl HasVersion0 for DeleteAclsRequest {
    fn put(&self, out: &mut Vec<u8>) -> Option<()> {
        out.put_i32(self.filters.len().try_into().ok()?);
        self.filters.iter().try_for_each(|it| {
            let codes = [it.resource_type_filter, it.pattern_type_filter, it.operation, it.permission_type];
            put_acl(out, codes, [&it.resource_name_filter, &it.principal_filter, &it.host_filter].map(Option::as_ref))
        })
    }

    fn take(wire: &mut Wire<'_>) -> Option<DeleteAclsResponse> {
        let deleted = |wire: &mut Wire<'_>| {
            let acl = DeleteAclsMatchingAcl::default().with_error_code(wire.i16()?).with_error_message(nullable(wire)?);
            let acl = acl.with_resource_type(wire.i8()?).with_resource_name(string(wire)?);
            entry(wire).map(|_| acl)
        };
        let results = wire.array(|wire| {
            let result =
                DeleteAclsFilterResult::default().with_error_code(wire.i16()?).with_error_message(nullable(wire)?);
            Some(result.with_matching_acls(wire.array(deleted)?))
        });
        Some(DeleteAclsResponse::default().with_filter_results(results?))
    }
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;

    use super::*;

    /// Topic `t`, with the config `k=v` set on it.
    const CONFIGS: &[u8] = b"\0\0\0\x01\0\0\xff\xff\x02\0\x01t\0\0\0\x01\0\x01k\0\x01v\0\0\0";

    #[test]
    fn a_config_that_is_no_default_is_the_topics_own() {
        let reply = DescribeConfigsRequest::take(&mut Wire::new(&CONFIGS.into(), false)).unwrap();
        let config = &reply.results[0].configs[0];
        assert_eq!((config.name.as_str(), config.value.as_deref(), config.config_source), ("k", Some("v"), 1));
    }

    #[test]
    fn fuzz_replies_of_version_0() {
        tain_fuzz::bytes([CONFIGS.to_vec()], |body| {
            let body = Bytes::copy_from_slice(body);
            let wire = || Wire::new(&body, false);
            let counts = [
                DescribeConfigsRequest::take(&mut wire()).map(|it| it.results.len()),
                DescribeAclsRequest::take(&mut wire()).map(|it| it.resources.len()),
                CreateAclsRequest::take(&mut wire()).map(|it| it.results.len()),
                DeleteAclsRequest::take(&mut wire()).map(|it| it.filter_results.len()),
            ];
            assert!(counts.into_iter().flatten().all(|count| count < body.len()));
        });
    }
}
