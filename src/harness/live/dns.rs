//! A name server for a live Envoy, which then asks no other.

use std::{
    net::{Ipv4Addr, SocketAddr, UdpSocket},
    thread,
};

use crate::harness::objects::address_of;

const HEADER: usize = 12;
const TYPE_A: [u8; 2] = [0, 1];
const NO_SUCH_NAME: u8 = 3;

pub fn start(host: Ipv4Addr) -> SocketAddr {
    let socket = UdpSocket::bind((host, 0)).unwrap();
    let address = socket.local_addr().unwrap();
    thread::spawn(move || {
        let mut query = [0; 512];
        while let Ok((length, peer)) = socket.recv_from(&mut query) {
            if let Some(response) = answer(&query[..length]) {
                let _ = socket.send_to(&response, peer);
            }
        }
    });
    address
}

fn answer(query: &[u8]) -> Option<Vec<u8>> {
    let (mut labels, mut at) = (Vec::new(), HEADER);
    while let length @ 1.. = usize::from(*query.get(at)?) {
        labels.push(String::from_utf8_lossy(query.get(at + 1..=at + length)?));
        at += 1 + length;
    }
    let name = labels.join(".").to_lowercase();
    let address = address_of(&name);
    let record = address.filter(|_| query.get(at + 1..at + 3) == Some(&TYPE_A));

    // The query's ID and question, under the header of a response.
    let mut response = query.get(..at + 5)?.to_vec();
    let code = if address.is_some() { 0 } else { NO_SUCH_NAME };
    let records = u8::from(record.is_some());
    response[2..HEADER].copy_from_slice(&[0x81, 0x80 | code, 0, 1, 0, records, 0, 0, 0, 0]);
    if let Some(address) = record {
        // The question's name, type A, class IN, a minute to live, and four bytes.
        response.extend([0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4]);
        response.extend(address.octets());
    }
    Some(response)
}
