//! Finds the kernels and the launches of one file.
//!
//! Each function that launches is first read alone, callees before callers. If a launch in it
//! depends on its arguments, it is read again as a part of each caller, and so on upwards.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use super::calls::reportable;
use super::functions::{Function, Functions};
use super::image::Linkage;
use super::library::Known;
use super::state::{RAX, RDX, Size, State};
use super::value::hash;
use super::walk::Walker;
use super::{Asked, Budget, HostCode, Kernel, Launch, Record, Target};
use crate::gpu::names;

/// The steps that one function may take, callees included.
const FUNCTION_STEPS: usize = 1_000_000;
/// The same for its second, precise reading.
const PRECISE_STEPS: usize = 60_000;

/// A function that took more steps than this is not read again for each of its callers.
const COSTLY_STEPS: usize = 40_000;

/// A launch as one function sees it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Seen {
    site: u64,
    kernel: Option<u64>,
    size: Size,
    one_of_several: bool,
    asks_device: bool,
}

impl Seen {
    /// Whether no caller could add to what is known of it.
    fn is_settled(&self) -> bool {
        let Size { threads, shared } = self.size;
        self.kernel.is_some() && threads.is_some() && shared.is_some() && !self.one_of_several
    }
}

#[derive(Default)]
struct Reading {
    launches: BTreeSet<Seen>,
    escaped: HashSet<u64>,
    stacked: HashSet<u64>,
    used: HashSet<u64>,
    handed: HashSet<u64>,
    open_opt_ins: HashSet<(Option<u64>, Asked)>,
}

struct Survey<'a> {
    walker: Walker<'a>,
    code: &'a mut HostCode,
    /// The index in `code.kernels` of each host function.
    kernels: HashMap<u64, usize>,
    /// What each function, read alone, asks for with an unknown kernel or size. Its callers may know more.
    open_opt_ins: HashMap<usize, HashSet<(Option<u64>, Asked)>>,
}

pub fn survey(functions: &Functions, budget: &mut Budget, code: &mut HostCode) {
    let called =
        (functions.all.iter()).flat_map(|function| function.calls.iter().chain(&function.mentions));
    let named = called.chain(&functions.in_data);
    let used = Vec::from_iter(named.filter_map(|&address| functions.known(address)));
    code.partial = used.contains(&Known::EditsLaunch);
    let walker = Walker::new(functions, budget);
    let mut survey = Survey {
        walker,
        code,
        kernels: HashMap::default(),
        open_opt_ins: HashMap::default(),
    };
    survey.find_kernels();
    let seen = survey.read_launchers();
    survey.report(seen);
}

fn text(name: &[u8]) -> String {
    String::from_utf8_lossy(name).into_owned()
}

