//! A dashboard over a week of events, by the CPU time of each question.

use super::Bench;
use crate::events::{Event, Question, checksum};
use crate::meter::{Meter, Metrics, quantile};
use crate::stores;
use anyhow::{Result, ensure};

/// A question's figure is the median of so many runs, after one that warms the caches.
const RUNS: usize = 5;

impl Bench<'_> {
    pub(super) fn dashboard(&self) -> Result<Metrics> {
        let n = self.args.n;
        let event = |i| Event::new(i, n);
        let store = stores::open_for_dashboard(self.store, &self.dir("dashboard"))?;
        for first in (0..n).step_by(1000) {
            store.load(&(first..n.min(first + 1000)).map(event).collect::<Vec<_>>())?;
        }
        store.settle()?;

        let (mut metrics, mut answers) = (Metrics::new(), Vec::new());
        let mut measure = |name, question: Question| {
            let expected = question.answer((0..n).map(event));
            let run = |_| {
                let meter = Meter::start();
                ensure!(store.ask(question)? == expected, "{question:?} has a wrong answer");
                Ok(meter.cpu_s() * 1e3)
            };
            let mut runs = (0..=RUNS).map(run).collect::<Result<Vec<_>>>()?;
            metrics.push((name, quantile(&mut runs[1..], 0.5)));
            answers.push(expected);
            anyhow::Ok(())
        };
        measure("by_hour_cpu_ms", Question::ByHour)?;
        measure("users_cpu_ms", Question::DistinctUsers)?;
        measure("top_ten_cpu_ms", Question::TopTen)?;
        store.index_users()?;
        store.settle()?;
        measure("users_indexed_cpu_ms", Question::DistinctUsers)?;
        metrics.push(("answers", checksum(&answers).into()));
        Ok(metrics)
    }
}
