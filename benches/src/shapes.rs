//! Deterministic documents of other shapes and lengths than those of `doc`.
//!
//! Each begins with `_id` and `expiresAt` as those do, so `doc::id` and `doc::expiry` read it.

use crate::doc::{self, ALIVE, T0, mix, session_key};
use ebbdb::bson::oid::ObjectId;
use ebbdb::bson::{DateTime, Document, RawDocumentBuf, doc};

const LEVELS: [&str; 8] = ["INFO", "INFO", "INFO", "INFO", "INFO", "DEBUG", "WARN", "ERROR"];
const SERVICES: [&str; 6] = ["gateway", "accounts", "billing", "search", "mailer", "scheduler"];
const WORDS: &str = "the a of to for in on with was not after from while could be is by at request \
    user order payment invoice address token session upload message account connection report \
    customer basket export worker queue lease record template certificate upstream failed \
    refused accepted retried changed missing expired queued cancelled delayed invalid unknown \
    empty locked slow again twice already still never before because without";

/// The fields that begin event `i`.
pub fn event_head(i: u64) -> Document {
    let id = ObjectId::from_bytes(doc::id(&doc::event(i).0).try_into().expect("12 bytes"));
    doc! { "_id": id, "expiresAt": DateTime::from_millis(T0 + i as i64) }
}

pub fn raw(document: &Document) -> RawDocumentBuf {
    RawDocumentBuf::try_from(document).expect("no name has a NUL")
}

/// The benchmark's usual document.
pub fn session(i: u64) -> RawDocumentBuf {
    RawDocumentBuf::from_bytes(doc::session(i, T0 + i as i64, ALIVE).0.to_vec()).expect("BSON")
}

/// A login as Express stores it: the whole body is one JSON text.
pub fn login(i: u64) -> RawDocumentBuf {
    let expires = DateTime::from_millis(T0 + i as i64);
    let body = serde_json::json!({
        "cookie": {
            "originalMaxAge": 86_400_000,
            "expires": expires.try_to_rfc3339_string().expect("a year of four digits"),
            "secure": true,
            "httpOnly": true,
            "path": "/",
        },
        "csrfSecret": noise(!i, 24),
        "passport": { "user": format!("{:024x}", mix(doc::user_of(i) as u64)) },
    });
    raw(&doc! { "_id": noise(i, 32), "expiresAt": expires, "session": body.to_string() })
}

/// Eight fields. Half of the messages follow a pattern, and the others are words in any order.
pub fn log_event(i: u64) -> RawDocumentBuf {
    let draw = |field: u64, choices: usize| mix(mix(i) ^ field) as usize % choices;
    let service = SERVICES[draw(1, SERVICES.len())];
    let message = match draw(2, 6) {
        0 => format!("GET /api/orders/{} answered 200 in {} ms", draw(3, 1 << 24), draw(4, 900)),
        1 => format!("connection from 10.{}.{}.7 closed by peer", draw(3, 256), draw(4, 256)),
        2 => format!("job {:08x} finished after {} attempts", draw(3, 1 << 32), 1 + draw(4, 5)),
        _ => {
            let words: Vec<&str> = WORDS.split(' ').collect();
            let chosen = (0..6 + draw(3, 10) as u64).map(|k| words[draw(16 + k, words.len())]);
            chosen.collect::<Vec<_>>().join(" ")
        }
    };
    let mut event = event_head(i);
    event.extend(doc! {
        "level": LEVELS[draw(5, LEVELS.len())],
        "service": service,
        "host": format!("{service}-{}.prod.example.com", draw(6, 8)),
        "userId": draw(7, 50_000) as i64,
        "traceId": str::from_utf8(&session_key(i)).expect("digits"),
        "message": message,
    });
    raw(&event)
}

/// The indexes of [`log_event`]s, besides the one for expiry.
pub fn log_indexes() -> Vec<Document> {
    vec![doc! { "service": 1, "expiresAt": 1 }, doc! { "userId": 1 }]
}

/// A cache entry of 1.5 kB, with a body that does not compress much.
pub fn cache_entry(i: u64) -> RawDocumentBuf {
    raw(&doc! {
        "_id": str::from_utf8(&session_key(i)).expect("digits"),
        "expiresAt": DateTime::from_millis(T0 + i as i64),
        "body": noise(i, 1423),
    })
}

/// `len` characters of Base64, which differ for each `seed`.
pub fn noise(seed: u64, len: u64) -> String {
    (0..len).map(|k| char::from(doc::BASE64[mix(mix(seed) ^ k) as usize & 63])).collect()
}
