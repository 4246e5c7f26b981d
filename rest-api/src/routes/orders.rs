//! Orders to a flow. Any worker takes one, and runs it as a job that outlives the request.

use std::cmp::Reverse;
use std::time::Duration;

use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use futures::future::join_all;
use tokio::time::timeout;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::body::JsonBody;
use super::extract::{Parameters, Path};
use super::flows::FoundFlow;
use super::{Api, Caller};
use crate::mount::segment;
use crate::types::*;
use crate::{ApiError, ApiResult};

/// Long enough to learn of a bad name even from a silent source, and for most orders to end.
const USUAL_WAIT_SECONDS: u64 = 30;
/// Within a request's deadline.
const LONGEST_WAIT_SECONDS: u64 = 60;
/// For each flow in a list of them all, so that one whose target is down does not hold up the others.
const LISTING_PATIENCE: Duration = Duration::from_secs(3);

/// A request that gives an order, but for its body.
struct Submission {
    api: Api,
    caller: String,
    wait: Duration,
}

impl<S: Sync> FromRequestParts<S> for Submission {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> ApiResult<Self> {
        // An option that strayed into the query, such as `dry_run`, must not be passed over.
        let parameters = Parameters::of(&parts.uri)?;
        parameters.allow_only(&["wait"])?;
        let seconds = parameters.all("wait").next().map_or(Some(USUAL_WAIT_SECONDS), |text| text.parse().ok());
        let seconds = seconds.filter(|seconds| *seconds <= LONGEST_WAIT_SECONDS).ok_or_else(|| {
            ApiError::BadRequest(format!("wait must be a number of seconds, up to {LONGEST_WAIT_SECONDS}"))
        })?;
        let caller = parts.extensions.get().map_or_else(|| "another worker".to_owned(), Caller::to_string);
        Ok(Self { api: Api::from_request_parts(parts, state).await?, caller, wait: Duration::from_secs(seconds) })
    }
}

impl Submission {
    async fn of(self, mut request: OrderRequest) -> ApiResult<Response> {
        let flow = self.api.flow(request.flow_mut())?.running()?;
        let order = flow.submit(request, self.caller, self.wait).await?;
        let status = match order.state {
            OrderState::Done => StatusCode::OK,
            OrderState::Running => StatusCode::ACCEPTED,
            _ => StatusCode::UNPROCESSABLE_ENTITY,
        };
        let location = format!("{}/tain/v1/orders/{}", self.api.addressee.base, segment(&order.id));
        Ok((status, [(LOCATION, location)], Json(order)).into_response())
    }
}

macro_rules! order_routes {
    ($($(#[$about:meta])* $handler:ident at $path:literal: $variant:ident($body:ident),)*) => {
        pub fn routes() -> OpenApiRouter {
            OpenApiRouter::new().routes(routes!(list_orders)).routes(routes!(get_order))$(.routes(routes!($handler)))*
        }

        $(
            $(#[$about])*
            #[utoipa::path(post, path = $path, tag = "operations", request_body = $body,
                params(("wait" = Option<u64>, Query, description = "Seconds to wait for its end; 30 by default")),
                responses(
                    (status = 200, description = "It is done", body = Order),
                    (status = 202, description = "It is still running", body = Order),
                    (status = 400, body = ErrorBody),
                    (status = 404, description = "An unknown flow, group or topic", body = ErrorBody),
                    (status = 409, description = "Another order is at work, or has overtaken this one", body = ErrorBody),
                    (status = 422, description = "It has failed, was abandoned, or left something undone", body = Order),
                ),
            )]
            async fn $handler(submission: Submission, JsonBody(order): JsonBody<$body>) -> ApiResult<Response> {
                submission.of(OrderRequest::$variant(order)).await
            }
        )*
    };
}

order_routes! {
    /// Moves groups, topics or the whole flow to the target.
    failover at "/tain/v1/failover": Failover(FailoverOrder),
    /// Commits what a failover would, under other group names.
    drill at "/tain/v1/drill": Drill(DrillOrder),
    /// Moves what was failed over back to the source.
    failback at "/tain/v1/failback": Failback(FailbackOrder),
    /// Copies back what only the target has, and fails nothing back.
    restore at "/tain/v1/restore": Restore(RestoreOrder),
    /// Makes the mirror go on from another place.
    seek at "/tain/v1/seek": Seek(SeekOrder),
    /// Compares the source's records with their copies.
    verify at "/tain/v1/verify": Verify(VerifyOrder),
    /// Stops the copying of single topics.
    pause at "/tain/v1/pause": Pause(PauseOrder),
    /// Resumes the copying of paused topics.
    resume at "/tain/v1/resume": Resume(ResumeOrder),
}

/// The recent orders, the newest first, without their reports.
#[utoipa::path(get, path = "/tain/v1/orders", tag = "operations",
    params(("flow" = Option<String>, Query, description = "Only those of this one, whose target must then answer")),
    responses((status = 200, body = OrderList), (status = 404, body = ErrorBody), (status = 503, body = ErrorBody)),
)]
async fn list_orders(api: Api, parameters: Parameters) -> ApiResult<Json<OrderList>> {
    parameters.allow_only(&["flow"])?;
    let mut list = OrderList::default();
    match parameters.all("flow").next() {
        Some(wanted) => list.orders = api.flow(wanted)?.running()?.orders(None).await?,
        None => {
            let mut flows = api.flows()?;
            // The connectors of one flow share its orders.
            flows.sort_by_cached_key(FoundFlow::name);
            flows.dedup_by_key(|flow| flow.name());
            for outcome in join_all(flows.into_iter().map(orders_in_time)).await {
                match outcome {
                    Ok(orders) => list.orders.extend(orders),
                    Err(silent) => list.unanswered.push(silent),
                }
            }
        }
    }
    list.orders.sort_by_key(|order| Reverse(order.at));
    Ok(Json(list))
}

async fn orders_in_time(flow: FoundFlow) -> Result<Vec<Order>, SilentFlow> {
    let name = flow.name();
    // A task of its own, so that a map which takes longer to read is ready for the next request.
    let reading = tokio::spawn(async { flow.running()?.orders(None).await });
    let cause = match timeout(LISTING_PATIENCE, reading).await {
        Ok(Ok(Ok(orders))) => return Ok(orders),
        Ok(Ok(Err(error))) => error.to_string(),
        Ok(Err(error)) => error.to_string(),
        Err(_) => format!("its target, which keeps them, gave no answer in {} s", LISTING_PATIENCE.as_secs()),
    };
    Err(SilentFlow { flow: name, cause })
}

/// One order, with its progress or its report.
#[utoipa::path(get, path = "/tain/v1/orders/{id}", tag = "operations", responses(
    (status = 200, body = Order),
    (status = 404, body = ErrorBody),
    (status = 503, body = ErrorBody),
))]
async fn get_order(api: Api, Path(id): Path<String>) -> ApiResult<Json<Order>> {
    let reported = Some(id.as_str());
    let lists = api.flows()?.into_iter().map(|flow| async move { flow.running()?.orders(reported).await });
    let lists: Vec<ApiResult<_>> = join_all(Vec::from_iter(lists)).await;
    match lists.iter().flatten().flatten().filter(|order| order.id == id).max_by_key(|order| order.at) {
        Some(order) => Ok(Json(order.clone())),
        None => Err(lists.into_iter().find_map(Result::err).unwrap_or_else(|| {
            ApiError::NotFound(format!("No order '{id}' is kept; GET /tain/v1/orders lists those that are"))
        })),
    }
}
