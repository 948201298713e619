//! Replica sets, through MongoDB's official Rust driver. Elections take real time, so these tests
//! wait for what they expect, and never measure how long it took.

#![cfg(test)]

#[path = "../server/transfers/bank.rs"]
mod bank;
mod catching_up;
mod crowds;
mod drivers;
mod expiry;
mod failover;
mod forcing;
mod handover;
mod members;
mod proxy;
mod security;
mod support;
mod tools;
mod transfers;
mod users;
mod writes;
