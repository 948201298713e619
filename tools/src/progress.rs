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
    let bar = styled(doing, LAYOUT);
    move |Progress { done, total }| {
        if bar.elapsed() >= QUIET {
            bar.update(|state| {
                state.set_len(total);
                state.set_pos(done);
            });
        }
    }
}

/// A bar for reading so many bytes, or a count of them if their number is not known.
pub(crate) fn bytes(doing: &'static str, total: Option<u64>) -> ProgressBar {
    let bar = styled(doing, total.map_or("{msg} {bytes}", |_| LAYOUT));
    if let Some(total) = total {
        bar.set_length(total);
    }
    bar
}

fn styled(doing: &'static str, layout: &str) -> ProgressBar {
    let style =
        ProgressStyle::with_template(layout).unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::no_length()
        .with_style(style)
        .with_message(doing)
        .with_finish(ProgressFinish::AndClear)
}
