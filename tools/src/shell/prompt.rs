//! The interactive prompt: line editing, history, continuation lines and Ctrl-C.

use super::history::HistoryFile;
use super::{Ending, Shell};
use crate::render::printable;
use crate::text::{Need, Source};
use crate::{Error, Result};
use rustyline::error::ReadlineError;
use rustyline::{Behavior, Config, DefaultEditor};
use signal_hook::consts::SIGINT;
use signal_hook::flag;
use std::io::{self, ErrorKind, Write};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

const PAGE_SIZE: usize = 20;
const HISTORY_ENTRIES: usize = 1000;

impl Shell<'_> {
    /// Takes statements from the terminal until `exit` or Ctrl-D. Errors are shown and survived.
    pub(crate) fn run_prompt(&mut self) -> Result<Ending> {
        let mut terminal = Terminal::open().map_err(terminal_error)?;
        let interrupt = Arc::new(AtomicBool::new(false));
        // A second Ctrl-C ends the process, in case the statement is one that cannot stop.
        flag::register_conditional_default(SIGINT, Arc::clone(&interrupt))
            .and_then(|_| flag::register(SIGINT, Arc::clone(&interrupt)))
            .map_err(|cause| terminal_error(cause.into()))?;
        self.interrupt = Some(Arc::clone(&interrupt));
        self.page_size = Some(PAGE_SIZE);
        self.database.ask = Some(Rc::new(ask));
        let version = env!("CARGO_PKG_VERSION");
        let _ = writeln!(io::stderr(), "EbbDB {version}. Type help for help, exit to leave.");
        loop {
            let typed =
                match terminal.editor.readline(&format!("{}> ", printable(&self.database.name))) {
                    Ok(typed) => typed,
                    Err(ReadlineError::Interrupted) => continue,
                    Err(ReadlineError::Eof) => return Ok(Ending::EndOfText),
                    Err(ReadlineError::Io(cause)) if cause.kind() == ErrorKind::InvalidData => {
                        Error::invalid("that was not UTF-8: set the terminal to UTF-8").report();
                        continue;
                    }
                    Err(cause) => return Err(terminal_error(cause)),
                };
            let result = self.run_source(Entry::new(&mut terminal, typed));
            let was_signalled = interrupt.swap(false, Ordering::Relaxed);
            if was_signalled {
                // The terminal has echoed `^C` without ending the line.
                let _ = writeln!(io::stderr());
            }
            match result {
                Ok(Ending::EndOfText) if !self.output.is_closed() => {}
                Ok(ending) => return Ok(ending),
                // Ctrl-C on a continuation line only drops what was typed.
                Err(error) if error.is_interrupt() && !was_signalled => {}
                Err(error) => error.report(),
            }
        }
    }
}

/// Through an editor of its own, so that the answer stays out of the history.
fn ask(question: &str) -> bool {
    let editor =
        DefaultEditor::with_config(Config::builder().behavior(Behavior::PreferTerm).build());
    let answer =
        editor.and_then(|mut editor| editor.readline(&format!("{} [y/N] ", printable(question))));
    answer.is_ok_and(|answer| matches!(&*answer.trim().to_lowercase(), "y" | "yes"))
}

fn terminal_error(cause: ReadlineError) -> Error {
    Error::invalid(format!("cannot read from the terminal: {cause}"))
}

struct Terminal {
    editor: DefaultEditor,
    history: HistoryFile,
}

impl Terminal {
    fn open() -> rustyline::Result<Self> {
        let config = Config::builder()
            .max_history_size(HISTORY_ENTRIES)?
            .history_ignore_space(true)
            // The prompt stays out of a redirected standard output.
            .behavior(Behavior::PreferTerm)
            .build();
        let mut editor = DefaultEditor::with_config(config)?;
        Ok(Self { history: HistoryFile::load(&mut editor), editor })
    }

    fn remember(&mut self, entry: &str) {
        if self.editor.add_history_entry(entry).unwrap_or(false) {
            self.history.append(&mut self.editor);
        }
    }
}

/// One entry at the prompt: a line or a paste, and the lines that it needs to be complete.
struct Entry<'a> {
    terminal: &'a mut Terminal,
    typed: String,
    bytes_read: usize,
    ended: bool,
}

impl<'a> Entry<'a> {
    fn new(terminal: &'a mut Terminal, first: String) -> Self {
        Self { terminal, typed: first + "\n", bytes_read: 0, ended: false }
    }
}

impl Source for Entry<'_> {
    fn read(&mut self, need: Need) -> Result<Option<String>> {
        if self.bytes_read == self.typed.len() && need == Need::Rest && !self.ended {
            match self.terminal.editor.readline("... ") {
                Ok(line) => self.typed.extend([&line, "\n"]),
                Err(ReadlineError::Eof) => self.ended = true,
                Err(ReadlineError::Interrupted) => return Err(Error::interrupted()),
                Err(cause) => return Err(terminal_error(cause)),
            }
        }
        let unread = &self.typed[self.bytes_read..];
        self.bytes_read = self.typed.len();
        Ok((!unread.is_empty()).then(|| unread.into()))
    }
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        self.terminal.remember(self.typed.trim_end());
    }
}
