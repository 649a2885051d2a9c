//! Which value to try next. A slot is the kernels that must share one: all those of a file or a
//! definition, or those of a template that meet one condition.

use std::cmp::Reverse;
use std::collections::HashMap;

use crate::model::Rule;

/// In bytes of spill stores. In timings, limits that spill no more than this ran as fast as those that do not spill.
pub const SMALL_SPILL: u32 = 16;

/// What a value costs, the least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cost {
    Nothing,
    /// The most bytes of spill stores, all in the kernels that the fix is for.
    OwnSpills(u32),
    /// The same in other kernels too, or beyond a budget.
    UnwelcomeSpills(u32),
    Harm,
}

impl Cost {
    /// Whether mending a finding of this rule is worth it.
    pub fn suits(self, rule: Rule) -> bool {
        match (self, rule) {
            (Self::Nothing, _) | (Self::OwnSpills(_) | Self::UnwelcomeSpills(_), Rule::Launch) => {
                true
            }
            (Self::OwnSpills(bytes), Rule::Occupancy) => bytes <= SMALL_SPILL,
            _ => false,
        }
    }
}

/// A finding of the slot.
pub struct Member {
    /// Its place among the search's cases.
    pub case: usize,
    pub rule: Rule,
    pub wishes: Vec<u32>,
}

/// What is known of one value.
pub struct Tried {
    pub value: u32,
    /// The worst that a trial has shown, and that trial.
    pub cost: (Cost, usize),
    /// By case: whether its finding was gone, and in which trial.
    pub results: HashMap<usize, (bool, usize)>,
}

impl Tried {
    pub fn is_free(&self) -> bool {
        self.cost.0 == Cost::Nothing
    }

    /// A finding whose file is still to come is taken to be mended.
    pub fn serves(&self, member: &Member) -> bool {
        let result = self.results.get(&member.case);
        self.cost.0.suits(member.rule) && result.is_none_or(|(is_gone, _)| *is_gone)
    }
}

#[derive(Default)]
pub struct Slot {
    pub members: Vec<Member>,
    /// The members' wishes, in the order in which to try them.
    pub wishes: Vec<u32>,
    pub tried: Vec<Tried>,
}

impl Slot {
    pub fn record(
        &mut self,
        value: u32,
        trial: usize,
        cost: Cost,
        results: impl Iterator<Item = (usize, bool)>,
    ) {
        let results = results.map(|(case, is_gone)| (case, (is_gone, trial)));
        match self.tried.iter_mut().find(|tried| tried.value == value) {
            Some(tried) => {
                tried.cost = tried.cost.max((cost, trial));
                tried.results.extend(results);
            }
            None => self.tried.push(Tried {
                value,
                cost: (cost, trial),
                results: results.collect(),
            }),
        }
    }

    pub fn of(&self, value: u32) -> Option<&Tried> {
        self.tried.iter().find(|tried| tried.value == value)
    }

    /// The next untried value that is wished for by a member which no free value has mended yet.
    fn untried(&self) -> Option<u32> {
        let is_open = |member: &&Member| {
            let mut free = self.tried.iter().filter(|tried| tried.is_free());
            !free.any(|tried| tried.serves(member))
        };
        let open = Vec::from_iter(self.members.iter().filter(is_open));
        let is_wanted = |value: &u32| {
            self.of(*value).is_none() && open.iter().any(|member| member.wishes.contains(value))
        };
        self.wishes.iter().copied().find(is_wanted)
    }

    /// The free value that mends the most, or else the one worth its cost that does.
    fn best(&self) -> Option<&Tried> {
        let served = |tried: &Tried| self.members.iter().filter(|one| tried.serves(one)).count();
        let useful = self.tried.iter().filter(|tried| served(tried) > 0);
        useful.min_by_key(|tried| (!tried.is_free(), Reverse(served(tried)), tried.cost.0))
    }
}

/// For each slot its value, or `None` to leave it as it is.
pub type Values = Vec<Option<u32>>;

/// What to try now. Once no slot has a wish left, it is what to offer.
pub fn next(slots: &[Slot]) -> Values {
    // One line gets one edit, and `--fix` applies only one that costs nothing.
    let only_free = slots.iter().all(|slot| slot.untried().is_none())
        && slots.iter().filter_map(Slot::best).any(Tried::is_free);
    let choose = |slot: &Slot| {
        let best = slot.best().filter(|best| !only_free || best.is_free());
        slot.untried().or(best.map(|best| best.value))
    };
    slots.iter().map(choose).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn slot(rule: Rule, wishes: &[&[u32]]) -> Slot {
        let member = |(case, wishes): (usize, &&[u32])| Member {
            case,
            rule,
            wishes: wishes.to_vec(),
        };
        Slot {
            members: wishes.iter().enumerate().map(member).collect(),
            wishes: wishes.concat(),
            tried: Vec::new(),
        }
    }

    #[test]
    fn a_value_that_mends_all_ends_the_search() {
        let mut slots = [slot(Rule::Occupancy, &[&[32], &[40]])];
        assert_eq!(next(&slots), [Some(32)]);
        slots[0].record(32, 0, Cost::Nothing, [(0, true), (1, true)].into_iter());
        assert_eq!(next(&slots), [Some(32)]);
        // Another file shows harm.
        slots[0].record(32, 0, Cost::Harm, [].into_iter());
        assert_eq!(next(&slots), [Some(40)]);
        slots[0].record(40, 1, Cost::Nothing, [(0, false), (1, false)].into_iter());
        assert_eq!(next(&slots), [None]);
    }

    #[test]
    fn a_cost_is_kept_only_where_it_is_worth_it_and_nothing_is_free() {
        let tried = |rule, cost| {
            let mut slot = slot(rule, &[&[64]]);
            slot.record(64, 0, cost, [(0, true)].into_iter());
            slot
        };
        assert_eq!(
            next(&[
                tried(Rule::Occupancy, Cost::OwnSpills(16)),
                tried(Rule::Occupancy, Cost::OwnSpills(20))
            ]),
            [Some(64), None]
        );
        assert_eq!(
            next(&[
                tried(Rule::Launch, Cost::UnwelcomeSpills(400)),
                tried(Rule::Budget, Cost::OwnSpills(4))
            ]),
            [Some(64), None]
        );
        assert_eq!(
            next(&[
                tried(Rule::Occupancy, Cost::OwnSpills(4)),
                tried(Rule::Occupancy, Cost::Nothing)
            ]),
            [None, Some(64)]
        );
    }

    #[test]
    fn of_two_pins_that_launch_the_one_that_spills_less_is_taken() {
        let mut slots = [slot(Rule::Launch, &[&[32, 64]])];
        slots[0].record(32, 0, Cost::OwnSpills(300), [(0, true)].into_iter());
        assert_eq!(next(&slots), [Some(64)]);
        slots[0].record(64, 1, Cost::OwnSpills(40), [(0, true)].into_iter());
        assert_eq!(next(&slots), [Some(64)]);
    }
}
