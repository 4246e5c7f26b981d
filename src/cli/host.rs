//! The process around one or several workers: its listener, its signals and its exit.

use std::sync::Arc;

use anyhow::anyhow;
use tain_connector::Props;
use tain_kafka::Budget;
use tain_rest_api::Mount;
use tain_rest_api::server::Server;
use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::Exit;
use super::signals::Signals;
use crate::cluster::{Address, DataDir, Host};
use crate::listener;
use crate::operations::{self, Jobs, OppositeWorker};
use crate::settings::PropertiesFile;
use crate::worker::{Mode, Process, ProcessSettings, Worker, WorkerSettings};

pub struct WorkerHost {
    server: Server,
    listener_threads: Handle,
    process: Arc<Process>,
    signals: Signals,
    jobs: Jobs,
    workers: Vec<Arc<Worker>>,
}

impl WorkerHost {
    /// Binds the listener that `props`, the resolved settings of `file`, ask for.
    pub fn open(
        file: &PropertiesFile,
        props: &Props,
        mode: listener::Mode,
        opposite_worker: OppositeWorker,
    ) -> Result<Self, Exit> {
        let signals = Signals::catch()?;
        let settings = ProcessSettings::parse(props).map_err(|error| Exit::usage(file.locate(error)))?;
        tain_kafka::batch::set_decompressed_limit(settings.decompressed_bytes);
        let listener_threads = listener::start_threads()?;
        let bound = {
            let _within = listener_threads.enter();
            listener::bind(props, mode)
        };
        let server = bound.map_err(|error| match error {
            listener::Error::Settings(error) => Exit::usage(file.locate(error)),
            listener::Error::Bind(error) => error.into(),
        })?;
        let data_dir = match settings.uses_data_dir {
            true => DataDir::open(settings.data_dir.as_deref(), server.port()),
            false => DataDir::in_memory(),
        };
        let jobs = Jobs::new();
        let shared = jobs.clone();
        let process = Process {
            budget: Budget::new(settings.buffer_bytes),
            host: Host::open(data_dir, server.peer_http()?)?,
            health_is_liveness: settings.health_is_liveness,
            address: Address { worker_id: server.worker_id().to_owned(), url: server.advertised_url().to_owned() },
            monitor_lag: crate::lag::monitor_cluster,
            operate: Box::new(move |worker| operations::serve(worker, shared.clone(), opposite_worker.clone())),
        };
        Ok(Self { server, listener_threads, process: Arc::new(process), signals, jobs, workers: Vec::new() })
    }

    pub fn add(&mut self, settings: WorkerSettings, mode: Mode) -> Arc<Worker> {
        let worker = Arc::new(Worker::new(self.process.clone(), settings, mode));
        self.workers.push(worker.clone());
        worker
    }

    pub fn url(&self) -> &str {
        &self.process.address.url
    }

    /// Runs the workers until a signal, and returns once each has drained, committed and left.
    pub async fn run(self, mount: Mount, mut reload: impl FnMut()) -> Result<(), Exit> {
        let Self { server, listener_threads, process, mut signals, jobs, workers } = self;
        let (stop, close) = (CancellationToken::new(), CancellationToken::new());
        // Peers need the listener until the workers have handed over their work.
        let listener = listener_threads.spawn(server.serve(mount, move |api| process.host.routes(api), close.clone()));
        let mut running: JoinSet<_> = workers.into_iter().map(|worker| worker.run(stop.clone())).collect();
        let mut outcome = Ok(());
        loop {
            tokio::select! {
                ended = running.join_next() => {
                    let Some(ended) = ended else { break };
                    outcome = outcome.and(ended.map_err(Exit::from).and_then(|ended| Ok(ended?)));
                }
                name = signals.next(&mut reload) => {
                    if stop.is_cancelled() {
                        return Err(anyhow!("a second signal cut the shutdown short").into());
                    }
                    tracing::info!("{name} received: draining and committing; another exits at once");
                }
            }
            stop.cancel();
        }
        jobs.stop().await;
        close.cancel();
        listener.await?;
        outcome.inspect(|()| tracing::info!("stopped"))
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::{TcpListener, TcpStream};
    use std::pin::pin;
    use std::time::Duration;

    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn peers_are_answered_while_the_data_path_has_no_thread_free() {
        let directory = tempfile::tempdir().unwrap();
        let (path, data) = (directory.path().join("worker.properties"), directory.path().join("data"));
        let silent_broker = TcpListener::bind("127.0.0.1:0").unwrap();
        let settings = format!(
            "listeners=http://127.0.0.1:0\ntain.data.dir={}\nbootstrap.servers={}\ngroup.id=g\nconfig.storage.topic=c\n\
             offset.storage.topic=o\nstatus.storage.topic=s\nkey.converter=ByteArray\nvalue.converter=ByteArray",
            data.display(),
            silent_broker.local_addr().unwrap()
        );
        std::fs::write(&path, settings).unwrap();
        let file = PropertiesFile::load(&path).unwrap();
        let Ok(mut host) =
            WorkerHost::open(&file, file.props(), listener::Mode::Worker, operations::default_opposite_worker())
        else {
            panic!("no listener")
        };
        let worker = host.add(WorkerSettings::parse(file.props()).unwrap(), Mode::Distributed);
        let mut peer = TcpStream::connect(("127.0.0.1", host.server.port())).unwrap();
        let mut running = pin!(host.run(Mount::Worker(worker), || ()));
        assert!(running.as_mut().now_or_never().is_none());

        // These calls block the only thread of this runtime.
        peer.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        peer.write_all(b"POST /tain/v1/peer/heartbeat HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n").unwrap();
        let mut reply = String::new();
        peer.read_to_string(&mut reply).unwrap();
        assert!(reply.contains("the call is not sealed"), "{reply}");
    }
}
