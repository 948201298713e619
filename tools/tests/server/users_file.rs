//! Changing the file of users leaves it to those who could read it.

use ebbdb_server::security::Users;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::path::Path;
use tempfile::TempDir;

/// Only root can give a file away. For anyone else the service is the user of the test.
fn give_to_the_service(path: &Path) -> (u32, u32) {
    if rustix::process::geteuid().is_root() {
        chown(path, Some(4242), Some(4343)).unwrap();
    }
    access(path).0
}

fn access(path: &Path) -> ((u32, u32), u32) {
    let found = path.metadata().unwrap();
    ((found.uid(), found.gid()), found.mode() & 0o7777)
}

#[test]
fn a_change_keeps_the_owner_the_group_the_mode_and_a_link() {
    let dir = TempDir::new().unwrap();
    let (file, link) = (dir.path().join("users.json"), dir.path().join("link"));
    Users::in_file(&file).set("first", "sesame").unwrap();
    let service = give_to_the_service(&file);
    fs::set_permissions(&file, Permissions::from_mode(0o640)).unwrap();
    symlink("users.json", &link).unwrap();

    Users::in_file(&file).set("second", "sesame").unwrap();
    assert_eq!(access(&file), (service, 0o640));

    Users::in_file(&link).remove("first").unwrap();
    assert_eq!(access(&file), (service, 0o640));
    assert!(link.is_symlink());
    assert_eq!(Users::in_file(&file).names().unwrap(), ["second"]);
}

#[test]
fn a_new_file_is_private_to_the_owner_of_its_directory() {
    let dir = TempDir::new().unwrap();
    let (service, file) = (give_to_the_service(dir.path()), dir.path().join("users.json"));

    Users::in_file(&file).set("app", "sesame").unwrap();

    assert_eq!(access(&file), (service, 0o600));
}

#[cfg(target_os = "linux")]
#[test]
fn a_change_keeps_the_access_list() {
    use rustix::fs::{XattrFlags, getxattr, setxattr};
    const NAME: &str = "system.posix_acl_access";
    let dir = TempDir::new().unwrap();
    let file = dir.path().join("users.json");
    Users::in_file(&file).set("first", "sesame").unwrap();
    // What `setfacl -m u:4242:r` stores: a version, then a tag, rights and an id for each entry.
    let entries = [(0x01, 6, !0), (0x02, 4, 4242), (0x04, 0, !0), (0x10, 4, !0), (0x20, 0, !0)];
    let words = entries.into_iter().flat_map(|(tag, rights, id)| [tag | rights << 16, id]);
    let list: Vec<u8> = [2].into_iter().chain(words).flat_map(u32::to_le_bytes).collect();
    // A file system without such lists has none before and none after.
    let expected = setxattr(&file, NAME, &list, XattrFlags::empty()).ok().map(|()| list);

    Users::in_file(&file).set("second", "sesame").unwrap();

    let mut kept = [0; 64];
    assert_eq!(getxattr(&file, NAME, &mut kept).ok().map(|len| kept[..len].to_vec()), expected);
}
