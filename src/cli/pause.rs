//! `tain pause` and `tain resume`: stop and resume the copying of single topics.

use tain_mirror::operations::pause::PauseReport;
use tain_rest_api::types::{OrderRequest, PauseOrder, ResumeOrder};

use super::Exit;
use super::flow::FlowArguments;
use super::output::plain;
use crate::operations::summary::of_pause;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    flow: FlowArguments,
    /// The topics, by their names on the source (names or patterns, with commas between)
    #[arg(long, value_name = "TOPIC", value_delimiter = ',', required = true)]
    topics: Vec<String>,
}

pub(super) async fn pause(Arguments { flow, topics }: Arguments) -> Result<(), Exit> {
    let request = OrderRequest::Pause(PauseOrder { topics, ..Default::default() });
    flow.order(request, |report: &PauseReport, _| plain(&of_pause(report, "Paused"))).await
}

pub(super) async fn resume(Arguments { flow, topics }: Arguments) -> Result<(), Exit> {
    let request = OrderRequest::Resume(ResumeOrder { topics, ..Default::default() });
    flow.order(request, |report: &PauseReport, _| plain(&of_pause(report, "Resumed"))).await
}
