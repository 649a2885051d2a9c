//! A register-regression gate for GPU code.
#![allow(dead_code, unused_imports)]

mod binaries;
mod build;
mod compilers;
mod console;
mod gpu;
mod locate;
mod model;
mod names;
mod read;
mod render;

fn main() {}
