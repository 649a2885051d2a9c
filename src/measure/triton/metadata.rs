//! What Triton says of a compiled kernel, in a record or in its cache.

use std::sync::Arc;

use serde::Deserialize;

use crate::model::{BlockOrigin, Compiler, Extent, Function, Launch, Launches};

#[derive(Deserialize)]
pub struct Metadata {
    /// The symbol.
    pub name: String,
    pub num_warps: u32,
    pub num_stages: Option<u32>,
    pub num_ctas: Option<u32>,
    pub maxnreg: Option<u32>,
    /// Bytes, all of them dynamic.
    shared: u32,
    target: Target,
}

#[derive(Deserialize)]
struct Target {
    warp_size: u32,
}

impl Metadata {
    /// Gives the kernel its launch. Triton launches it in no other way, and asks for the shared memory
    /// that it needs.
    pub fn apply(&self, kernel: &mut Function, version: &str) {
        let threads = self.num_warps.saturating_mul(self.target.warp_size);
        let launch = Launch::new(threads, Some(self.shared), BlockOrigin::Triton);
        let known = Vec::from_iter((threads > 0).then_some(launch));
        kernel.launches = Some(Arc::new(Launches::new(known, Extent::All)));
        kernel.producer = Some(Arc::new(Compiler::new("triton", version)));
    }
}