impl Survey<'_> {
    /// Reads a function whose caller is unknown. Joining all paths is quick, and mostly enough.
    fn read_alone(&mut self, index: usize) -> Reading {
        let handles = self.walker.machine.handles.len();
        let mut quick = self.read_once(index, false);
        // A stub's handle may have been used before the code that sets it was reached.
        if self.walker.machine.handles.len() > handles
            && quick
                .as_ref()
                .is_some_and(|q| q.launches.iter().any(|launch| launch.kernel.is_none()))
        {
            quick = self.read_once(index, false);
        }
        let Some(quick) = quick else {
            self.code.partial = true;
            return Reading::default();
        };
        if quick.launches.iter().all(Seen::is_settled) {
            return quick;
        }
        let Some(precise) = self.read_once(index, true) else {
            return quick;
        };
        if precise.launches != quick.launches {
            self.walker.choosing.insert(index);
        }
        precise
    }

    fn read_once(&mut self, index: usize, precise: bool) -> Option<Reading> {
        let walker = &mut self.walker;
        // Precise readings leave enough for the quick ones, without which nothing is complete.
        let steps = if precise {
            PRECISE_STEPS.min(walker.budget.0.saturating_sub(2 * FUNCTION_STEPS))
        } else {
            FUNCTION_STEPS
        };
        let held_back = walker.budget.0.saturating_sub(steps);
        walker.budget.0 -= held_back;
        walker.reserve = if precise { 0 } else { walker.budget.0 / 4 * 3 };
        walker.precise = precise;
        walker.chain.clear();
        walker.machine.escaped.clear();
        walker.machine.stacked.clear();
        walker.machine.used.clear();
        walker.machine.handed.clear();
        walker.findings.open_opt_ins.clear();
        walker.machine.device = Default::default();
        let returned = walker.run(index, 0, State::new());
        walker.budget.0 += held_back;
        let sites = std::mem::take(&mut walker.findings.sites);
        for state in returned? {
            walker.machine.lose(state.registers[RAX]);
            walker.machine.lose(state.registers[RDX]);
            self.code.partial |= state.configurations.iter().any(|pushed| !pushed.offered);
        }
        let mut seen = BTreeSet::new();
        for (site, sizes) in sites {
            let sizes = reportable(&sizes);
            let (site, kernel, one_of_several) = (site.address, site.kernel, sizes.len() > 1);
            seen.extend(sizes.into_iter().map(|size| Seen {
                site,
                kernel,
                size,
                one_of_several,
                asks_device: walker.machine.device.is_asked(),
            }));
        }
        Some(Reading {
            launches: seen,
            escaped: std::mem::take(&mut walker.machine.escaped),
            stacked: std::mem::take(&mut walker.machine.stacked),
            used: std::mem::take(&mut walker.machine.used),
            handed: std::mem::take(&mut walker.machine.handed),
            open_opt_ins: std::mem::take(&mut walker.findings.open_opt_ins),
        })
    }

    fn find_kernels(&mut self) {
        let functions = self.walker.functions;
        for (index, function) in functions.all.iter().enumerate() {
            if functions.uses(function, |known| known == Known::Register) {
                self.read_alone(index);
            }
        }
        for registered in std::mem::take(&mut self.walker.findings.registered) {
            let Some((address, symbol)) = registered else {
                self.code.partial = true;
                continue;
            };
            let (handle, address, symbol) = (address, functions.through_plt(address), text(symbol));
            if let Some(&other) = self.kernels.get(&address) {
                if self.code.kernels[other].symbol != symbol {
                    // The linker folded two host functions, so a launch could be of either.
                    self.code.kernels.clear();
                    self.kernels.clear();
                    self.code.partial = true;
                    return;
                }
                continue;
            }
            let export = functions
                .at(address)
                .and_then(|f| functions.all[f].exports.first());
            let export = export.map(|&(name, linkage)| (hash(name), linkage));
            self.kernels.insert(handle, self.code.kernels.len());
            self.kernels.insert(address, self.code.kernels.len());
            self.code.kernels.push(Kernel {
                handle: export
                    .filter(|_| functions.is_hip)
                    .map(|_| hash(symbol.as_bytes())),
                symbol,
                export,
                escapes: functions.in_data.contains(&address),
                is_queried: false,
                is_cooperative: false,
                opt_in: Asked::default(),
                is_exposed: functions.in_data.contains(&address),
            });
        }
        self.walker.machine.kernels = self.kernels.keys().copied().collect();
        for function in functions.all.iter().filter(|function| function.is_stub()) {
            let mut own = function
                .mentions
                .iter()
                .filter(|a| self.kernels.contains_key(a));
            if let Some(&kernel) = own.next()
                && own.all(|&other| other == kernel)
                && functions.uses(function, |known| known == Known::Pop)
            {
                self.walker.findings.stubs.insert(function.start(), kernel);
            }
        }
    }

    /// Whether a function is a kernel's host side, which launches only when it is called.
    fn is_kernel_side(&self, function: &Function) -> bool {
        function.is_stub() || self.kernels.contains_key(&function.start())
    }

    fn read_launchers(&mut self) -> Vec<(usize, BTreeSet<Seen>)> {
        let functions = self.walker.functions;
        let mut read = Vec::new();
        for index in callees_first(functions) {
            let function = &functions.all[index];
            if self.is_kernel_side(function) {
                continue;
            }
            let unsettled = |callee: usize| {
                functions.all[callee].launches && !self.walker.settled.contains(&callee)
            };
            let needed = functions.uses(function, |known| {
                known.launches() || known == Known::SetAttribute
            }) || functions
                .callees(index)
                .any(|callee| self.open_opt_ins.contains_key(&callee))
                || functions.callees(index).any(unsettled)
                || function
                    .mentions
                    .iter()
                    .any(|address| self.kernels.contains_key(address));
            let steps_left = self.walker.budget.0;
            let reading = needed.then(|| self.read_alone(index));
            let Reading {
                launches,
                escaped,
                stacked,
                used,
                handed,
                open_opt_ins,
            } = reading.unwrap_or_default();
            for address in escaped.iter().chain(&stacked) {
                let kernel = &mut self.code.kernels[self.kernels[address]];
                kernel.escapes = true;
                // One that is not seen to be read from its slot may leave it unseen, as by an index.
                kernel.is_exposed |= escaped.contains(address)
                    || !used.contains(address)
                    || open_opt_ins.iter().any(|one| one.0.is_none());
                if handed.contains(address) {
                    kernel.opt_in.add(Asked::ANY);
                }
            }
            if open_opt_ins.is_empty() && launches.iter().all(Seen::is_settled) {
                self.walker.settled.insert(index);
            } else if steps_left - self.walker.budget.0 > COSTLY_STEPS {
                self.walker.settled.insert(index);
                self.walker.findings.unfollowed.insert(index);
            }
            if !open_opt_ins.is_empty() {
                self.open_opt_ins.insert(index, open_opt_ins);
            }
            if !launches.is_empty() {
                read.push((index, launches));
            }
        }
        read
    }

    /// The names by which callers that were not followed could reach a function.
    /// `None` if there are such callers in any case.
    fn other_ways_in(&self, index: usize, taken: &HashSet<u64>) -> Option<Vec<u64>> {
        let function = &self.walker.functions.all[index];
        // A weak function is mostly inline or a template: a file that uses it has its own copy.
        let called = !function.callers.is_empty();
        let open = taken.contains(&function.start())
            || self.walker.findings.unfollowed.contains(&index)
            || function.is_cold_part
            || function.name == b"main"
            || function
                .exports
                .iter()
                .any(|export| export.1 == Linkage::Global || !called);
        (!open).then(|| {
            function
                .exports
                .iter()
                .map(|export| hash(export.0))
                .collect()
        })
    }

    fn report_opt_ins(&mut self, taken: &HashSet<u64>) {
        let functions = self.walker.functions;
        let open = self
            .open_opt_ins
            .iter()
            .filter(|(index, _)| self.other_ways_in(**index, taken).is_none());
        let mut all = Vec::from_iter(open.flat_map(|(_, own)| own).copied());
        all.extend(
            self.walker
                .findings
                .opt_ins
                .iter()
                .map(|&(kernel, bytes)| (Some(kernel), bytes)),
        );
        let is_taken = taken
            .iter()
            .any(|&address| functions.known(address) == Some(Known::SetAttribute));
        all.extend(is_taken.then_some((None, Asked::ANY)));
        all.sort_unstable_by_key(|(kernel, asked)| (*kernel, asked.most, asked.seen));
        for (kernel, bytes) in all {
            let Some(address) = kernel else {
                self.code.opt_in_by_pointer = bytes.most;
                continue;
            };
            if let Some(&own) = self.kernels.get(&address) {
                self.code.kernels[own].opt_in.add(bytes);
            } else if let Some(name) = functions.image.imports.get(&address) {
                self.code.opt_ins.push((text(name), bytes));
            }
        }
    }

    fn report(&mut self, read: Vec<(usize, BTreeSet<Seen>)>) {
        let functions = self.walker.functions;
        for (address, &kernel) in &self.kernels {
            self.code.kernels[kernel].is_queried |= self.walker.findings.queried.contains(address);
            self.code.kernels[kernel].is_cooperative |=
                self.walker.findings.cooperative.contains(address);
        }
        let mut taken = functions.in_data.clone();
        taken.extend(functions.all.iter().flat_map(|function| &function.mentions));
        self.report_opt_ins(&taken);
        // The first function to see a size is the one that gives it.
        let mut givers = HashMap::default();
        let mut reported = HashSet::default();
        for (index, seen) in read {
            let ways_in = self.other_ways_in(index, &taken);
            for launch in seen {
                let giver = *givers
                    .entry((launch.site, launch.kernel, launch.size.threads))
                    .or_insert(index);
                let if_imported = match &ways_in {
                    Some(names) if !launch.is_settled() => Some(names.clone()),
                    _ => None,
                };

                let key = (launch, if_imported.clone());
                if if_imported.as_ref().is_some_and(Vec::is_empty) || !reported.insert(key) {
                    continue;
                }
                let own = launch.kernel.and_then(|address| self.kernels.get(&address));
                let import = launch.kernel.and_then(|a| functions.image.imports.get(&a));
                let target = match (own, import) {
                    (Some(&kernel), _) => Target::Own(kernel),
                    (None, Some(name)) => Target::Import(text(name)),
                    (None, None) => Target::Unknown,
                };
                self.code.launches.push(Record {
                    target,
                    launch: Launch {
                        threads: launch.size.threads,
                        dynamic_shared: launch.size.shared,
                        one_of_several: launch.one_of_several,
                        asks_device: launch.asks_device,
                        caller: text(functions.all[giver].name),
                        file: 0,
                    },
                    if_imported,
                    is_in_template: own.is_some()
                        && launch.size.threads.is_none()
                        && names::stable(&text(functions.all[index].name)).contains('<'),
                });
            }
        }
        let imports = taken
            .iter()
            .filter_map(|address| functions.image.imports.get(address));
        self.code.taken_imports = imports.map(|&name| hash(name)).collect();
        self.code.taken_imports.sort_unstable();
        // A launch function that is called through a pointer may have been called anywhere.
        let launches = |&address: &u64| functions.known(address).is_some_and(Known::launches);
        self.code.launches_by_pointer = taken.iter().any(launches);
    }
}

/// Every function after those that it calls, as far as recursion allows.
fn callees_first(functions: &Functions) -> Vec<usize> {
    let mut seen = vec![false; functions.all.len()];
    let mut stack: Vec<_> = (0..functions.all.len())
        .rev()
        .map(|index| (index, false))
        .collect();
    let mut order = Vec::new();
    while let Some((index, finished)) = stack.pop() {
        if finished {
            order.push(index);
        } else if !std::mem::replace(&mut seen[index], true) {
            stack.push((index, true));
            stack.extend(functions.callees(index).map(|callee| (callee, false)));
        }
    }
    order
}
