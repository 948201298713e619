//! `ebb verify` and `ebb repair`.

use crate::folder::Folder;
use crate::support::assert_holds;
use serde_json::json;
use std::fs;

const THREE: &str = "db.c.insertMany([{_id: 1}, {_id: 2, text: 'fragile'}, {_id: 3}])";

#[test]
fn a_sound_store_verifies_even_after_a_crash() {
    let folder = Folder::with(THREE);
    folder.crash_after("db.c.insertOne({_id: 4})");
    let before = folder.files("data");

    assert_eq!(
        folder.output(&["verify", "data"]),
        "checked 3 document versions in 1 segment and 1 commit in the log of data: no damage\n"
    );
    assert_eq!(folder.json(&["verify", "data"])["damage"], json!([]));
    assert_eq!(folder.files("data"), before);
}

#[test]
fn damage_is_named_and_the_rest_is_salvaged() {
    let folder = Folder::with(THREE);
    let file = folder.damage("fragile");
    let before = folder.files("data");

    let (status, stdout, stderr) = folder.run(&["verify", "data"]);
    assert_eq!(status, 1);
    assert_holds(stdout, &format!("damage in {file} at byte "));
    assert_holds(stderr, "ebb repair");
    let (status, stdout, _) = folder.run(&["verify", "data", "--json"]);
    let found: serde_json::Value = serde_json::from_str(&stdout).unwrap();
    assert_eq!((status, &found["damage"][0]["file"]), (1, &json!(file)));

    let repair = folder.json(&["repair", "data", "--to", "new"]);
    assert_eq!(repair["damage"], found["damage"]);
    assert_eq!(
        repair["collections"],
        json!([{
            "namespace": "app.c", "documents": 2, "lost": 1, "expired": 0,
            "mayHaveComeBack": false, "setAside": [], "lostAtLeast": 1, "indexesLeftOut": [],
        }])
    );
    assert_holds(folder.output(&["verify", "new"]), "no damage");
    assert_eq!(
        folder.json(&["shell", "new", "--eval", "use app; db.c.distinct('_id')"]),
        json!([1, 3])
    );
    assert_eq!(folder.files("data"), before);
}

#[test]
fn the_last_line_tells_the_loss_or_that_it_is_unknown() {
    let last_line = |folder: &Folder, new| {
        folder.output(&["repair", "data", "--to", new]).lines().last().unwrap().to_owned()
    };
    for gone in ["manifest", ".log"] {
        let folder = Folder::with(THREE);
        assert_eq!(last_line(&folder, "a"), "salvaged 3 documents into a; lost none");
        folder.damage("fragile");
        assert_eq!(last_line(&folder, "b"), "salvaged 2 documents into b; lost 1");
        fs::remove_file(folder.file_ending(gone)).unwrap();
        assert_holds(last_line(&folder, "c"), "lost an unknown number, at least 1");
        let repair = folder.json(&["repair", "data", "--to", "d"]);
        for told in [&repair, &repair["collections"][0]] {
            assert_eq!((told.get("lost"), &told["lostAtLeast"]), (Some(&json!(null)), &json!(1)));
        }
    }
}

#[test]
fn without_the_manifest_the_report_says_what_to_check_and_to_run() {
    let folder = Folder::with(
        "db.c.createIndex({ at: 1 }, { expireAfterSeconds: 4e8 });
         db.c.insertOne({ _id: 1, at: new Date() });
         db.c.createIndex({ u: 1 }, { unique: true, partialFilterExpression: { at: { $gt: new Date(0) } } })",
    );
    fs::remove_file(folder.file_ending("manifest")).unwrap();

    let report = folder.output(&["repair", "data", "--to", "new"]);

    for part in ["overwritten versions", "dropped collections", "shortened or dropped", "unknown"] {
        assert_holds(&report, part);
    }
    let create = report.lines().find(|line| line.contains(".createIndex(")).unwrap();
    assert_holds(folder.output(&["shell", "new", "--eval", create]), "u_1");
}

