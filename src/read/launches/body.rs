//! One function's instructions and the ways through them.

use foldhash::{HashMap, HashSet};
use iced_x86::{FlowControl, Instruction, Mnemonic};
use itertools::Itertools;

use super::functions::{Function, Functions, decoder};
use super::{Budget, exceptions};

pub struct Node {
    pub instruction: Instruction,
    /// The address that it calls or jumps to, if the instruction says.
    pub target: Option<u64>,
    /// The node that it jumps to, if that is in this function.
    pub jump: Option<usize>,
    /// The node after it, unless it never goes on.
    pub next: Option<usize>,
    /// The code after a call that is thought never to return, in case it does.
    pub after_all: Option<usize>,
    /// Where a call goes on if its callee throws, if that code can return or launch.
    pub pad: Option<usize>,
    /// Whether several ways meet here.
    pub meets: bool,
    /// Its place in reverse postorder: only a loop leads to a lower rank.
    pub rank: usize,
}

/// The table of a `switch`. An entry is `None` where it leads to a cold part of no function.
pub struct JumpTable {
    pub address: u64,
    pub entries: Vec<Option<usize>>,
}

#[derive(Default)]
pub struct Body {
    /// The entry comes first.
    pub nodes: Vec<Node>,
    pub tables: Vec<JumpTable>,
    /// Code that can return or launch, and that neither a jump nor a table leads to. It is read as exception handlers.
    pub handlers: Vec<usize>,
    by_address: HashMap<u64, usize>,
    /// The ranks of the calls that lead to a launch, sorted.
    launching: Vec<usize>,
}

impl Body {
    pub fn decode(functions: &Functions, function: &Function, budget: &mut Budget) -> Option<Self> {
        budget.spend(function.size() as usize / 4)?;
        let mut nodes = Vec::new();
        for range in &function.ranges {
            for instruction in decoder(functions.image, range)? {
                let target = functions.target(&instruction);
                let goes_on = match instruction.flow_control() {
                    _ if instruction.is_invalid() => return None,
                    FlowControl::Call | FlowControl::IndirectCall => {
                        target.is_none_or(|target| functions.returns(target))
                    }
                    FlowControl::Next | FlowControl::ConditionalBranch => true,
                    _ => false,
                };
                let next = (goes_on && instruction.next_ip() < range.end).then(|| nodes.len() + 1);
                nodes.push(Node {
                    instruction,
                    target,
                    jump: None,
                    next,
                    after_all: None,
                    pad: None,
                    meets: false,
                    rank: 0,
                });
            }
        }
        let by_address =
            HashMap::from_iter(nodes.iter().map(|node| node.instruction.ip()).zip(0..));
        let pads = function.ranges.iter().filter_map(|part| {
            exceptions::pads(
                functions.image,
                part.start,
                *functions.exception_tables.get(&part.start)?,
            )
        });
        let pads = Vec::from_iter(pads.flatten().sorted_by_key(|(calls, _)| calls.start));
        for node in &mut nodes {
            let address = node.instruction.ip();
            let around = pads[..pads.partition_point(|(calls, _)| calls.start <= address)].last();
            let around = around.filter(|(calls, _)| {
                calls.contains(&address) && node.instruction.mnemonic() == Mnemonic::Call
            });
            node.pad = around.and_then(|(_, pad)| by_address.get(pad).copied());
            let target = node
                .target
                .filter(|_| node.instruction.mnemonic() != Mnemonic::Call);
            node.jump = target.and_then(|target| by_address.get(&target).copied());
        }
        let mut body = Self {
            nodes,
            by_address,
            ..Self::default()
        };
        if body.nodes.iter().any(Node::may_use_table) {
            body.find_tables(functions, budget)?;
        }
        body.order(functions, budget)?;
        body.link_unsure_calls(functions);
        Some(body)
    }

    pub fn at(&self, address: u64) -> Option<usize> {
        self.by_address.get(&address).copied()
    }

    /// Whether the loop from `head` to `tail` launches anything.
    pub fn launches_between(&self, head: usize, tail: usize) -> bool {
        let first = self
            .launching
            .partition_point(|&rank| rank < self.nodes[head].rank);
        self.launching
            .get(first)
            .is_some_and(|&rank| rank <= self.nodes[tail].rank)
    }

    fn link_unsure_calls(&mut self, functions: &Functions) {
        let jumps: HashSet<_> = self.nodes.iter().filter_map(|node| node.jump).collect();
        for index in 0..self.nodes.len() {
            let node = &self.nodes[index];
            if node.instruction.mnemonic() == Mnemonic::Call
                && node
                    .target
                    .is_some_and(|t| functions.seems_not_to_return(t))
            {
                let is_code = |&n: &usize| {
                    self.nodes[n].instruction.mnemonic() != Mnemonic::Nop || jumps.contains(&n)
                };
                let after = self
                    .at(node.instruction.next_ip())
                    .and_then(|next| (next..self.nodes.len()).find(is_code));
                // Code that no jump leads to is read as a handler.
                if let Some(after) = after.filter(|after| jumps.contains(after)) {
                    self.nodes[index].after_all = Some(after);
                    self.nodes[after].meets = true;
                }
            }
        }
    }

