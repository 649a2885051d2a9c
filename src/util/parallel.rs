//! Pure work spread over the processor's cores.

use std::sync::Mutex;
use std::thread;

/// Room for the demangler to reach its recursion limit in an unoptimised build.
const STACK_BYTES: usize = 64 << 20;
const MAX_THREADS: usize = 8;

/// The results in the items' order. Threads with large stacks take `share` items at a time.
pub fn map<T: Sync, U: Send>(items: &[T], share: usize, work: impl Fn(&T) -> U + Sync) -> Vec<U> {
    let shares = items.len().div_ceil(share);
    // Asking for the number of processors reads several files.
    let threads = match shares {
        0 | 1 => shares,
        _ => thread::available_parallelism().map_or(1, usize::from),
    };
    let mut results = Vec::from_iter(std::iter::repeat_with(Vec::new).take(shares));
    let queue = Mutex::new(items.chunks(share).zip(&mut results));
    let next = || queue.lock().ok()?.next();
    let drain = || {
        while let Some((chunk, result)) = next() {
            result.extend(chunk.iter().map(&work));
        }
    };
    thread::scope(|scope| {
        let spawn = |_| {
            let builder = thread::Builder::new().stack_size(STACK_BYTES);
            builder.spawn_scoped(scope, drain).ok()
        };
        let workers = Vec::from_iter((0..threads.min(shares).min(MAX_THREADS)).filter_map(spawn));
        for worker in workers {
            if let Err(panic) = worker.join() {
                std::panic::resume_unwind(panic);
            }
        }
    });
    // Nothing is left, unless no thread could be started.
    drain();
    results.into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn results_keep_the_items_order() {
        for count in [0, 1, 7, 1000] {
            let items = Vec::from_iter(0..count);
            let doubled = Vec::from_iter(items.iter().map(|item| item * 2));
            assert_eq!(super::map(&items, 7, |item| item * 2), doubled);
        }
    }
}
