//! The file that the prompt's history is kept in, if the user names one.
//!
//! Statements hold tokens, and a file would keep them long after the store has erased them. So
//! there is no file by default, and the history ends with the process.

use crate::Error;
use rustyline::DefaultEditor;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

const VARIABLE: &str = "EBB_HISTORY";
/// Where in the home directory earlier releases kept the history unasked.
const OLD_FILE: &str = ".ebb_history";

pub(super) struct HistoryFile(Option<PathBuf>);

impl HistoryFile {
    /// Gives `editor` the entries of the file that the environment names.
    pub(super) fn load(editor: &mut DefaultEditor) -> Self {
        let path = std::env::var_os(VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from);
        if path.is_none() {
            mention_old_file();
        }
        // The editor changes the mode of whatever it writes to, which a device must be spared.
        let mut file = Self(path.filter(|path| path.is_file() || path.is_dir() || !path.exists()));
        file.attempt(|path| match make_private(path) {
            // The editor will make it, and private from the start.
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(()),
            Err(cause) => Err(cause.into()),
            Ok(()) => editor.load_history(path),
        });
        file
    }

    pub(super) fn append(&mut self, editor: &mut DefaultEditor) {
        self.attempt(|path| editor.append_history(path));
    }

    /// A file that fails is reported once, and then left alone.
    fn attempt(&mut self, act: impl FnOnce(&Path) -> rustyline::Result<()>) {
        let Some(path) = &self.0 else { return };
        if let Err(cause) = act(path) {
            let message = format!("history will not be saved: {cause}. {VARIABLE} names the file");
            Error::invalid(message).in_file(path.display()).report();
            self.0 = None;
        }
    }
}

/// It is the user's file, so it is not removed.
fn mention_old_file() {
    if let Some(old) =
        std::env::home_dir().map(|home| home.join(OLD_FILE)).filter(|it| it.is_file())
    {
        crate::cli::remark(&format!(
            "warning: {} is no longer used, and may hold tokens: remove it, or name it in {VARIABLE}",
            old.display()
        ));
    }
}

/// The editor tries this too, but writes on if the file is someone else's and stays readable.
fn make_private(path: &Path) -> io::Result<()> {
    if fs::metadata(path)?.is_dir() {
        return Err(ErrorKind::IsADirectory.into());
    }
    #[cfg(unix)]
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
    Ok(())
}
