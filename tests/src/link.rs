//! A TCP relay whose connections can be frozen, as when a load balancer or a NAT forgets them.

use std::net::SocketAddr;

use tokio::net::TcpStream;
use tokio::sync::watch;

use crate::ports::free_address;
use crate::server::Server;

#[derive(Default)]
struct State {
    /// Connections opened under an earlier value are frozen for good.
    epoch: u32,
    is_down: bool,
}

pub struct Link {
    server: Server,
    state: watch::Sender<State>,
}

impl Link {
    pub async fn to(target: SocketAddr) -> Self {
        Self::between(free_address(), target).await
    }

    pub async fn between(address: SocketAddr, target: SocketAddr) -> Self {
        let (state, current) = watch::channel(State::default());
        let server = Server::tcp_on(address, move |mut client| {
            let mut state = current.clone();
            async move {
                let epoch = state.borrow().epoch;
                let Ok(mut server) = TcpStream::connect(target).await else { return };
                let _ = server.set_nodelay(true);
                let frozen = async { drop(state.wait_for(|now| now.is_down || now.epoch != epoch).await) };
                tokio::select! {
                    biased;
                    () = frozen => std::future::pending().await,
                    _ = tokio::io::copy_bidirectional(&mut client, &mut server) => {}
                }
            }
        });
        Self { server: server.await, state }
    }

    pub fn address(&self) -> SocketAddr {
        self.server.address
    }

    /// The open connections stay open and carry nothing, ever again. So do new ones, until [`Link::thaw`].
    pub fn freeze(&self) {
        self.state.send_modify(|state| state.is_down = true);
    }

    pub fn thaw(&self) {
        self.state.send_modify(|state| *state = State { epoch: state.epoch + 1, is_down: false });
    }
}
