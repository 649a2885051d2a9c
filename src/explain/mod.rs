//! Why a kernel's figures moved.

pub mod blame;
pub mod cause;
