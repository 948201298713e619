//! Every command that writes a directory takes the same ones.

use crate::folder::Folder;
use std::fs;

/// `NEW` stands for the target.
const COMMANDS: [&[&str]; 6] = [
    &["dump", "data", "NEW"],
    &["backup", "data", "NEW"],
    &["repair", "data", "--to", "NEW"],
    &["restore", "NEW", "dump"],
    &["import", "NEW", "app.c", "dump/app/c.bson"],
    &["shell", "NEW", "--eval", "1"],
];

#[test]
fn every_command_takes_the_same_targets() {
    let folder = Folder::with("db.c.insertOne({ _id: 1 })");
    folder.output(&["dump", "data", "dump"]);
    for (case, (present, target, status)) in [
        ("", "a/b/new", 0),
        ("new/", "new/.", 0),
        ("new/lost+found/", "new", 0),
        ("new/.gitkeep", "new", 0),
        ("new/ebb.lock", "new", 0),
        ("new/notes.txt", "new", 1),
        ("new", "new", 1),
        ("file", "file/new", 1),
    ]
    .into_iter()
    .enumerate()
    {
        for command in COMMANDS {
            let root = format!("{}-{case}", command[0]);
            match present.is_empty() || present.ends_with('/') {
                true => fs::create_dir_all(folder.0.path().join(&root).join(present)).unwrap(),
                false => folder.write(&format!("{root}/{present}"), ""),
            }
            let target = format!("{root}/{target}");
            let command: Vec<_> =
                command.iter().map(|&it| if it == "NEW" { &target } else { it }).collect();
            let (found, _, stderr) = folder.run(&command);
            assert_eq!(found, status, "{command:?} with {present}: {stderr}");
            if command[0] == "dump" && status == 0 {
                assert_eq!(
                    folder.json(&["restore", &format!("copy-{case}"), &target])["stored"],
                    1
                );
            }
        }
    }
}
