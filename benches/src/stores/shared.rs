//! Stores as several processes open them at once, each as its own manual advises.
//!
//! SQLite is in WAL mode with its usual locking, and waits for a busy database. Valkey is reached over a
//! Unix socket by one blocking client, and saves nothing.

use super::Mode;
use crate::doc::{self, Doc};
use anyhow::{Context, Result, bail, ensure};
use ebbdb::bson::{DateTime, RawDocumentBuf, doc};
use ebbdb::{Collection, Durability, Index, Options};
use rusqlite::{Connection, OptionalExtension, params};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

pub trait Shared {
    /// Makes the table and the index that expiry needs.
    fn prepare(&mut self) -> Result<()>;
    fn insert(&mut self, doc: &Doc) -> Result<()>;
    fn get(&mut self, id: &[u8]) -> Result<Option<Vec<u8>>>;
    fn count(&mut self) -> Result<u64>;
}

/// For Valkey, the first to open `dir` runs the server.
pub fn open(store: &str, dir: &Path, mode: Mode) -> Result<Box<dyn Shared>> {
    std::fs::create_dir_all(dir)?;
    let is_synced = mode == Mode::Fsync;
    Ok(match store {
        "ebbdb" => {
            let durability = if is_synced { Durability::Sync } else { Durability::Buffered };
            let store = ebbdb::Store::open_with(dir, Options::default().durability(durability))?;
            Box::new(store.database("bench").collection::<RawDocumentBuf>("docs"))
        }
        "sqlite" => {
            let db = Connection::open(dir.join("data.sqlite"))?;
            db.busy_timeout(Duration::from_secs(60))?;
            db.pragma_update(None, "synchronous", if is_synced { "FULL" } else { "NORMAL" })?;
            Box::new(db)
        }
        "valkey" => Box::new(Valkey::open(dir)?),
        _ => bail!("{store} cannot be shared"),
    })
}

impl Shared for Collection<RawDocumentBuf> {
    fn prepare(&mut self) -> Result<()> {
        self.create_index(Index::new(doc! { "expiresAt": 1 }).expire_after(Duration::ZERO))?;
        Ok(())
    }

    fn insert(&mut self, Doc(bson): &Doc) -> Result<()> {
        Ok(self.insert_one(RawDocumentBuf::from_bytes(bson.to_vec())?).map(drop)?)
    }

    fn get(&mut self, id: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(Collection::get(self, str::from_utf8(id)?)?.map(RawDocumentBuf::into_bytes))
    }

    fn count(&mut self) -> Result<u64> {
        Ok(self.estimated_document_count()?)
    }
}

impl Shared for Connection {
    fn prepare(&mut self) -> Result<()> {
        Ok(self.execute_batch(
            "PRAGMA journal_mode = WAL;
             CREATE TABLE docs (id BLOB PRIMARY KEY, expires_at INTEGER NOT NULL, doc BLOB NOT NULL);
             CREATE INDEX docs_expiry ON docs (expires_at);",
        )?)
    }

    fn insert(&mut self, Doc(bson): &Doc) -> Result<()> {
        let mut insert = self.prepare_cached("INSERT INTO docs VALUES (?, ?, ?)")?;
        Ok(insert.execute(params![doc::id(bson), doc::expiry(bson), &bson[..]]).map(drop)?)
    }

    fn get(&mut self, id: &[u8]) -> Result<Option<Vec<u8>>> {
        let mut select =
            self.prepare_cached("SELECT doc FROM docs WHERE id = ? AND expires_at > ?")?;
        let now = DateTime::now().timestamp_millis();
        Ok(select.query_row(params![id, now], |row| row.get(0)).optional()?)
    }

    fn count(&mut self) -> Result<u64> {
        Ok(self.query_row("SELECT count(*) FROM docs", [], |row| row.get::<_, i64>(0))? as u64)
    }
}

struct Valkey {
    socket: BufReader<UnixStream>,
    server: Option<Child>,
    line: String,
}

impl Valkey {
    fn open(dir: &Path) -> Result<Self> {
        let (path, mut server) = (dir.join("valkey.sock"), None);
        if !path.exists() {
            let program = std::env::var_os("VALKEY").context("set VALKEY to a valkey-server")?;
            let mut command = Command::new(program);
            command.args(["--port", "0", "--save", "", "--unixsocket"]).arg(&path).current_dir(dir);
            server = Some(command.stdout(Stdio::null()).spawn()?);
            std::thread::sleep(Duration::from_secs(1));
        }
        Ok(Self { socket: BufReader::new(UnixStream::connect(path)?), server, line: String::new() })
    }

    /// Gives the first line of the reply, after its mark.
    fn ask(&mut self, words: &[&[u8]]) -> Result<&str> {
        let mut request = format!("*{}\r\n", words.len()).into_bytes();
        for word in words {
            write!(request, "${}\r\n", word.len())?;
            request.extend_from_slice(word);
            request.extend_from_slice(b"\r\n");
        }
        self.socket.get_mut().write_all(&request)?;
        self.line.clear();
        self.socket.read_line(&mut self.line)?;
        ensure!(self.line.starts_with(['+', ':', '$']), "Valkey says {:?}", self.line);
        Ok(self.line[1..].trim_end())
    }
}

impl Shared for Valkey {
    fn prepare(&mut self) -> Result<()> {
        Ok(())
    }

    fn insert(&mut self, Doc(bson): &Doc) -> Result<()> {
        let deadline = doc::expiry(bson).to_string();
        self.ask(&[b"SET", doc::id(bson), bson, b"PXAT", deadline.as_bytes()]).map(drop)
    }

    fn get(&mut self, id: &[u8]) -> Result<Option<Vec<u8>>> {
        let Ok(len) = self.ask(&[b"GET", id])?.parse::<usize>() else { return Ok(None) };
        let mut value = vec![0; len + 2];
        self.socket.read_exact(&mut value)?;
        value.truncate(len);
        Ok(Some(value))
    }

    fn count(&mut self) -> Result<u64> {
        Ok(self.ask(&[b"DBSIZE"])?.parse()?)
    }
}

impl Drop for Valkey {
    fn drop(&mut self) {
        self.server.iter_mut().for_each(|server| _ = (server.kill(), server.wait()));
    }
}
