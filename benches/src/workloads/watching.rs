//! How late a change stream hears of expiry, by the real clock.

use super::Bench;
use crate::meter::Metrics;
use crate::shapes;
use crate::stores::{self, Ebb, Mode, now};
use anyhow::{Context, Result, ensure};
use ebbdb::bson::{DateTime, RawDocumentBuf, doc};

impl Bench<'_> {
    pub(super) fn expiry_events(&self) -> Result<Metrics> {
        stores::use_real_clock();
        Ok(vec![
            ("spread_ms", self.latest_event_ms(20_000, 3000)?),
            ("at_once_ms", self.latest_event_ms(20_000, 0)?),
            ("many_at_once_ms", self.latest_event_ms(200_000, 0)?),
        ])
    }

    /// The longest time from a deadline to its event, among `count` that are spread over so long.
    fn latest_event_ms(&self, count: i64, spread_ms: i64) -> Result<f64> {
        let dir = self.dir("watched");
        let store = Ebb::open(&dir, Mode::Fsync)?;
        // The deadlines are set before the load, so it is given ample time.
        let first = now() + 1000 + count / 50;
        let session = |n: i64| {
            shapes::raw(&doc! {
                "_id": shapes::noise(n as u64, 32),
                "expiresAt": DateTime::from_millis(first + n * spread_ms / count),
                "payload": shapes::noise(!n as u64, 170),
            })
        };
        for from in (0..count).step_by(1000) {
            store.docs.insert_many((from..count.min(from + 1000)).map(session))?;
        }
        let mut events = store.docs.watch()?.with_type::<RawDocumentBuf>();
        ensure!(now() < first, "documents came due during the load");

        let mut latest = 0;
        for _ in 0..count {
            let deadline =
                events.next().context("the stream has ended")??.get_datetime("expiredAt")?;
            let late = now() - deadline.timestamp_millis();
            ensure!(late >= 0, "an expiry was told of early");
            latest = latest.max(late);
        }
        ensure!(events.try_next()?.is_none(), "there were more events than documents");
        drop((events, store));
        std::fs::remove_dir_all(&dir)?;
        Ok(latest as f64)
    }
}
