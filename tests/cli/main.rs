//! Tests of the `regguard` command, as one binary.
#![allow(dead_code)]

mod install;
mod support;
mod init;
mod logs;
