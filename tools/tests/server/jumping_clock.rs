//! A running server whose clock `faketime` moves a year ahead and back.

use crate::eventually;
use mongodb::bson::{DateTime, Document, doc};
use mongodb::sync::{Client, Database};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// Serves `dir` under the offset that the file `offset` holds at each moment.
fn serve(dir: &Path, offset: &Path) -> (Running, Database) {
    // The program `faketime` fixes the offset, so only its library is taken.
    let asked =
        Command::new("faketime").args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"]).output();
    let library = String::from_utf8(asked.expect("faketime is installed").stdout).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_ebb"));
    command.arg("serve").arg(dir).args(["--port", "0", "--erase-within", "1s"]);
    command.env("LD_PRELOAD", library.trim()).env("FAKETIME_NO_CACHE", "1");
    command.env("FAKETIME_TIMESTAMP_FILE", offset).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut server = Running(command.spawn().unwrap());
    let line = BufReader::new(server.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let client = Client::with_uri_str(line.rsplit(' ').next().unwrap()).unwrap();
    (server, client.database("app"))
}

#[test]
#[ignore = "needs faketime"]
fn documents_return_with_the_clock_under_faketime_and_erasure_goes_on() {
    let folder = tempfile::tempdir().unwrap();
    let (dir, offset) = (folder.path().join("data"), folder.path().join("offset"));
    let set_offset = |text: &str| {
        std::fs::write(offset.with_extension("next"), text).unwrap();
        std::fs::rename(offset.with_extension("next"), &offset).unwrap();
    };
    set_offset("+0");
    let (_server, db) = serve(&dir, &offset);
    let index = doc! { "key": { "until": 1 }, "name": "until", "expireAfterSeconds": 0 };
    db.run_command(doc! { "createIndexes": "c", "indexes": [index] }).run().unwrap();
    let tokens = db.collection::<Document>("c");
    let in_an_hour = DateTime::now().saturating_add_duration(Duration::from_secs(3600));
    tokens.insert_one(doc! { "until": in_an_hour }).run().unwrap();
    let erases = |marker: &str| {
        tokens.insert_one(doc! { "until": DateTime::now(), "text": marker }).run().unwrap();
        let search = || ebbdb::offline::grep(&dir, marker, |_| false).unwrap();
        eventually(|| {
            Some(search()).is_some_and(|it| it.occurrences == 0 && it.unsearched.is_empty())
        });
    };

    set_offset("+365d");
    erases("during the jump");
    assert_eq!(tokens.count_documents(doc! {}).run().unwrap(), 0);

    set_offset("+0");
    assert_eq!(tokens.count_documents(doc! {}).run().unwrap(), 1);
    erases("after the jump");
}
