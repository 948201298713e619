//! The real program: arguments, streams and exit statuses.

use crate::folder::{Folder, Outcome, finish};
use crate::support::assert_holds;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::Child;

fn success(stdout: &str) -> Outcome {
    (0, stdout.into(), String::new())
}

fn send(child: &mut Child, text: &str) {
    child.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
}

#[test]
fn json_gives_a_line_for_each_result_and_the_data_lasts() {
    let folder = Folder::new();
    assert_eq!(
        folder.eval(
            "use app; db.c.insertMany([{_id: 1, at: ISODate('2099-01-01')}, {_id: 2}]); sleep(0)"
        ),
        success("{\"acknowledged\":true,\"insertedIds\":{\"0\":1,\"1\":2}}\n")
    );
    assert_eq!(
        folder.eval("use app\ndb.c.find()\ndb.c.find({_id: 3})\ndb.c.count()\nprint('a', 1)\nshow collections"),
        success("{\"_id\":1,\"at\":{\"$date\":\"2099-01-01T00:00:00Z\"}}\n{\"_id\":2}\n2\n\"a 1\"\n[\"c\"]\n")
    );
    assert_holds(folder.eval("show databases").1, "{\"name\":\"app\"");
    assert!(folder.run(&["shell", "data", "--eval", "show dbs"]).1.starts_with("app "));
}

#[test]
fn eval_runs_before_the_file_and_an_error_names_the_file() {
    let folder = Folder::new();
    fs::write(folder.0.path().join("s.js"), "db\n  let x\nprint('unreached')").unwrap();
    let (status, stdout, stderr) = folder.run(&["shell", "data", "s.js", "--eval", "use app"]);
    assert_eq!((status, stdout.as_str()), (1, "switched to db app\napp\n"));
    assert_holds(stderr, "error: s.js: line 2, column 3: there is no `let`");
}

#[test]
fn exit_statuses_tell_success_failure_and_wrong_usage() {
    let folder = Folder::new();
    assert_eq!(folder.eval("exit; nonsense"), success(""));
    assert_eq!(folder.eval("quit(3)").0, 3);
    assert_eq!(folder.eval("db.c.insert([{_id: 1}, {_id: 1}])").0, 1);
    for arguments in
        [&[][..], &["shell"], &["compact"], &["shell", "data", "--nonsense"], &["nonsense"]]
    {
        let (status, stdout, _) = folder.run(arguments);
        assert_eq!((status, stdout.as_str()), (2, ""), "{arguments:?}");
    }
}

#[test]
fn a_mistyped_name_creates_nothing() {
    let folder = Folder::new();
    for (arguments, message) in [
        (&["shell", "data", "missing.js"][..], "missing.js: cannot open the script"),
        (&["shell", "data", "."], "not a script"),
        (&["shell", "redis://127.0.0.1/0"], "begins with mongodb://"),
        (&["compact", "data"], "not an EbbDB store"),
        (&["compact", "."], "not an EbbDB store"),
    ] {
        let (status, _, stderr) = folder.run(arguments);
        assert_eq!(status, 1);
        assert_holds(stderr, message);
        assert_eq!(fs::read_dir(&folder.0).unwrap().count(), 0, "{arguments:?}");
    }
}

#[test]
fn piped_statements_run_as_they_arrive() {
    let folder = Folder::new();
    let mut child = folder.start(&["shell", "data", "--json"]);
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    for (statement, answer) in [
        ("db.c.insertMany([{_id: 1},\n{_id: 2}]).acknowledged\n", "true"),
        ("db.c.find()\n  .sort({_id: -1})\n  .limit(1);", "{\"_id\":2}"),
        ("db.c.find({_id: 1})\n", "{\"_id\":1}"),
    ] {
        send(&mut child, statement);
        assert_eq!(lines.next().unwrap().unwrap(), answer);
    }
    assert_eq!(finish(child), success(""));
}

#[test]
fn a_second_process_uses_the_store_through_the_first_and_after_that_is_killed() {
    let folder = Folder::new();
    let mut first = folder.start(&["shell", "data"]);
    send(&mut first, "db.c.insertOne({_id: 1}).acknowledged;\n");
    let mut lines = BufReader::new(first.stdout.take().unwrap()).lines();
    assert_eq!(lines.next().unwrap().unwrap(), "true");

    assert_eq!(folder.eval("db.c.insertOne({_id: 2}).insertedId"), success("2\n"));
    assert_holds(folder.output(&["compact", "data"]), "compacted");
    let (status, _, stderr) = folder.run(&["repair", "data", "--to", "new"]);
    assert_eq!(status, 1);
    assert_holds(stderr, &format!("data is in use by process {}", first.id()));

    first.kill().unwrap();
    first.wait().unwrap();
    assert_eq!(folder.eval("db.c.find()"), success("{\"_id\":1}\n{\"_id\":2}\n"));
}

#[test]
fn a_closed_output_is_an_error_only_if_statements_are_left() {
    let folder = Folder::new();
    let without_reader = |script| {
        let mut child = folder.start(&["shell", "data", "-"]);
        drop(child.stdout.take());
        send(&mut child, script);
        finish(child)
    };
    // More than a pipe holds, so the write fails even while a sibling's fork has the reader open.
    let long = format!("print('{}')\n", "x".repeat(200_000));
    assert_eq!(without_reader(&long), success(""));
    let longer = format!("{long}db.c.drop()\n");
    let (status, _, stderr) = without_reader(&longer);
    assert_eq!(status, 1);
    assert_holds(stderr, "line 2, column 1: the output was closed");
}

#[test]
fn compact_erases_what_was_deleted() {
    let folder = Folder::new();
    folder.eval(
        "db.c.insertMany([{_id: 1, token: 'secret-marker'}, {_id: 2, token: 'kept-marker'}])",
    );
    assert!(folder.store_holds("secret-marker"));
    folder.eval("db.c.deleteOne({_id: 1})");

    let (status, stdout, _) = folder.run(&["compact", "data", "--json"]);
    assert_eq!(status, 0);
    assert!(serde_json::from_str::<serde_json::Value>(&stdout).unwrap()["bytesAfter"].is_u64());
    assert!(!folder.store_holds("secret-marker") && folder.store_holds("kept-marker"));
    assert_holds(folder.run(&["compact", "data"]).1, "compacted data: ");
}
