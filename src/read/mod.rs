pub mod binary;
pub mod log;
