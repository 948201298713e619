//! Giving a new file to those who must read it, when someone else writes it, as under `sudo`.

use std::fs::File;
use std::io;
#[cfg(unix)]
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

/// Gives `file`, which is new in `dir`, to the owner of `dir`. Only root can, so others keep it.
#[cfg(unix)]
pub(crate) fn give_to_owner_of(dir: &Path, file: &File) -> io::Result<()> {
    let (own, wanted) = (file.metadata()?, dir.metadata()?);
    if own.uid() == 0 && wanted.uid() != 0 {
        fchown(file, Some(wanted.uid()), Some(wanted.gid()))?;
    }
    Ok(())
}

/// Gives `next` the owner, group and permissions of `former`, which it is to replace.
#[cfg(unix)]
pub(super) fn copy_access(former: &File, next: &File) -> io::Result<()> {
    const GROUP_RIGHTS: u32 = 0o070;
    let (own, wanted) = (next.metadata()?, former.metadata()?);
    // An owner may be unable to hand a file to a group, and need not if that has no rights.
    let group_matters = own.uid() == 0 || wanted.mode() & GROUP_RIGHTS != 0;
    let owner = Some(wanted.uid()).filter(|&owner| owner != own.uid());
    let group = Some(wanted.gid()).filter(|&group| group != own.gid() && group_matters);
    if owner.or(group).is_some() {
        fchown(next, owner, group).map_err(|cause| {
            io::Error::other(format!(
                "it would lose its owner or its group ({cause}). Run this as root"
            ))
        })?;
    }
    #[cfg(target_os = "linux")]
    copy_access_list(former, next)?;
    next.set_permissions(wanted.permissions())
}

/// What `setfacl` has granted.
#[cfg(target_os = "linux")]
fn copy_access_list(former: &File, next: &File) -> io::Result<()> {
    use rustix::fs::{XattrFlags, fgetxattr, fsetxattr};
    use rustix::io::Errno;

    const NAME: &str = "system.posix_acl_access";
    const MAX_ATTRIBUTE_BYTES: usize = 64 << 10;
    let mut list = vec![0; MAX_ATTRIBUTE_BYTES];
    match fgetxattr(former, NAME, &mut list[..]) {
        Err(Errno::NODATA | Errno::NOTSUP) => Ok(()),
        len => Ok(fsetxattr(next, NAME, &list[..len?], XattrFlags::empty())?),
    }
}

/// On Windows a new file inherits its access from its directory.
#[cfg(not(unix))]
pub(crate) fn give_to_owner_of(_: &Path, _: &File) -> io::Result<()> {
    Ok(())
}

#[cfg(not(unix))]
pub(super) fn copy_access(_: &File, _: &File) -> io::Result<()> {
    Ok(())
}
