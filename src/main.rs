//! A register-regression gate for GPU code.
#![allow(dead_code, unused_imports)]

mod model;
mod read;

fn main() {}
