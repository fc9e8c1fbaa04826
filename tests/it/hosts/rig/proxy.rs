//! Stands between the guard and the test control plane, to see its requests and to fail them.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::json;

use super::{Rig, api};
use crate::support::With;

pub enum Reaction {
    Forward,
    Answer(u16),
    /// A 429 with this `Retry-After`.
    ComeBackIn(u32),
    /// The server acts on the request, and this is called before the guard can learn of that.
    ForwardThen(Box<dyn FnOnce() + Send>),
}

pub struct Proxy {
    requests: Arc<Mutex<Vec<String>>>,
}

impl Proxy {
    /// Writes `proxied`, a kubeconfig that leads here. `react` sees each request as `METHOD /path?query`.
    pub fn start(rig: &Rig, mut react: impl FnMut(&str) -> Reaction + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = json!({"server": format!("http://{}", listener.local_addr().unwrap())});
        let config =
            api().kubeconfig.clone().with("/clusters/0/cluster", server).with("/users/0/user", json!({}));
        rig.folder.write(
            "proxied",
            config.with("/contexts/0/context/namespace", rig.namespace.as_str()).to_string(),
        );
        let requests = Arc::new(Mutex::new(Vec::new()));
        let log = requests.clone();
        std::thread::spawn(move || {
            for mut connection in listener.incoming().flatten() {
                let Some(request) = read_request(&connection) else { continue };
                let mut line = format!("{} {}", request.method(), request.uri());
                // A DELETE has its options in its body.
                if request.method() == "DELETE" && String::from_utf8_lossy(request.body()).contains("dryRun")
                {
                    line += "&dryRun=All";
                }
                log.lock().unwrap().push(line.clone());
                let mut headers = String::new();
                let (status, body) = match react(&line) {
                    Reaction::ComeBackIn(seconds) => {
                        headers = format!("retry-after: {seconds}\r\n");
                        (429, "busy".to_owned())
                    }
                    Reaction::Forward => api().send(request),
                    Reaction::Answer(code) => (
                        code,
                        json!({"kind": "Status", "status": "Failure", "code": code, "message": "busy"})
                            .to_string(),
                    ),
                    Reaction::ForwardThen(then) => {
                        let answer = api().send(request);
                        then();
                        answer
                    }
                };
                let _ = write!(
                    connection,
                    "HTTP/1.1 {status} X\r\n{headers}connection: close\r\ncontent-length: {}\r\n\r\n{body}",
                    body.len()
                );
            }
        });
        Self { requests }
    }

    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

fn read_request(connection: &TcpStream) -> Option<http::Request<Vec<u8>>> {
    let mut reader = BufReader::new(connection);
    let head: Vec<_> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let mut start = head.first()?.split(' ');
    let mut request = http::Request::builder().method(start.next()?).uri(start.next()?);
    let mut body = Vec::new();
    for (name, value) in head.iter().filter_map(|line| line.split_once(": ")) {
        match name {
            "content-length" => body.resize(value.parse().ok()?, 0),
            "content-type" | "accept" => request = request.header(name, value),
            _ => {}
        }
    }
    reader.read_exact(&mut body).ok()?;
    request.body(body).ok()
}
