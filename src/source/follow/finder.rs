//! From a row to the pieces of source that its kernel is written in.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use itertools::Itertools;

use super::conditions::{self, Conditions, Series};
use super::likeness::Piece;
use super::number;
use super::trees::Trees;
use crate::gpu::file_type::FileType;
use crate::gpu::names::{self, Specialisation, UserCode};
use crate::model::{Function, Measurement, Text};
use crate::read::python;
use crate::source::index::Site;
use crate::source::lambdas::{self, Lambda};

#[derive(Default)]
pub struct Found {
    /// Its lambdas, its region, or else its function.
    pub own: Vec<Piece>,
    /// The user's classes among a function's template arguments.
    pub classes: Vec<Piece>,
    /// `own` has alternatives, of which a condition picks one.
    pub has_choices: bool,
    /// It was found, and where it has a number, the source has as many kernels as the rows do.
    pub is_sure: bool,
    pub expansion: Option<u64>,
}

/// What is numbered together: by source, function, the lambdas around them, and their parameters unless they are regions.
type Key<'a> = (
    Option<&'a Text>,
    &'a str,
    Vec<(&'a str, usize)>,
    Option<&'a str>,
);

pub struct Finder<'a> {
    pub trees: Trees<'a>,
    /// The numbers that have kernels, and one of their rows.
    numbers: [HashMap<Key<'a>, (BTreeSet<usize>, &'a Function)>; 2],
    conditions: HashMap<(usize, Text), Rc<Conditions>>,
    found: HashMap<(usize, Text, Option<Text>), Rc<Found>>,
}