/// A link to itself is refused to any user, whereas permissions do not bind the superuser.
#[cfg(unix)]
#[test]
fn a_file_that_the_system_refuses_ends_each_tool_and_is_no_damage() {
    for ending in ["manifest", ".seg", ".log"] {
        let folder = Folder::with(THREE);
        let file = folder.file_ending(ending);
        fs::remove_file(&file).unwrap();
        std::os::unix::fs::symlink(&file, &file).unwrap();
        for tool in
            [&["verify", "data"][..], &["inspect", "data"], &["repair", "data", "--to", "new"]]
        {
            let (status, stdout, stderr) = folder.run(tool);
            assert_eq!((status, &*stdout), (1, ""), "{tool:?} and {ending}");
            assert_holds(&stderr, ending);
            assert_holds(&stderr, "no sign of damage");
        }
        assert!(!folder.0.path().join("new").exists());
    }
}

#[test]
fn inspect_shows_a_segment_that_is_cut_short_or_gone() {
    let folder = Folder::with(THREE);
    let file = folder.file_ending(".seg");
    let check = || {
        for tool in [&["inspect", "data"][..], &["inspect", "data", "segments"]] {
            let (status, stdout, _) = folder.run(tool);
            assert_eq!(status, 1);
            assert_holds(&stdout, "app.c");
            assert_holds(&stdout, "unreadable, 3 documents");
        }
    };
    fs::write(&file, &fs::read(&file).unwrap()[..100]).unwrap();
    check();
    fs::remove_file(&file).unwrap();
    check();
}

#[test]
fn stored_names_and_file_names_are_escaped() {
    let folder = Folder::with(r"db.getCollection('a\u001b[2J').insertOne({})");
    fs::remove_file(folder.0.path().join("data/manifest")).unwrap();
    if cfg!(unix) {
        fs::write(folder.0.path().join("data/b\u{1b}[2J"), "").unwrap();
    }

    let verified = folder.run(&["verify", "data"]).1;
    let repaired = folder.output(&["repair", "data", "--to", "new"]);

    assert_holds(&verified, "damage in manifest at byte 0: the file is missing");
    assert_holds(&repaired, r"app.a\u001b[2J");
    assert_holds(&repaired, "may be back");
    assert!(!(verified + &repaired).contains('\u{1b}'));
}

#[test]
fn a_wrong_place_is_refused_and_nothing_is_made() {
    let folder = Folder::with(THREE);
    let before = folder.files("data");
    for (arguments, cause) in [
        (&["repair", "data", "--to", "data"][..], "within the store"),
        (&["repair", "data", "--to", "other/../data/new"], "within the store"),
        (&["repair", "data", "--to", "."], "is not empty"),
        (&["repair", "missing", "--to", "new"], "does not exist"),
        (&["verify", "missing"], "does not exist"),
    ] {
        let (status, stdout, stderr) = folder.run(arguments);
        assert_eq!((status, &*stdout), (1, ""), "{arguments:?}");
        assert_holds(stderr, cause);
    }
    assert_eq!(folder.run(&["repair", "data"]).0, 2);
    assert_eq!((folder.files("data"), fs::read_dir(&folder.0).unwrap().count()), (before, 1));
}

#[cfg(unix)]
#[test]
fn both_work_on_a_read_only_directory_without_a_lock_file() {
    use std::os::unix::fs::PermissionsExt;
    let folder = Folder::with(THREE);
    let data = folder.0.path().join("data");
    let set_mode =
        |path, mode| fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    fs::remove_file(data.join("ebb.lock")).unwrap();
    let before = folder.files("data");
    before.keys().for_each(|name| set_mode(data.join(name), 0o400));
    set_mode(data.clone(), 0o500);

    let outcomes =
        [folder.run(&["verify", "data"]), folder.run(&["repair", "data", "--to", "new"])];

    set_mode(data, 0o700);
    assert!(outcomes.iter().all(|(status, ..)| *status == 0), "{outcomes:?}");
    assert_eq!(folder.files("data"), before);
}
