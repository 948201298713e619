//! A limit on the lines of one topic, so that no client can fill a disk through the log.

use std::time::{Duration, Instant};

pub(crate) struct RateLimit {
    lines: u32,
    period: Duration,
    /// When the present period began, and how many lines it has had.
    spent: Option<(Instant, u32)>,
}

impl RateLimit {
    /// So many lines in each period.
    pub const fn new(lines: u32, period: Duration) -> Self {
        Self { lines, period, spent: None }
    }

    /// Whether a line may be logged now. In place of the first that may not, it logs that.
    pub fn admits(&mut self, topic: &str, now: Instant) -> bool {
        let current = self.spent.filter(|(began, _)| now.duration_since(*began) < self.period);
        let (began, earlier) = current.unwrap_or((now, 0));
        self.spent = Some((began, earlier.saturating_add(1)));
        if earlier == self.lines {
            let seconds = (self.period - now.duration_since(began)).as_secs() + 1;
            tracing::warn!(topic, seconds, "further lines on this topic are left out for a while");
        }
        earlier < self.lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_period_has_its_own_lines() {
        let (mut throttle, start) = (RateLimit::new(2, Duration::from_secs(60)), Instant::now());
        let admitted = [0, 1, 2, 59, 60, 61, 62]
            .map(|second| throttle.admits("logins", start + Duration::from_secs(second)));
        assert_eq!(admitted, [true, true, false, false, true, true, false]);
    }
}
