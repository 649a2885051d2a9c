//! A register-regression gate for GPU code.
#![allow(dead_code, unused_imports)]

mod binaries;
mod build;
mod compilers;
mod console;
mod gpu;
mod locate;
mod model;
mod baseline;
mod judge;
mod names;
mod pairing;
mod policy;
mod rules;
mod yaml;
mod read;
mod render;

fn main() {}
