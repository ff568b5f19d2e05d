//! What HTTP asks of the block server and its client, and replies that are sent straight from a file.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use ring::{digest, hmac};

use crate::support::*;

const SHUFFLE: &str = "/v1/shuffles/7-000102030405060708090a0b0c0d0e0f";

fn send(address: &str, request: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(TIMEOUT)).unwrap();
    stream.write_all(request).unwrap();
    stream
}

#[test]
fn another_method_is_told_the_right_one() {
    let server = Node::new(&[LISTEN]);
    for (method, rest, right) in [("GET", "", "DELETE"), ("HEAD", "/blocks", "POST")] {
        let request = head(method, &format!("{SHUFFLE}{rest}"), 0);
        let response = std::io::read_to_string(send(server.address(), &request)).unwrap();
        assert!(response.starts_with("HTTP/1.1 405"), "{response}");
        assert!(response.contains(&format!("\r\nallow: {right}\r\n")), "{response}");
        assert_eq!(response.ends_with("\r\n\r\n"), method == "HEAD");
    }
}

#[test]
fn a_request_that_is_too_long_or_too_slow_gets_that_status() {
    let server = Node::new(&[LISTEN]);
    let job = Job::new(&server, 1, 1, 0);
    let start =
        format!("POST {}/blocks HTTP/1.1\r\n{}connection: close\r\n", job.path(), job.token());
    let size = (4 << 20) + 1;
    let chunked =
        format!("{start}transfer-encoding: chunked\r\n\r\n{size:x}\r\n{}", "x".repeat(size));
    assert_eq!(exchange(server.address(), chunked.as_bytes()).0, 413);
    let padded = format!("{start}padding: {}\r\n\r\n", "x".repeat(32 << 10));
    let mut status = [0; 12];
    send(server.address(), padded.as_bytes()).read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 431");
    let hasty = Node::new(&[LISTEN, ("spark.network.timeout", "1s")]);
    assert_eq!(exchange(hasty.address(), &job.head("/blocks", 32)).0, 408);
}

#[test]
fn a_signature_made_as_the_manual_says_holds_in_any_letter_case_of_its_scheme() {
    let server = Node::new(&[LISTEN, ("spark.authenticate.secret", "hush")]);
    let digest = hex::encode(digest::digest(&digest::SHA256, b""));
    let key = hmac::Key::new(hmac::HMAC_SHA256, b"hush");
    let tag = hex::encode(hmac::sign(&key, format!("DELETE\n{SHUFFLE}\n{digest}").as_bytes()));
    for (scheme, status) in [("Cutdeck", 200), ("CUTDECK ", 200), ("Bearer", 401)] {
        let header = format!("authorization: {scheme} {digest}.{tag}");
        let request = format!("DELETE {SHUFFLE} HTTP/1.0\r\n{header}\r\n\r\n");
        assert_eq!(exchange(server.address(), request.as_bytes()).0, status);
    }
}

#[test]
fn a_client_repeats_only_what_may_pass() {
    for (status, why) in [(408, "attempt 4"), (429, "attempt 4"), (503, "attempt 4"), (403, "no")] {
        let gateway = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", gateway.local_addr().unwrap());
        let (worker, driver) =
            (Node::new(&[("spark.cutdeck.server.url", &url)]), Node::new(&[NO_WAIT]));
        let refuse = move |mut client: TcpStream| {
            let response =
                format!("HTTP/1.1 {status} \r\nconnection: close\r\ncontent-length: 2\r\n\r\nno");
            client.peek(&mut [0])?;
            client.write_all(response.as_bytes())?;
            std::io::copy(&mut client, &mut std::io::sink())
        };
        std::thread::spawn(move || {
            gateway.incoming().for_each(|client| _ = client.and_then(refuse))
        });
        let job = Job::new(&driver, 1, 1, 10);
        job.run_all(&[&worker]);
        let error = drain(&mut job.open_all(&driver)).unwrap_err().to_string();
        assert!(error.contains(why) && error.contains("attempt") == (status != 403), "{error}");
    }
}

#[test]
fn hundreds_of_clients_can_wait_for_a_full_server() {
    let server = Node::new(&[LISTEN, ("spark.cutdeck.server.maxConnections", "1")]);
    let address = server.address().parse().unwrap();
    let connect = |_| TcpStream::connect_timeout(&address, Duration::from_secs(20));
    assert_eq!((0..200).map_while(|at| connect(at).ok()).collect::<Vec<_>>().len(), 200);
}

/// A server with one block of several MiB, its bytes, and a request for 4 MiB of it from an offset.
fn large_block() -> (Node, Vec<u8>, impl Fn(u64) -> Vec<u8>) {
    let worker = Node::new(&[LISTEN]);
    let job = Job::of(&worker, 1, dependency(1), 1200, 4096);
    job.run_all(&[&worker]);
    let data = std::fs::read(&worker.files(".data")[0]).unwrap();
    let head =
        format!("POST {}/blocks HTTP/1.1\r\n{}content-length: 32\r\n\r\n", job.path(), job.token());
    (worker, data, move |offset| [head.as_bytes(), &piece(0, 0..1, offset, 4 << 20)].concat())
}

fn next_body(responses: &mut BufReader<TcpStream>) -> std::io::Result<Vec<u8>> {
    let head = responses.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let len =
        head.filter_map(|line| line.strip_prefix("content-length: ")?.parse::<usize>().ok()).sum();
    let mut body = vec![0; len];
    responses.read_exact(&mut body).map(|()| body)
}

#[test]
fn pipelined_requests_each_get_their_own_bytes() {
    let (worker, data, request) = large_block();
    let offsets = [0, data.len() - 10, 77, data.len() - 100_000];
    let requests = offsets.map(|offset| request(offset as u64)).concat();
    let mut responses = BufReader::new(send(worker.address(), &requests));
    for offset in offsets {
        let expected = &data[offset..data.len().min(offset + (4 << 20))];
        assert!(next_body(&mut responses).unwrap()[8..] == *expected);
    }
}

#[test]
fn a_file_cut_while_it_is_sent_ends_the_reply_short_and_is_then_named() {
    let (worker, _, request) = large_block();
    let mut responses = BufReader::new(send(worker.address(), &request(0).repeat(16)));
    // No socket buffers all of that, so the server is held up in the middle of one.
    std::thread::sleep(Duration::from_millis(300));
    let file = std::fs::File::options().write(true).open(&worker.files(".data")[0]);
    file.unwrap().set_len(0).unwrap();
    let is_refused = |body: Vec<u8>| body.starts_with(&[0xff; 8]);
    assert!((0..16).any(|_| next_body(&mut responses).map_or(true, is_refused)));
    let body = next_body(&mut BufReader::new(send(worker.address(), &request(0)))).unwrap();
    assert!(find(&body, b"is cut short").is_some());
}
