//! A scripted HTTP server on loopback.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::thread::JoinHandle;
use std::time::Instant;

use serde_json::Value;

pub struct Request {
    pub headers: BTreeMap<String, String>,
    pub body: Value,
    pub at: Instant,
}

/// Answers one request with each of `answers`: a status, and after it any header.
pub fn serve(answers: &'static [&'static str]) -> (String, JoinHandle<Vec<Request>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/hook/s3cret", listener.local_addr().unwrap());
    let answer = move |answer: &&str| {
        let mut request = BufReader::new(listener.accept().unwrap().0);
        let lines = request
            .by_ref()
            .lines()
            .map(Result::unwrap)
            .take_while(|line| !line.is_empty());
        let headers: BTreeMap<String, String> = lines
            .filter_map(|line| {
                line.split_once(": ")
                    .map(|(name, value)| (name.into(), value.into()))
            })
            .collect();
        let mut body = vec![0; headers["content-length"].parse().unwrap()];
        request.read_exact(&mut body).unwrap();
        let (at, (status, header)) = (
            Instant::now(),
            answer.split_once(' ').unwrap_or((answer, "server: test")),
        );
        write!(
            request.get_mut(),
            "HTTP/1.1 {status} Status\r\n{header}\r\ncontent-length: 0\r\nconnection: close\r\n\r\n"
        )
        .unwrap();
        Request {
            headers,
            body: serde_json::from_slice(&body).unwrap(),
            at,
        }
    };
    (
        url,
        std::thread::spawn(move || answers.iter().map(answer).collect()),
    )
}
