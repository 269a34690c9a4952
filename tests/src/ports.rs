//! Loopback ports that concurrent test processes never share.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::ops::Range;

use parking_lot::Mutex;

/// Below the ephemeral range, which Volcano's connection churn fills.
const PORTS: Range<u16> = 20_000..32_768;

/// A file lock for each port handed out. They last as long as the process, so a restarted program keeps its port.
static CLAIMS: Mutex<Vec<File>> = Mutex::new(Vec::new());

pub fn free_address() -> SocketAddr {
    let folder = std::env::temp_dir().join(format!("extender-gateway-ports-{}", rustix::process::getuid().as_raw()));
    fs::create_dir_all(&folder).expect("create the folder of port locks");
    for port in PORTS {
        let claim = File::create(folder.join(port.to_string())).expect("create a port lock");
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        if claim.try_lock().is_ok() && TcpListener::bind(address).is_ok() {
            CLAIMS.lock().push(claim);
            return address;
        }
    }
    panic!("no free port in {PORTS:?}");
}
