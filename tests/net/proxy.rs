//! A relay on loopback, in front of a test's own server, that can stall or cut replies.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use crate::support::{Node, Settings};

pub struct Proxy {
    pub state: Arc<State>,
    address: String,
}

#[derive(Default)]
pub struct State {
    pub connections: AtomicUsize,
    /// Holds back replies while it is set.
    pub stalled: AtomicBool,
    /// Unless it is 0, sets `stalled` once clients have sent this many bytes.
    pub stall_after: AtomicUsize,
    /// Slows replies to under 256 KiB a second while it is set.
    pub trickling: AtomicBool,
    /// This many of the first connections get no more replies.
    pub forgotten: AtomicUsize,
    /// The connections that their clients have closed.
    pub closed: AtomicUsize,
    /// Unless it is 0, a connection is cut after this many bytes of replies.
    pub cut_after: AtomicUsize,
    /// What clients have sent.
    pub heard: Mutex<Vec<u8>>,
    stopped: AtomicBool,
}

impl Proxy {
    /// A node with a block server that is reached through a proxy.
    pub fn node(settings: Settings) -> (Node, Self) {
        let server = Node::new(&[settings, &[crate::support::LISTEN]].concat());
        let dir = server.dir.path().to_str().unwrap().to_owned();
        let proxy = Self::to(move || server.address().to_owned());
        let url = proxy.url();
        let more = [("spark.cutdeck.server.url", &*url), ("spark.local.dir", &dir)];
        (Node::new(&[settings, &more].concat()), proxy)
    }

    /// Relays to the address that `server` gives, and keeps that alive.
    pub fn to(server: impl Fn() -> String + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let state = Arc::<State>::default();
        let shared = Arc::clone(&state);
        thread::spawn(move || {
            for client in listener.incoming().take_while(|_| !shared.stopped.load(SeqCst)) {
                let number = shared.connections.fetch_add(1, SeqCst);
                let ends = [client.unwrap(), TcpStream::connect(server()).unwrap()];
                for from in [0, 1] {
                    let (state, ends) =
                        (Arc::clone(&shared), ends.each_ref().map(|end| end.try_clone().unwrap()));
                    thread::spawn(move || {
                        state.relay(number, &ends[from], &ends[1 - from], from == 1)
                    });
                }
            }
        });
        Self { state, address }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}

impl State {
    fn relay(&self, number: usize, mut from: &TcpStream, mut to: &TcpStream, is_reply: bool) {
        to.set_nodelay(true).unwrap();
        let (mut buffer, mut sent) = (vec![0; 64 << 10], 0);
        while let Ok(mut count @ 1..) = from.read(&mut buffer) {
            let cut_after = self.cut_after.load(SeqCst);
            let cut = is_reply && cut_after > 0 && sent + count >= cut_after;
            if cut {
                count = cut_after.saturating_sub(sent);
            }
            if !is_reply {
                let mut heard = self.heard.lock().unwrap();
                if (heard.len() + 1..=heard.len() + count).contains(&self.stall_after.load(SeqCst))
                {
                    self.stalled.store(true, SeqCst);
                }
                heard.extend_from_slice(&buffer[..count]);
            }
            let is_held = || self.stalled.load(SeqCst) || number < self.forgotten.load(SeqCst);
            while is_reply && is_held() && !self.stopped.load(SeqCst) {
                thread::sleep(Duration::from_millis(10));
            }
            if is_reply && self.trickling.load(SeqCst) {
                thread::sleep(Duration::from_micros(4 * count as u64));
            }
            sent += count;
            if to.write_all(&buffer[..count]).is_err() || cut {
                break;
            }
        }
        self.closed.fetch_add((!is_reply).into(), SeqCst);
        for end in [from, to] {
            let _ = end.shutdown(Shutdown::Both);
        }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.state.stopped.store(true, SeqCst);
        let _ = TcpStream::connect(&self.address);
    }
}