    /// A table runs from an address that the code names, for as long as its entries are
    /// instructions of this function, and at most to the next such address.
    fn find_tables(&mut self, functions: &Functions, budget: &mut Budget) -> Option<()> {
        let named = self
            .nodes
            .iter()
            .filter_map(|node| functions.address_in(&node.instruction));
        let starts = named.sorted_unstable().dedup().collect_vec();
        for (index, &address) in starts.iter().enumerate() {
            let end = starts.get(index + 1).copied().unwrap_or(u64::MAX);
            for size in [4, 8] {
                let entry = |place| {
                    let mut target = functions.image.constant(place, size)?;
                    if size == 4 {
                        target = address.wrapping_add_signed(i64::from(target as i32));
                    }
                    // clang points impossible cases just past the end of the function.
                    let past_end = || {
                        let last = (1..16).find_map(|back| self.at(target.wrapping_sub(back)));
                        last.is_some_and(|n| self.nodes[n].instruction.next_ip() == target)
                    };
                    let node = self.at(target);
                    (node.is_some() || functions.cold_part(target).is_some() || past_end())
                        .then_some(node)
                };
                let entries: Vec<_> = (address..end).step_by(size).map_while(entry).collect();
                budget.spend(entries.len())?;
                if !entries.is_empty() {
                    self.tables.push(JumpTable { address, entries });
                }
            }
        }
        Some(())
    }

    /// Ranks the nodes, and finds where ways meet and where the handlers start.
    fn order(&mut self, functions: &Functions, budget: &mut Budget) -> Option<()> {
        let count = self.nodes.len();
        let entries = self.tables.iter().flat_map(|table| &table.entries);
        let cases = entries.flatten().copied().collect_vec();
        budget.spend(cases.len() * self.nodes.iter().filter(|n| n.may_use_table()).count())?;
        let successors = |node: &Node| {
            let cases = if node.may_use_table() {
                &cases[..]
            } else {
                &[]
            };
            // The later address is searched first, which ranks a loop's exit after its body.
            let (low, high) = (node.next.min(node.jump), node.next.max(node.jump));
            low.into_iter()
                .chain(high)
                .chain(cases.iter().copied())
                .chain(node.pad)
        };
        let mut edges = Vec::with_capacity(count + count / 4);
        let (mut seen, mut postorder, mut roots) = (vec![false; count], Vec::new(), Vec::new());
        let mut stack = Vec::new();
        for root in 0..count {
            let mnemonic = self.nodes[root].instruction.mnemonic();
            if seen[root] || root > 0 && matches!(mnemonic, Mnemonic::Nop | Mnemonic::Int3) {
                continue;
            }
            roots.push(root);
            stack.push((root, false));
            while let Some((index, finished)) = stack.pop() {
                if finished {
                    postorder.push(index);
                } else if !std::mem::replace(&mut seen[index], true) {
                    stack.push((index, true));
                    for successor in successors(&self.nodes[index]) {
                        edges.push((successor, index));
                        stack.push((successor, false));
                    }
                }
            }
        }
        for (rank, &index) in postorder.iter().rev().enumerate() {
            self.nodes[index].rank = rank;
        }
        edges.sort_unstable();
        let into = |index: usize| {
            let first = edges.partition_point(|edge| edge.0 < index);
            edges[first..]
                .iter()
                .take_while(move |edge| edge.0 == index)
                .map(|edge| edge.1)
        };
        for pair in edges.windows(2).filter(|pair| pair[0].0 == pair[1].0) {
            self.nodes[pair[0].0].meets = true;
        }
        let launches = |node: &Node| node.target.is_some_and(|t| functions.leads_to_launch(t));
        let launching = self.nodes.iter().filter(|node| launches(node));
        self.launching = launching.map(|node| node.rank).sorted_unstable().collect();
        let mut matters = vec![false; count];
        let mut pending: Vec<_> = (0..count)
            .filter(|&i| launches(&self.nodes[i]) || self.nodes[i].leaves())
            .collect();
        while let Some(index) = pending.pop() {
            if !std::mem::replace(&mut matters[index], true) {
                pending.extend(into(index));
            }
        }
        for &root in &roots {
            self.nodes[root].meets |= into(root).next().is_some();
        }
        for node in &mut self.nodes {
            node.pad.take_if(|pad| !matters[*pad]);
        }
        roots.retain(|&root| root > 0 && matters[root]);
        self.handlers = roots;
        (count > 0).then_some(())
    }
}

impl Node {
    fn may_use_table(&self) -> bool {
        self.instruction.flow_control() == FlowControl::IndirectBranch && self.target.is_none()
    }

    fn leaves(&self) -> bool {
        match self.instruction.flow_control() {
            FlowControl::Return | FlowControl::IndirectBranch => true,
            FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch => {
                self.jump.is_none()
            }
            _ => false,
        }
    }
}
