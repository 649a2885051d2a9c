//! Threads for work that mostly waits for compilers. Tasks here block on each other, which could deadlock rayon's pool.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::hash::Hash;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};

/// How many compiles run at a time.
pub fn workers() -> usize {
    rayon::current_num_threads()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A priority queue for several threads: calls `step` on the item with the lowest turn, until none is left. `step`
/// returns the item's next turn, or `None` when it is done.
pub fn work_through<T: Send, Turn: Ord + Send>(
    items: &mut [T],
    first: impl Fn(&T) -> Turn,
    step: impl Fn(&mut T) -> Option<Turn> + Sync,
) {
    let turns = items
        .iter()
        .enumerate()
        .map(|(at, item)| Reverse((first(item), at)));
    let queue = Mutex::new(BinaryHeap::from_iter(turns));
    let items = Vec::from_iter(items.iter_mut().map(Mutex::new));
    let next = || lock(&queue).pop();
    std::thread::scope(|scope| {
        for _ in 0..workers().min(items.len()) {
            scope.spawn(|| {
                while let Some(Reverse((_, at))) = next() {
                    let turn = step(&mut lock(&items[at]));
                    lock(&queue).extend(turn.map(|turn| Reverse((turn, at))));
                }
            });
        }
    });
}

/// The results are in the order of the items.
pub fn parallel_map<'a, T: Sync, R: Send>(
    items: &'a [T],
    work: impl Fn(&'a T) -> R + Sync,
) -> Vec<R> {
    let mut results = Vec::from_iter(items.iter().map(|item| (item, None)));
    work_through(
        &mut results,
        |_| (),
        |(item, result)| {
            *result = Some(work(item));
            None
        },
    );
    results
        .into_iter()
        .filter_map(|(_, result)| result)
        .collect()
}

/// Lets [`workers`] threads work at a time.
#[derive(Default)]
pub struct Semaphore {
    taken: Mutex<usize>,
    freed: Condvar,
}

impl Semaphore {
    pub fn hold<R>(&self, work: impl FnOnce() -> R) -> R {
        let free = self
            .freed
            .wait_while(lock(&self.taken), |taken| *taken >= workers());
        *free.unwrap_or_else(PoisonError::into_inner) += 1;
        let result = work();
        *lock(&self.taken) -= 1;
        self.freed.notify_one();
        result
    }
}

/// Works each value out once. A second thread that asks waits for the first.
pub struct Memo<K, V>(Mutex<HashMap<K, Arc<OnceLock<V>>>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    pub fn get(&self, key: K, work: impl FnOnce() -> V) -> V {
        let cell = lock(&self.0).entry(key).or_default().clone();
        cell.get_or_init(work).clone()
    }

    pub fn has(&self, key: &K) -> bool {
        lock(&self.0).contains_key(key)
    }
}
