//! Lists, creates and deletes access rules.

use std::fmt;

use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::describe_acls_response::{AclDescription, DescribeAclsResource};
use kafka_protocol::messages::{ApiKey, CreateAclsRequest, DeleteAclsRequest, DescribeAclsRequest};
use serde::{Deserialize, Serialize};

use super::Outcomes;
use super::routing::AnyBroker;
use crate::connection::text;
use crate::{Client, Connection, ErrorCode, Result};

/// In a filter, the code that matches every value of any of the four enums.
const ANY: i8 = 1;

macro_rules! coded_enums {
    ($($name:ident { $($variant:ident = $code:literal),* })*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum $name {
            $($variant = $code),*
        }

        impl $name {
            fn from_wire(code: i8) -> Option<Self> {
                [$(Self::$variant),*].into_iter().find(|known| *known as i8 == code)
            }
        }
    )*};
}

coded_enums! {
    ResourceType { Topic = 2, Group = 3, Cluster = 4, TransactionalId = 5, DelegationToken = 6, User = 7 }
    PatternType { Literal = 3, Prefixed = 4 }
    Permission { Deny = 2, Allow = 3 }
    Operation {
        All = 2, Read = 3, Write = 4, Create = 5, Delete = 6, Alter = 7, Describe = 8, ClusterAction = 9,
        DescribeConfigs = 10, AlterConfigs = 11, IdempotentWrite = 12, CreateTokens = 13, DescribeTokens = 14,
        TwoPhaseCommit = 15
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Acl {
    pub resource_type: ResourceType,
    pub resource_name: String,
    pub pattern_type: PatternType,
    /// Such as `User:alice`.
    pub principal: String,
    pub host: String,
    pub operation: Operation,
    pub permission: Permission,
}

impl fmt::Display for Acl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { permission, operation, resource_type, resource_name, principal, host, .. } = self;
        let rest = if self.pattern_type == PatternType::Prefixed { "*" } else { "" };
        write!(f, "{permission:?} {operation:?} on {resource_type:?} {resource_name}{rest} for {principal} at {host}")
    }
}

impl Acl {
    /// Whether the rule applies to the resource of this type and name.
    pub fn applies_to(&self, resource_type: ResourceType, name: &str) -> bool {
        self.resource_type == resource_type
            && match self.pattern_type {
                PatternType::Literal => self.resource_name == name || self.resource_name == "*",
                PatternType::Prefixed => name.starts_with(&self.resource_name),
            }
    }

    fn from_wire(resource: &DescribeAclsResource, entry: &AclDescription) -> Option<Self> {
        Some(Self {
            resource_type: ResourceType::from_wire(resource.resource_type)?,
            resource_name: resource.resource_name.to_string(),
            pattern_type: PatternType::from_wire(resource.pattern_type)?,
            principal: entry.principal.to_string(),
            host: entry.host.to_string(),
            operation: Operation::from_wire(entry.operation)?,
            permission: Permission::from_wire(entry.permission_type)?,
        })
    }

    /// Matches this rule alone: in a filter that leaves nothing open, `*` and `All` stand only for themselves.
    fn to_filter(&self) -> DeleteAclsFilter {
        DeleteAclsFilter::default()
            .with_resource_type_filter(self.resource_type as i8)
            .with_resource_name_filter(Some(text(&self.resource_name)))
            .with_pattern_type_filter(self.pattern_type as i8)
            .with_principal_filter(Some(text(&self.principal)))
            .with_host_filter(Some(text(&self.host)))
            .with_operation(self.operation as i8)
            .with_permission_type(self.permission as i8)
    }

    fn to_wire(&self) -> AclCreation {
        AclCreation::default()
            .with_resource_type(self.resource_type as i8)
            .with_resource_name(text(&self.resource_name))
            .with_resource_pattern_type(self.pattern_type as i8)
            .with_principal(text(&self.principal))
            .with_host(text(&self.host))
            .with_operation(self.operation as i8)
            .with_permission_type(self.permission as i8)
    }
}

impl Client {
    /// Every rule. A cluster with no authorizer, or with no such request, refuses with `SECURITY_DISABLED`.
    pub async fn describe_acls(&self) -> Result<Vec<Acl>> {
        self.routed_once(AnyBroker, (), describe).await
    }

    /// Creating a rule that exists succeeds.
    pub async fn create_acls(&self, acls: &[Acl]) -> Outcomes<Acl, ()> {
        self.routed(AnyBroker, acls.iter().cloned(), create).await
    }

    /// Deleting a rule that does not exist succeeds.
    pub async fn delete_acls(&self, acls: &[Acl]) -> Outcomes<Acl, ()> {
        self.routed(AnyBroker, acls.iter().cloned(), delete).await
    }
}

async fn describe(broker: Connection) -> Result<Vec<Acl>> {
    if !broker.offers(ApiKey::DescribeAcls, 0) {
        return Err(broker.refusal("list its ACLs".into(), ErrorCode::SECURITY_DISABLED));
    }
    let request = DescribeAclsRequest::default()
        .with_resource_type_filter(ANY)
        .with_resource_name_filter(None)
        .with_pattern_type_filter(ANY)
        .with_principal_filter(None)
        .with_host_filter(None)
        .with_operation(ANY)
        .with_permission_type(ANY);
    let reply = broker.call_from_version_0(request).await?;
    broker.check(reply.error_code, reply.error_message.as_deref(), || "list its ACLs".into())?;
    let mut acls = Vec::new();
    for resource in &reply.resources {
        for entry in &resource.acls {
            match Acl::from_wire(resource, entry) {
                Some(acl) => acls.push(acl),
                None => {
                    tracing::warn!("{} has an ACL of an unknown kind on {}", broker.place(), resource.resource_name)
                }
            }
        }
    }
    Ok(acls)
}

async fn create(broker: Connection, acls: Vec<Acl>) -> Result<Outcomes<Acl, ()>> {
    let request = CreateAclsRequest::default().with_creations(acls.iter().map(Acl::to_wire).collect());
    let outcomes = acls.into_iter().zip(broker.call_from_version_0(request).await?.results).map(|(acl, result)| {
        let action = || format!("create an ACL for {} on {}", acl.principal, acl.resource_name);
        let checked = broker.check(result.error_code, result.error_message.as_deref(), action);
        (acl, checked)
    });
    Ok(outcomes.collect())
}

async fn delete(broker: Connection, acls: Vec<Acl>) -> Result<Outcomes<Acl, ()>> {
    let request = DeleteAclsRequest::default().with_filters(acls.iter().map(Acl::to_filter).collect());
    let outcomes =
        acls.into_iter().zip(broker.call_from_version_0(request).await?.filter_results).map(|(acl, result)| {
            let matches = result.matching_acls.iter().map(|it| (it.error_code, it.error_message.as_deref()));
            let mut answers = matches.chain([(result.error_code, result.error_message.as_deref())]);
            let checked =
                answers.try_for_each(|(code, detail)| broker.check(code, detail, || format!("delete the ACL {acl}")));
            (acl, checked)
        });
    Ok(outcomes.collect())
}
