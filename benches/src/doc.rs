//! Deterministic 250-byte BSON documents: `{_id, expiresAt, userId, tag, ua, data}`.
//! About half of each is random, so that compression helps but is no miracle.

pub const LEN: usize = 250;
/// The earliest deadline, in milliseconds since the epoch.
pub const T0: i64 = 1_900_000_000_000;
/// The `tag` of documents that a workload will expire, and of the others.
pub const DOOMED: &[u8; 16] = b"Zq7#DOOMED#x9Kw!";
pub const ALIVE: &[u8; 16] = b"Yp3%ALIVE%%m2Jv?";

/// How many documents the query for the newest ones asks for.
pub const NEWEST: usize = 20;
/// What comes before a deadline.
pub const EXPIRY_FIELD: &[u8] = b"\x09expiresAt\0";
/// What comes after it.
pub const USER_FIELD: &[u8] = b"\x12userId\0";

const AGENT: &[u8] = b"Mozilla/5.0 (X11; Linux x86_64) Gecko/20";
pub const BASE64: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
const OBJECT_ID: u8 = 0x07;

#[derive(Clone)]
pub struct Doc(pub [u8; LEN]);

/// The SplitMix64 finaliser, a bijection: distinct inputs give distinct keys.
pub fn mix(x: u64) -> u64 {
    let x = x.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

pub fn session_key(i: u64) -> [u8; 32] {
    let bits = u128::from(mix(i)) << 64 | u128::from(mix(!i));
    std::array::from_fn(|k| b"0123456789abcdef"[(bits >> (124 - 4 * k)) as usize & 15])
}

pub fn session(i: u64, expires: i64, tag: &[u8; 16]) -> Doc {
    let mut out = header();
    text(&mut out, b"_id", &session_key(i));
    finish(out, i, expires, tag)
}

pub fn event(i: u64) -> Doc {
    let expires = T0 + i as i64;
    let mut out = header();
    out.extend(b"\x07_id\0");
    out.extend(((expires / 1000) as u32).to_be_bytes());
    out.extend(b"ebbdb");
    out.extend(&i.to_be_bytes()[5..]);
    finish(out, i, expires, DOOMED)
}

fn header() -> Vec<u8> {
    let mut out = Vec::with_capacity(LEN);
    out.extend((LEN as i32).to_le_bytes());
    out
}

fn text(out: &mut Vec<u8>, name: &[u8], value: &[u8]) {
    for part in [b"\x02", name, b"\0", &(value.len() as i32 + 1).to_le_bytes(), value, b"\0"] {
        out.extend(part);
    }
}

fn finish(mut out: Vec<u8>, i: u64, expires: i64, tag: &[u8; 16]) -> Doc {
    out.extend(EXPIRY_FIELD);
    out.extend(expires.to_le_bytes());
    out.extend(USER_FIELD);
    out.extend(user_of(i).to_le_bytes());
    text(&mut out, b"tag", tag);
    text(&mut out, b"ua", AGENT);
    let data: [u8; 128] = std::array::from_fn(|k| BASE64[mix(i << 7 | k as u64) as usize & 63]);
    let room = LEN - out.len() - 12; // 11 bytes of framing for `data`, 1 to end the document
    text(&mut out, b"data", &data[..room]);
    out.push(0);
    Doc(out.try_into().expect("a document is LEN bytes"))
}

pub fn bytes(docs: &[Doc]) -> impl Iterator<Item = &[u8]> + Clone {
    docs.iter().map(|Doc(bson)| &bson[..])
}

/// The raw `_id`: 12 bytes of ObjectId or 32 of string.
pub fn id(bson: &[u8]) -> &[u8] {
    if bson[4] == OBJECT_ID { &bson[9..21] } else { &bson[13..45] }
}

fn expiry_range(bson: &[u8]) -> std::ops::Range<usize> {
    if bson[4] == OBJECT_ID { 32..40 } else { 57..65 }
}

pub fn expiry(bson: &[u8]) -> i64 {
    i64::from_le_bytes(bson[expiry_range(bson)].try_into().expect("8 bytes"))
}

pub fn user_of(i: u64) -> i64 {
    (mix(i) % 1_000_000) as i64
}

pub fn user(bson: &[u8]) -> i64 {
    i64::from_le_bytes(bson[expiry_range(bson).end + 8..][..8].try_into().expect("8 bytes"))
}

pub fn tag(bson: &[u8]) -> &str {
    str::from_utf8(&bson[expiry_range(bson).end + 25..][..ALIVE.len()]).expect("a tag is text")
}

pub fn set_expiry(bson: &mut [u8], expires: i64) {
    let range = expiry_range(bson);
    bson[range].copy_from_slice(&expires.to_le_bytes());
}

pub fn set_user(bson: &mut [u8], user: i64) {
    let start = expiry_range(bson).end + USER_FIELD.len();
    bson[start..start + 8].copy_from_slice(&user.to_le_bytes());
}

/// Makes `expiresAt` a number. Only a date is a deadline.
pub fn drop_deadline(bson: &mut [u8]) {
    bson[expiry_range(bson).start - EXPIRY_FIELD.len()] = USER_FIELD[0];
}

/// Key of the separate expiry index: big-endian deadline, then `_id`.
pub fn index_key(bson: &[u8]) -> Vec<u8> {
    [&expiry(bson).to_be_bytes(), id(bson)].concat()
}

/// The bytes that each document with this tag has, and no copy of the tag by itself.
pub fn tag_marker(tag: &[u8; 16]) -> Vec<u8> {
    let mut out = Vec::new();
    text(&mut out, b"tag", tag);
    out
}

/// The bytes that each document has whose deadline equals `deadline` in all but its `low_bytes`.
pub fn deadline_marker(deadline: i64, low_bytes: usize) -> Vec<u8> {
    [&deadline.to_le_bytes()[low_bytes..], USER_FIELD].concat()
}
