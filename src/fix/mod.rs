//! From findings to fixes that were tried.

pub mod advice;
mod apply;
mod edit;
pub mod gate;
mod side_effects;
pub mod trials;

pub use apply::apply_fixes;
