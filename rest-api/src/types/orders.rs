//! Orders to a flow, and what became of them. The options and the reports are those of the commands.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;
use utoipa::ToSchema;

/// An unknown option is refused, so that a misspelt `dry_run` runs nothing.
macro_rules! orders {
    ($(
        $(#[$about:meta])*
        $variant:ident($name:ident) of [$($list:ident),*] { $($(#[$doc:meta])* $field:ident: $kind:ty,)* }
    )*) => {
        $(
            $(#[$about])*
            #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
            #[serde(default, deny_unknown_fields)]
            pub struct $name {
                /// Such as `A->B`. On a Connect cluster, the source connector's name will do too.
                pub flow: String,
                /// The caller's own name for the order, with which a retry finds it.
                #[serde(skip_serializing_if = "Option::is_none")]
                pub id: Option<String>,
                $(
                    /// Names or patterns, at least one.
                    #[serde(deserialize_with = "not_empty", skip_serializing_if = "Vec::is_empty")]
                    #[schema(min_items = 1)]
                    pub $list: Vec<String>,
                )*
                $($(#[$doc])* pub $field: $kind,)*
            }
        )*

        #[derive(Clone, Debug, PartialEq, Eq, Serialize)]
        #[serde(untagged)]
        pub enum OrderRequest {
            $($variant($name),)*
        }

        impl OrderRequest {
            /// The last segment of its route.
            pub fn command(&self) -> String {
                match self {
                    $(Self::$variant(_) => stringify!($variant).to_lowercase(),)*
                }
            }

            pub fn flow_mut(&mut self) -> &mut String {
                match self {
                    $(Self::$variant(order) => &mut order.flow,)*
                }
            }

            pub fn id_mut(&mut self) -> &mut Option<String> {
                match self {
                    $(Self::$variant(order) => &mut order.id,)*
                }
            }
        }
    };
}

orders! {
    /// As `tain failover`.
    Failover(FailoverOrder) of [groups, topics] {
        drain: bool,
        /// Such as `90s` or `5m`, which is the default.
        timeout: Option<Text>,
        ignore_local: bool,
        acls: bool,
        dry_run: bool,
    }
    /// As `tain failover --as-group`.
    Drill(DrillOrder) of [groups, topics] {
        /// What the stand-ins' names start with.
        as_group: String,
        /// Deletes the stand-ins and their topics instead.
        clean_up: bool,
        ignore_local: bool,
        dry_run: bool,
    }
    /// As `tain failback`.
    Failback(FailbackOrder) of [groups, topics] {
        drain: bool,
        timeout: Option<Text>,
        ignore_local: bool,
        restore: bool,
        no_restore: bool,
        stranded: Option<Stranded>,
        dry_run: bool,
    }
    /// As `tain failback --copy-only`.
    Restore(RestoreOrder) of [groups, topics] {
        /// `copy` also has the mirror copy the stranded records now.
        stranded: Option<Stranded>,
        timeout: Option<Text>,
        dry_run: bool,
    }
    /// As `tain seek`.
    Seek(SeekOrder) of [] {
        topic: String,
        /// Without it, every partition.
        #[serde(deserialize_with = "not_null", skip_serializing_if = "Option::is_none")]
        #[schema(nullable = false)]
        partition: Option<i32>,
        /// An offset, a time with its zone, `group:NAME`, `earliest` or `latest`.
        to: Text,
        timeout: Option<Text>,
        dry_run: bool,
    }
    /// As `tain verify`.
    Verify(VerifyOrder) of [topics] {
        timeout: Option<Text>,
    }
    /// As `tain pause`.
    Pause(PauseOrder) of [topics] {}
    /// As `tain resume`.
    Resume(ResumeOrder) of [topics] {}
}

/// A script whose selection came out empty must not get the whole flow, which is what leaving the list out asks for.
fn not_empty<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let names = Some(Vec::deserialize(deserializer)?).filter(|names| !names.is_empty());
    names.ok_or_else(|| de::Error::custom("an empty list of groups or topics selects nothing; name at least one"))
}

/// Nor must it get every partition.
fn not_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<i32>, D::Error> {
    i32::deserialize(deserializer).map(Some)
}

/// A value as it is written on a command line. A whole number needs no quotes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, ToSchema)]
pub struct Text(pub String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "expected a string or a whole number")]
        enum Given {
            Text(String),
            Number(u64),
        }
        Ok(Self(match Given::deserialize(deserializer)? {
            Given::Text(text) => text,
            Given::Number(number) => number.to_string(),
        }))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stranded {
    Copy,
    Skip,
}

/// Times are in milliseconds since the epoch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Order {
    pub id: String,
    pub source: String,
    pub target: String,
    pub command: String,
    /// Null once only the order's receipt is kept.
    #[schema(value_type = Option<Object>)]
    pub options: Value,
    pub caller: String,
    /// The worker that took it. Null for a command that was given the file.
    pub worker_id: Option<String>,
    pub at: u64,
    pub updated_at: u64,
    pub state: OrderState,
    /// The step that it is at, or how it ended.
    pub summary: String,
    pub progress: Option<Progress>,
    /// What the command prints with `--json`. A list of orders leaves it out.
    #[schema(value_type = Option<Object>)]
    pub report: Option<Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct OrderList {
    /// The newest first.
    pub orders: Vec<Order>,
    /// Flows whose orders are missing from the list.
    pub unanswered: Vec<SilentFlow>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct SilentFlow {
    pub flow: String,
    pub cause: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Progress {
    pub done: u64,
    pub total: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum OrderState {
    Running,
    Done,
    /// Its report says what is left undone or differs.
    Incomplete,
    Failed,
    /// Its options are at fault, and nothing was changed.
    Refused,
    /// Its worker has fallen silent. Send it again.
    Abandoned,
}

impl fmt::Display for OrderState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The options of `tain translate --offsets`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OffsetsQuery {
    /// The file's contents.
    pub text: String,
    pub from: Option<String>,
    pub ignore_local: bool,
}

/// The options of `tain ready`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReadyQuery {
    pub groups: Vec<String>,
    pub topics: Vec<String>,
    pub max_age: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ReadyAnswer {
    /// There is a flow, and each is ready.
    pub ready: bool,
    /// For each, what `tain ready --json` prints.
    #[schema(value_type = Vec<Object>)]
    pub flows: Vec<Value>,
}
