//! A blocking HTTP/1.1 client that does as little as it can while the clock runs.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use serde_json::Value;

const PATIENCE: Duration = Duration::from_secs(60);

/// A POST, and what makes its answer right.
pub struct Call {
    request: Vec<u8>,
    /// Where in the request the pod's UID starts, if each call is for a new pod.
    uid_at: Option<usize>,
    check: Box<dyn Fn(&Value)>,
    checked: Option<Vec<u8>>,
}

impl Call {
    pub fn new(path: &str, body: &str, check: impl Fn(&Value) + 'static) -> Self {
        Self { request: post(path, body), uid_at: None, check: Box::new(check), checked: None }
    }

    /// Changes `uid` before each call, so that no answer can be remembered from the last.
    pub fn renewing(self, uid: &str) -> Self {
        let found = self.request.windows(uid.len()).position(|window| window == uid.as_bytes());
        Self { uid_at: Some(found.expect("the UID is in the request")), ..self }
    }

    /// The time from the request's first byte to the answer's last. The check comes after it.
    pub fn time(&mut self, connection: &mut Connection) -> Duration {
        if let Some(at) = self.uid_at {
            self.request[at..at + 8].copy_from_slice(format!("{:08x}", rand::random::<u32>()).as_bytes());
        }
        let started = Instant::now();
        let answer = connection.exchange(&self.request);
        let took = started.elapsed();
        if self.checked.as_deref() != Some(answer) {
            (self.check)(&serde_json::from_slice(answer).expect("a JSON answer"));
            self.checked = Some(answer.to_vec());
        }
        took
    }
}

pub fn post(path: &str, body: &str) -> Vec<u8> {
    let headers = format!("host: localhost\r\ncontent-type: application/json\r\ncontent-length: {}", body.len());
    format!("POST {path} HTTP/1.1\r\n{headers}\r\n\r\n{body}").into()
}

pub struct Connection {
    stream: BufReader<TcpStream>,
    line: String,
    answer: Vec<u8>,
}

impl Connection {
    pub fn open(address: SocketAddr) -> Self {
        let stream = TcpStream::connect(address).unwrap_or_else(|error| panic!("connect to {address}: {error}"));
        let settings = [
            stream.set_nodelay(true),
            stream.set_read_timeout(Some(PATIENCE)),
            stream.set_write_timeout(Some(PATIENCE)),
        ];
        settings.into_iter().for_each(|set| set.expect("set a socket option"));
        Self { stream: BufReader::with_capacity(64 << 10, stream), line: String::new(), answer: Vec::new() }
    }

    /// The body of the answer, which must have status 200.
    pub fn exchange(&mut self, request: &[u8]) -> &[u8] {
        self.stream.get_mut().write_all(request).expect("send the request");
        let status = self.next_line().to_owned();
        let mut length = None;
        while let Some((name, value)) = self.next_line().split_once(": ") {
            length = length.or(value.parse().ok().filter(|_| name.eq_ignore_ascii_case("content-length")));
        }
        self.answer.clear();
        match length {
            Some(length) => self.read_body(length),
            None => self.read_chunks(),
        }
        assert_eq!(status, "HTTP/1.1 200 OK", "{:.600}", String::from_utf8_lossy(&self.answer));
        &self.answer
    }

    fn read_chunks(&mut self) {
        loop {
            let size = u64::from_str_radix(self.next_line(), 16).expect("the size of a chunk");
            self.read_body(size);
            self.next_line();
            if size == 0 {
                return;
            }
        }
    }

    fn read_body(&mut self, size: u64) {
        let read = self.stream.by_ref().take(size).read_to_end(&mut self.answer).expect("read the answer");
        assert_eq!(read as u64, size, "the answer was cut off");
    }

    fn next_line(&mut self) -> &str {
        self.line.clear();
        assert_ne!(self.stream.read_line(&mut self.line).expect("read the answer"), 0, "the connection was closed");
        self.line.trim_end()
    }
}

/// One side of a comparison: a server, and the calls that it is sent in rotation.
pub struct Side {
    pub address: SocketAddr,
    pub calls: Vec<Call>,
    pub calls_per_turn: usize,
}

/// In ascending order.
pub struct Timings(Vec<Duration>);

impl Timings {
    pub fn of(mut times: Vec<Duration>) -> Self {
        times.sort_unstable();
        Self(times)
    }

    pub fn median(&self) -> Duration {
        self.percentile(50)
    }

    pub fn percentile(&self, percent: usize) -> Duration {
        self.0[(self.0.len() * percent).div_ceil(100) - 1]
    }
}

/// Lets the sides take turns, so that noise falls on all alike. Each turn starts with a call that is not timed.
pub fn interleave(mut sides: Vec<Side>, turns: usize) -> Vec<Timings> {
    let mut records: Vec<_> = sides.iter().map(|side| (Connection::open(side.address), Vec::new())).collect();
    for _ in 0..turns {
        for (Side { calls, calls_per_turn, .. }, (connection, timings)) in sides.iter_mut().zip(&mut records) {
            calls[0].time(connection);
            for _ in 0..*calls_per_turn {
                let next = timings.len() % calls.len();
                timings.push(calls[next].time(connection));
            }
        }
    }
    records.into_iter().map(|(_, timings)| Timings::of(timings)).collect()
}
