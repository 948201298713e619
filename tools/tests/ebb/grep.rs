//! `ebb grep`, and what `ebb why` tells of versions that wait for erasure.

use crate::folder::Folder;
use crate::support::assert_holds;
use ebbdb::Store;
use std::fs;

const TOKEN: &str = "00c0ffee00c0ffee00c0ffee";

/// The token lies in a segment as packed digits, and the text only as a template and its variables.
fn tokens() -> Folder {
    Folder::with(&format!(
        "db.tokens.createIndex({{ until: 1 }}, {{ expireAfterSeconds: 0 }});
         db.tokens.insertMany([
           {{ _id: 1, token: '{TOKEN}', text: 'seen from 10.0.0.17 at last', until: ISODate('2131-01-01') }},
           {{ _id: 2, token: 'other', text: 'seen from 10.0.0.18 at last', until: ISODate('2131-01-01') }},
         ])"
    ))
}

#[test]
fn it_finds_what_is_compressed_until_that_is_erased() {
    let folder = tokens();
    let segment = fs::read(folder.file_ending(".seg")).unwrap();
    for text in [TOKEN, "from 10.0.0.17"] {
        assert!(!segment.windows(text.len()).any(|bytes| bytes == text.as_bytes()));
        assert_holds(folder.output(&["grep", "data", text]), "in the compressed record");
        assert_eq!(folder.json(&["grep", "data", text])["file"], "00000001.seg");
    }

    assert_eq!(folder.eval("use app; db.tokens.deleteOne({ _id: 1 })").0, 0);
    for text in [TOKEN, "from 10.0.0.17"] {
        let (status, stdout, stderr) = folder.run(&["grep", "data", text]);
        assert_eq!((status, &*stdout), (1, ""));
        assert_holds(stderr, "not found in");
    }
    assert_eq!(folder.run(&["grep", "data", "from 10.0.0.18"]).0, 0);
}

#[test]
fn it_names_the_offset_in_any_file_of_a_store_that_is_in_use() {
    let folder = tokens();
    let data = folder.0.path().join("data");
    fs::create_dir(data.join("old")).unwrap();
    fs::write(data.join("old/notes"), "123 needle").unwrap();
    let _in_use = Store::open(&data).unwrap();

    assert_eq!(folder.output(&["grep", "data", "needle"]), "old/notes:4\n");
}

#[test]
fn what_it_cannot_read_is_trouble_and_no_proof() {
    let folder = tokens();
    let segment = folder.damage("other");
    for text in ["absent", TOKEN] {
        let (status, _, stderr) = folder.run(&["grep", "data", text]);
        assert_eq!(status, 2);
        assert_holds(stderr, &format!("{segment}: at byte"));
    }
    fs::create_dir(folder.0.path().join("empty")).unwrap();
    for arguments in [["grep", "nowhere", "x"], ["grep", "empty", "x"], ["grep", "data", ""]] {
        assert_eq!(folder.run(&arguments).0, 2, "{arguments:?}");
    }
}

#[test]
fn why_tells_of_the_versions_that_the_files_still_hold() {
    let folder = tokens();
    let extend =
        "use app; db.tokens.updateOne({ _id: 1 }, { $set: { until: ISODate('2132-01-01') } })";
    assert_eq!(folder.eval(extend).0, 0);
    let why = ["why", "data", "app.tokens", "1"];
    assert_holds(
        folder.output(&why),
        "1 in 00000001.seg, replaced by a later deadline: may stay until",
    );

    folder.crash_after("db.tokens.deleteOne({ _id: 1 });");
    let (status, stdout, stderr) = folder.run(&why);
    assert_eq!(status, 1);
    assert_holds(&stdout, "1 in 00000001.seg, waiting to be erased");
    assert_holds(&stdout, "1 in 00000002.seg, waiting to be erased");
    assert_holds(stderr, "has not been erased yet");

    folder.output(&["compact", "data"]);
    assert_holds(folder.run(&why).2, "every version of it has been erased");

    folder.crash_after(
        "db.tokens.insertOne({ _id: 1 }); db.tokens.drop(); db.createCollection('tokens');",
    );
    assert_holds(folder.run(&why).2, "it may be among what has not been erased yet");
}
