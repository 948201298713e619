//! Damaged stores: reads never give a wrong answer, `verify` finds the damage, and `repair` keeps
//! what is left.
//!
//! `EBB_EXHAUSTIVE=1` flips all eight bits of each byte instead of one, and repairs every case.

#![cfg(test)]

mod answers;
mod anywhere;
mod doubts;
mod forged;
mod harm;
mod repairs;
mod sample;
mod verifying;
