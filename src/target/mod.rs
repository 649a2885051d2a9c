//! What vendors and compilers differ in.

pub mod arguments;
pub mod compilers;
pub mod names;
pub mod nvidia;
