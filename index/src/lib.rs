//! Ordered keys for EbbDB.
