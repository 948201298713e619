//! Who has the other end of a connection on loopback. Linux lists that in `/proc/net`.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

/// In any other state the socket may have been closed, and is then listed as root's.
const ESTABLISHED: &str = "01";
/// A listing can skip a socket while others come and go.
const MAX_LOOKS: usize = 3;

pub(super) fn is_this_user_or_root(peer: SocketAddr, own: SocketAddr) -> bool {
    let user = (0..MAX_LOOKS).find_map(|_| user_of(peer, own));
    user.is_some_and(|user| user == 0 || user == rustix::process::geteuid().as_raw())
}

fn user_of(peer: SocketAddr, own: SocketAddr) -> Option<u32> {
    let as_ipv4: fn(Ipv4Addr) -> Vec<u8> = |ip| ip.octets().into();
    // Java, for one, reaches an IPv4 address through an IPv6 socket.
    let as_ipv6: fn(Ipv4Addr) -> Vec<u8> = |ip| ip.to_ipv6_mapped().octets().into();
    [("/proc/net/tcp", as_ipv4), ("/proc/net/tcp6", as_ipv6)].into_iter().find_map(
        |(table, octets)| {
            let (local, remote) = (listed(peer, octets)?, listed(own, octets)?);
            BufReader::new(File::open(table).ok()?).lines().map_while(Result::ok).find_map(|row| {
                let columns: Vec<_> = row.split_whitespace().collect();
                let [_, from, to, ESTABLISHED, _, _, _, user, _, inode, ..] = columns[..] else {
                    return None;
                };
                (from == local && to == remote && inode != "0").then(|| user.parse().ok())?
            })
        },
    )
}

/// An address as the tables write it: in words of 32 bits, each in the machine's order of bytes.
fn listed(address: SocketAddr, octets: fn(Ipv4Addr) -> Vec<u8>) -> Option<String> {
    let IpAddr::V4(ip) = address.ip() else { return None };
    let octets = octets(ip);
    let words =
        octets.as_chunks().0.iter().map(|word| format!("{:08X}", u32::from_ne_bytes(*word)));
    Some(format!("{}:{:04X}", words.collect::<String>(), address.port()))
}
