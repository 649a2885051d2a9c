pub mod binary;
pub mod join;
pub mod log;
