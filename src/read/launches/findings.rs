//! What the walks through a program have seen.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::Asked;
use super::state::Size;

/// A launching call, as reached by one chain of calls.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Site {
    pub address: u64,
    pub context: u64,
    /// A kernel's host function, or an import that may be one.
    pub kernel: Option<u64>,
}

#[derive(Default)]
pub struct Findings<'a> {
    /// The sizes at each site, and whether only doubtful paths gave them.
    pub sites: BTreeMap<Site, BTreeMap<Size, bool>>,
    /// Host function and device symbol. `None` where either was not known.
    pub registered: Vec<Option<(u64, &'a [u8])>>,
    /// The kernels whose limits are asked for.
    pub queried: HashSet<u64>,
    pub cooperative: HashSet<u64>,
    /// Kernels or imports, each with dynamic shared bytes that are asked for.
    pub opt_ins: HashSet<(u64, Asked)>,
    /// Those of this reading whose kernel or bytes are not known.
    pub open_opt_ins: HashSet<(Option<u64>, Asked)>,
    /// The kernel of each function that does nothing but launch it.
    pub stubs: HashMap<u64, u64>,
    /// Functions whose launches may depend on a call that was not followed.
    pub unfollowed: HashSet<usize>,
    pub weights: HashMap<usize, u64>,
}
