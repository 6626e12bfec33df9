//! The addresses that no backend may have.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// An address, and how many of its first bits count.
pub type Range = (IpAddr, u8);

/// Loopback and unspecified addresses reach the proxy's own pod, and with that Envoy's admin port.
/// Link-local ones reach the node, and a cloud's metadata service.
pub const RANGES: [Range; 6] = [
    (IpAddr::V4(Ipv4Addr::new(127, 0, 0, 0)), 8),
    (IpAddr::V4(Ipv4Addr::UNSPECIFIED), 8),
    (IpAddr::V4(Ipv4Addr::new(169, 254, 0, 0)), 16),
    (IpAddr::V6(Ipv6Addr::LOCALHOST), 128),
    (IpAddr::V6(Ipv6Addr::UNSPECIFIED), 128),
    (IpAddr::V6(Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 0)), 10),
];

pub fn is_local(address: IpAddr) -> bool {
    let has = |(start, bits): &Range| {
        let shared_bits = match (*start, address.to_canonical()) {
            (IpAddr::V4(start), IpAddr::V4(ip)) => (start.to_bits() ^ ip.to_bits()).leading_zeros(),
            (IpAddr::V6(start), IpAddr::V6(ip)) => (start.to_bits() ^ ip.to_bits()).leading_zeros(),
            _ => 0,
        };
        shared_bits >= u32::from(*bits)
    };
    RANGES.iter().any(has)
}

/// Whether a host is a local address, or a name that resolvers are known to read as one. What other
/// names resolve to is not checked.
pub fn spells_local(host: &str) -> bool {
    if let Ok(address) = host.parse() {
        return is_local(address);
    }
    let name = host.trim_end_matches('.');
    let last_label = name.rsplit('.').next().unwrap_or_default();
    // Resolvers read a name such as `127.1` as an address.
    last_label == "localhost"
        || name == "localhost.localdomain"
        || last_label.starts_with("0x")
        || last_label.bytes().all(|byte| byte.is_ascii_digit())
}
