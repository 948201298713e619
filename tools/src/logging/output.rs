//! A queue of lines, and the one thread that waits for standard error to take them.
//!
//! Events come from threads that hold the store's locks. If those wrote for themselves, a pipe
//! that nobody reads would stop commits and erasure.

use parking_lot::{Condvar, Mutex};
use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

/// Past this the oldest lines are dropped and counted.
const MAX_QUEUED_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Output {
    queue: Mutex<Queue>,
    has_lines: Condvar,
    is_drained: Condvar,
}

#[derive(Default)]
struct Queue {
    lines: VecDeque<String>,
    bytes: usize,
    /// How many have been dropped since that was last told.
    lost: u64,
    /// Whether a line is queued or being written.
    is_busy: bool,
    /// Whether someone has waited in vain since the queue was last empty.
    is_stuck: bool,
}

impl Output {
    /// `tell_loss` words the line that stands for so many lost ones.
    pub fn start(
        mut sink: impl Write + Send + 'static,
        tell_loss: impl Fn(u64) -> String + Send + 'static,
    ) -> io::Result<Arc<Self>> {
        let output = Arc::new(Self::default());
        let shared = Arc::clone(&output);
        std::thread::Builder::new().name("ebb-log".into()).spawn(move || {
            let mut untold = 0;
            loop {
                let (lost, line) = shared.next();
                untold += lost;
                let text = if untold > 0 { tell_loss(untold) + &line } else { line };
                untold = if sink.write_all(text.as_bytes()).is_ok() { 0 } else { untold + 1 };
            }
        })?;
        Ok(output)
    }

    /// Never waits for the sink.
    pub fn send(&self, line: String) {
        let mut queue = self.queue.lock();
        queue.bytes += line.len();
        queue.lines.push_back(line);
        queue.is_busy = true;
        while queue.bytes > MAX_QUEUED_BYTES && queue.pop().is_some() {
            queue.lost += 1;
        }
        self.has_lines.notify_one();
    }

    /// Waits until all lines are written. `patience` is spent only once on a sink that is stuck.
    pub fn drain(&self, patience: Option<Duration>) {
        let mut queue = self.queue.lock();
        match patience {
            None => self.is_drained.wait_while(&mut queue, |queue| queue.is_busy),
            Some(_) if queue.is_stuck => {}
            Some(patience) => {
                self.is_drained.wait_while_for(&mut queue, |queue| queue.is_busy, patience);
                queue.is_stuck = queue.is_busy;
            }
        }
    }

    /// The next line, after the number of those that were dropped before it.
    fn next(&self) -> (u64, String) {
        let mut queue = self.queue.lock();
        loop {
            if let Some(line) = queue.pop() {
                return (std::mem::take(&mut queue.lost), line);
            }
            (queue.is_busy, queue.is_stuck) = (false, false);
            self.is_drained.notify_all();
            self.has_lines.wait(&mut queue);
        }
    }
}

impl Queue {
    fn pop(&mut self) -> Option<String> {
        self.lines.pop_front().inspect(|line| self.bytes -= line.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::{BufRead, BufReader};

    #[test]
    fn what_a_full_pipe_cannot_take_is_bounded_and_counted() {
        let (reader, writer) = io::pipe().unwrap();
        let output = Output::start(writer, |count| format!("lost {count}\n")).unwrap();
        let sent = 20_000;

        (0..sent).for_each(|n| output.send(format!("{n:0200}\n")));
        output.send("end\n".into());
        assert!(output.queue.lock().bytes <= MAX_QUEUED_BYTES);

        let lines = BufReader::new(reader).lines().map(Result::unwrap);
        let mut next = 0;
        for line in lines.take_while(|line| line != "end") {
            match line.strip_prefix("lost ") {
                Some(count) => next += count.parse::<u32>().unwrap(),
                None => {
                    assert_eq!(line.parse(), Ok(next));
                    next += 1;
                }
            }
        }
        assert_eq!(next, sent);
    }
}
