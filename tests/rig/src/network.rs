//! Hosts on a network of their own, made of namespaces. The machine's network is not changed, and cannot be reached.

use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::process::Command;
use std::sync::Arc;
use std::thread;

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use crate::{Cluster, Http, Process, free_port, run, wait_until};

const NEEDS: &str = "this test makes network namespaces: it needs root (CAP_SYS_ADMIN and CAP_NET_ADMIN) and iproute2";

/// Its host name is its address, so that a program finds that as it would on a real host.
pub struct Host {
    pub address: Ipv4Addr,
    /// Keeps the namespaces alive.
    holder: Process,
    network: Namespace,
}

#[derive(Clone)]
struct Namespace(Arc<File>);

impl Host {
    pub fn pair() -> [Self; 2] {
        Self::network(2).try_into().unwrap_or_else(|_| unreachable!())
    }

    /// Hosts that are all cabled to a bridge in the first.
    pub fn network(count: u8) -> Vec<Self> {
        let hosts = Vec::from_iter((1..=count).map(|number| Self::start(Ipv4Addr::new(192, 0, 2, number))));
        hosts[0].ip("link add name eth0 type bridge");
        for (port, host) in hosts.iter().enumerate().skip(1) {
            hosts[0].ip(&format!("link add name port{port} type veth peer name eth0 netns {}", host.holder.pid()));
            hosts[0].ip(&format!("link set dev port{port} master eth0 up"));
        }
        for host in &hosts {
            host.ip(&format!("address add {}/24 dev eth0", host.address));
            host.ip("link set dev eth0 up");
            host.ip("link set dev lo up");
        }
        hosts
    }

    fn start(address: Ipv4Addr) -> Self {
        let mut command = Command::new("unshare");
        let script = format!("hostname {address} && echo ready && exec sleep infinity");
        command.args(["--net", "--uts", "sh", "-c", &script]);
        let holder = Process::start("a host", command);
        wait_until("a host to start", || holder.log().contains("ready") || !holder.is_running());
        assert!(holder.is_running(), "{NEEDS}. {}", holder.log());
        let network = File::open(format!("/proc/{}/ns/net", holder.pid())).expect(NEEDS);
        Self { address, holder, network: Namespace(Arc::new(network)) }
    }

    fn ip(&self, arguments: &str) {
        let output = run(&self.command(Command::new("ip").args(arguments.split(' '))));
        assert!(output.code == 0, "{NEEDS}. ip {arguments}: {}", output.stderr);
    }

    /// The same command, to be run on this host.
    pub fn command(&self, command: &Command) -> Command {
        let mut entered = Command::new("nsenter");
        entered.args(["--net", "--uts", "--target", &self.holder.pid().to_string(), "--"]);
        entered.arg(command.get_program()).args(command.get_args());
        for (name, value) in command.get_envs() {
            match value {
                Some(value) => entered.env(name, value),
                None => entered.env_remove(name),
            };
        }
        entered
    }

    /// Puts the cluster's brokers on this host's loopback, at their own ports.
    pub fn attach(&self, cluster: &Cluster) {
        self.forward(&cluster.bootstrap());
    }

    /// The same for any servers on the machine's loopback, with commas between them.
    pub fn forward(&self, servers: &str) {
        for server in servers.split(',') {
            let server: SocketAddr = server.parse().expect("a server's address");
            let listener = self.network.enter(|| TcpListener::bind(server)).expect("listen on a host");
            relay(listener, move || TcpStream::connect(server));
        }
    }

    /// A client whose requests set out from this host.
    pub fn http(&self, address: Ipv4Addr, port: u16) -> Http {
        let (front, network) = (free_port(), self.network.clone());
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, front)).expect("listen on loopback");
        relay(listener, move || network.enter(|| TcpStream::connect((address, port))));
        Http::new(format!("http://127.0.0.1:{front}"))
    }
}

impl Namespace {
    /// A socket stays in the namespace of the thread that made it.
    fn enter<T: Send>(&self, open: impl FnOnce() -> T + Send) -> T {
        let within = || {
            move_into_link_name_space(self.0.as_fd(), Some(LinkNameSpaceType::Network)).expect(NEEDS);
            open()
        };
        thread::scope(|scope| scope.spawn(within).join()).expect("open a socket on a host")
    }
}

/// A caller whose onward connection fails is hung up on.
fn relay(listener: TcpListener, connect: impl Fn() -> io::Result<TcpStream> + Send + 'static) {
    thread::spawn(move || {
        for (caller, called) in listener.incoming().flatten().filter_map(|caller| Some((caller, connect().ok()?))) {
            let (caller, called) = (Arc::new(caller), Arc::new(called));
            for (from, to) in [(caller.clone(), called.clone()), (called, caller)] {
                thread::spawn(move || {
                    let copied = to.set_nodelay(true).and_then(|()| io::copy(&mut &*from, &mut &*to));
                    to.shutdown(Shutdown::Both).and(copied)
                });
            }
        }
    });
}
