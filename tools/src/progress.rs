//! The progress bar of long work. It is drawn on standard error, and only if that is a terminal.

use ebbdb::offline::Progress;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::time::Duration;

/// Work that ends sooner shows nothing.
const QUIET: Duration = Duration::from_millis(200);
const LAYOUT: &str = "{msg} {wide_bar} {percent:>3}%, {eta} left";

/// A callback that draws a bar beside `doing`, such as "copying". Dropping it clears the bar, so
/// pass it by value and print the result afterwards.
pub(crate) fn bar(doing: &'static str) -> impl FnMut(Progress) {
    let style =
        ProgressStyle::with_template(LAYOUT).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::no_length()
        .with_style(style)
        .with_message(doing)
        .with_finish(ProgressFinish::AndClear);
    move |Progress { done, total }| {
        if bar.elapsed() >= QUIET {
            bar.update(|state| {
                state.set_len(total);
                state.set_pos(done);
            });
        }
    }
}