/// The key and the number of each lambda from the outermost inwards.
fn levels<'a>(row: &'a Function, code: &UserCode<'a>) -> Vec<(Key<'a>, usize)> {
    let path = Vec::from_iter(code.lambda.iter().chain(&code.inner).copied());
    let level = |(depth, &(parameters, nth)): (usize, &(&'a str, usize))| {
        (
            (
                row.file(),
                code.owner,
                path[..depth].to_vec(),
                Some(parameters),
            ),
            nth,
        )
    };
    path.iter().enumerate().map(level).collect()
}

fn file(row: &Function) -> Option<&str> {
    row.file().map(|file| &**file)
}

fn region(row: &Function) -> Option<(Key<'_>, usize)> {
    names::region_of(&row.name).map(|(routine, nth)| ((row.file(), routine, Vec::new(), None), nth))
}

fn named(site: &Site) -> Piece {
    let definition = &site.definition;
    Piece {
        path: site.path.clone(),
        lines: definition.lines.clone(),
        bytes: None,
        is_class: definition.is_class,
        name: definition.name.clone(),
        scope: (definition.scope.clone(), site.kernel),
        parameters: definition.parameters.clone(),
    }
}

impl<'a> Finder<'a> {
    pub fn new(trees: Trees<'a>, sides: [&'a Measurement; 2]) -> Self {
        let numbers = sides.map(|side| {
            let mut numbers = HashMap::new();
            for row in side.kernels.iter().filter(|row| row.name.contains('#')) {
                let lambdas = UserCode::all(&row.name)
                    .into_iter()
                    .flat_map(|code| levels(row, &code));
                for (key, nth) in lambdas.chain(region(row)) {
                    numbers
                        .entry(key)
                        .or_insert((BTreeSet::new(), row))
                        .0
                        .insert(nth);
                }
            }
            numbers
        });
        Self {
            trees,
            numbers,
            conditions: HashMap::new(),
            found: HashMap::new(),
        }
    }

    pub fn find(&mut self, side: usize, row: &'a Function) -> Rc<Found> {
        let key = (side, row.name.clone(), row.file().cloned());
        if !self.found.contains_key(&key) {
            let found = self.search(side, row).unwrap_or_default();
            self.found.insert(key.clone(), found.into());
        }
        self.found[&key].clone()
    }

    fn search(&mut self, side: usize, row: &'a Function) -> Option<Found> {
        let mut found = Found {
            is_sure: true,
            ..Found::default()
        };
        if let Some(parts) = Specialisation::parse(&row.name) {
            found
                .own
                .push(self.python_piece(side, row, parts.function)?);
        } else if let Some((key, nth)) = region(row) {
            let (pieces, series) = self.regions(side, &key)?;
            let other = self.regions(1 - side, &key).map(|(_, series)| series);
            found.own = self
                .choices(side, (&key, nth), &series, other)
                .into_iter()
                .map(|at| pieces[at].clone())
                .collect();
            found.has_choices = found.own.len() > 1;
        } else if row.name.contains('#') {
            for code in UserCode::all(&row.name) {
                if let Some(site) = self.trees.indexes[side].owner(&code, file(row)).cloned() {
                    self.add_lambda(side, &site, levels(row, &code), &mut found)?;
                }
            }
        } else {
            let index = &self.trees.indexes[side];
            let class = |owner| {
                index.owner(
                    &UserCode {
                        owner,
                        lambda: None,
                        inner: Vec::new(),
                    },
                    file(row),
                )
            };
            found
                .own
                .extend(Site::sole(&index.sites_of(row)).map(named));
            found
                .classes
                .extend(UserCode::classes(&row.name).filter_map(class).map(named));
            found.is_sure =
                !found.classes.is_empty() || UserCode::classes(&row.name).next().is_none();
        }
        Some(found).filter(|found| found.own.len() + found.classes.len() > 0)
    }

    fn conditions(&mut self, side: usize, path: &Text) -> Rc<Conditions> {
        let read = || {
            Conditions::of(
                &self.trees.bytes(side, path),
                FileType::of(&**path).is_some_and(FileType::is_cpp),
            )
            .into()
        };
        self.conditions
            .entry((side, path.clone()))
            .or_insert_with(read)
            .clone()
    }

    /// How many kernels have a lower number.
    fn rank(&self, side: usize, key: &Key<'a>, nth: usize) -> usize {
        self.numbers[side]
            .get(key)
            .map_or(0, |(all, _)| all.range(..nth).count())
    }

    /// The places in `series` that this number may stand for.
    fn choices(
        &self,
        side: usize,
        (key, nth): (&Key<'a>, usize),
        series: &Series,
        other: Option<Series>,
    ) -> Vec<usize> {
        let rank = self.rank(side, key, nth);
        let outcomes = conditions::outcomes(series, other.as_ref());
        outcomes
            .iter()
            .filter_map(|places| places.get(rank))
            .copied()
            .unique()
            .collect()
    }

    fn regions(&mut self, side: usize, key: &Key<'a>) -> Option<(Vec<Piece>, Series)> {
        let (count, row) = self.numbers[side]
            .get(key)
            .map(|(all, row)| (all.len(), *row))?;
        let index = &self.trees.indexes[side];
        let (site, all, lines) = match UserCode::around_region(&row.name) {
            Some(code) => {
                let site = index.owner(&code, file(row))?.clone();
                let lambda = site.lambda(&code)?.clone();
                (site, lambda.directives, lambda.line..lambda.last_line + 1)
            }
            None => {
                let site = Site::sole(&index.sites_of(row))?.clone();
                let (all, lines) = (
                    site.definition.directives.clone(),
                    site.definition.lines.clone(),
                );
                (site, all, lines)
            }
        };
        let conditions = self.conditions(side, &site.path);
        // A routine may have directives of both kinds.
        let of_kind = |is_openmp: bool| {
            let own = Vec::from_iter(all.iter().filter(|one| one.is_openmp == is_openmp));
            let guards = own.iter().map(|one| {
                conditions.guards(
                    conditions.start_of(one.line),
                    conditions.start_of(lines.start),
                )
            });
            let series = (guards.collect(), count);
            let end = |start: u32| {
                all.iter()
                    .map(|one| one.line)
                    .find(|line| *line > start)
                    .unwrap_or(lines.end)
            };
            let pieces = own
                .iter()
                .map(|one| Piece::unnamed(&site.path, one.line..end(one.line), None));
            (!conditions::outcomes(&series, None).is_empty()).then(|| (pieces.collect(), series))
        };
        of_kind(row.own_registers.is_some()).or_else(|| of_kind(row.own_registers.is_none()))
    }

    /// The lambdas that may have this key, and the macros between them. They are in `outer`, or else in the function.
    fn lambdas(
        &mut self,
        side: usize,
        site: &Site,
        outer: Option<&Lambda>,
        key: &Key<'a>,
    ) -> Option<(Vec<Lambda>, Series)> {
        let (conditions, definition) = (self.conditions(side, &site.path), &site.definition);
        let whole = definition.body_start..conditions.start_of(definition.lines.end);
        let (written, bytes) = outer.map_or((&definition.lambdas, whole), |outer| {
            (&outer.inner, outer.bytes.clone())
        });
        let count = self.numbers[side].get(key)?.0.len();
        let [same, alike] = lambdas::by_parameters(written, key.3?);
        let mut own = if same.len() < count { alike } else { same };
        if own.iter().any(|lambda| lambda.is_marked) {
            own.retain(|lambda| lambda.is_marked);
        }
        let mut own = Vec::from_iter(own.into_iter().map(|lambda| (lambda.clone(), None)));
        for (name, made) in &conditions.macros {
            let overlaps =
                |one: &Lambda| one.bytes.start < made.bytes.end && made.bytes.start < one.bytes.end;
            if bytes.contains(&made.bytes.start)
                && !written
                    .iter()
                    .chain(own.iter().map(|(one, _)| one))
                    .any(overlaps)
            {
                own.push((made.clone(), Some((name.clone(), true))));
            }
        }
        own.sort_by_key(|(lambda, _)| lambda.bytes.start);
        let guarded = |(lambda, maker): (Lambda, Option<_>)| {
            let mut guards = conditions.guards(lambda.bytes.end - 1, bytes.start);
            guards.extend(maker);
            (lambda, guards)
        };
        let (own, guards) = own.into_iter().map(guarded).unzip();
        Some((own, (guards, count)))
    }

    fn add_lambda(
        &mut self,
        side: usize,
        site: &Site,
        levels: Vec<(Key<'a>, usize)>,
        found: &mut Found,
    ) -> Option<()> {
        let (mut choices, conditions) = (Vec::<Lambda>::new(), self.conditions(side, &site.path));
        for (depth, (key, nth)) in levels.iter().enumerate() {
            let outer = choices.iter().at_most_one().ok()?;
            let (own, series) = self.lambdas(side, site, outer, key)?;
            let is_leaf = |one: &Lambda| one.inner.is_empty();
            if depth + 1 < levels.len()
                && outer
                    .and_then(|outer| conditions.call_around(outer))
                    .is_some()
                && own.iter().all(is_leaf)
            {
                // A dispatching macro wraps its argument in lambdas of its own.
                continue;
            }
            let code = UserCode {
                owner: key.1,
                lambda: Some((key.3?, *nth)),
                inner: Vec::new(),
            };
            let other = self.trees.indexes[1 - side]
                .owner(
                    &code,
                    self.trees
                        .counterpart(side, &site.path)
                        .flatten()
                        .or(key.0)
                        .map(|path| &**path),
                )
                .filter(|_| outer.is_none())
                .cloned();
            let other = other.and_then(|site| self.lambdas(1 - side, &site, None, key));
            let places = self.choices(side, (key, *nth), &series, other.map(|(_, series)| series));
            let calls = Vec::from_iter(own.iter().map(|one| conditions.call_around(one)));
            choices = if !places.is_empty() {
                places.into_iter().map(|at| own[at].clone()).collect()
            } else if calls
                .iter()
                .any(|call| *call != outer.and_then(|outer| conditions.call_around(outer)))
            {
                // The macro may repeat its argument.
                let (guards, count) = &series;
                (calls.iter().all_equal()
                    && count.is_multiple_of(own.len())
                    && guards.iter().all(Vec::is_empty))
                .then_some(())?;
                vec![own[self.rank(side, key, *nth) % own.len()].clone()]
            } else {
                // Some of them are no kernels, so only the number is left. A condition or a macro would shift that.
                let written = outer.map_or(&site.definition.lambdas, |outer| &outer.inner);
                let start = outer.map_or(site.definition.body_start, |outer| outer.bytes.start);
                let lambda = lambdas::find(written, key.3?, *nth)?;
                let mut before = written
                    .iter()
                    .take_while(|one| one.bytes.end <= lambda.bytes.end);
                let is_plain = before
                    .all(|one| conditions.guards(one.bytes.end - 1, start).is_empty())
                    && own.iter().all(|one| written.contains(one));
                found.is_sure = false;
                vec![is_plain.then(|| lambda.clone())?]
            };
        }
        found.has_choices |= choices.len() > 1;
        if let Some(call) = choices.first().and_then(|one| conditions.call_around(one)) {
            found.expansion = Some(self.expansion(side, &site.path, call));
        }
        let piece =
            |one: Lambda| Piece::unnamed(&site.path, one.line..one.last_line + 1, Some(one.bytes));
        found.own.extend(choices.into_iter().map(piece));
        Some(())
    }

    /// A hash of a call's head, and of the macros that it reaches in its own file and in those that changed.
    fn expansion(&mut self, side: usize, path: &Text, call: usize) -> u64 {
        let file = self.trees.bytes(side, path);
        let head = conditions::head(&file[call..]);
        let paths = self
            .trees
            .changed_paths(side)
            .into_iter()
            .chain([path.clone()]);
        let files = Vec::from_iter(paths.map(|path| self.conditions(side, &path)));
        let defines = files
            .iter()
            .flat_map(|file| &file.defines)
            .into_group_map_by(|define| &*define[0]);
        let (mut unread, mut reached) = (head.clone(), BTreeSet::new());
        while let Some(word) = unread.pop() {
            for &define in defines.get(word).into_iter().flatten() {
                unread.extend(
                    reached
                        .insert(define)
                        .then_some(define)
                        .into_iter()
                        .flatten()
                        .map(String::as_str),
                );
            }
        }
        number((head, reached))
    }

    fn python_piece(&self, side: usize, row: &Function, function: &str) -> Option<Piece> {
        let path = row.file()?;
        let text = self.trees.text(side, path);
        let start = python::lines(&text, function)
            .into_iter()
            .exactly_one()
            .ok()?;
        let mut rest = text.lines().skip(start as usize - 1);
        let indentation = |line: &str| line.len() - line.trim_start().len();
        let own = indentation(rest.next()?);
        let body = rest.take_while(|line| {
            indentation(line) > own
                || line.trim().is_empty()
                || line.trim_start().starts_with([')', '#'])
        });
        Some(Piece {
            path: path.clone(),
            lines: start..start + 1 + body.count() as u32,
            bytes: None,
            is_class: false,
            name: function.to_owned(),
            scope: Default::default(),
            parameters: Vec::new(),
        })
    }
}
