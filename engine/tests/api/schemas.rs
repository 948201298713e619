//! Validators, time series, and indexes that are listed but not built.
