//! Why a kernel's figures moved.

pub mod blame;
