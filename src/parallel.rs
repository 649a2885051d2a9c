//! Pure work spread over the processor's cores.

use std::thread;

/// Room for the demangler to reach its recursion limit in an unoptimised build.
const STACK_BYTES: usize = 64 << 20;
const MAX_THREADS: usize = 8;

/// The results in the items' order. Each thread has a large stack and at least `min_share` items.
pub fn map<T: Sync, U: Send>(
    items: &[T],
    min_share: usize,
    work: impl Fn(&T) -> U + Sync,
) -> Vec<U> {
    // Asking for the number of processors reads several files.
    let threads = match items.len() > min_share {
        true => thread::available_parallelism().map_or(1, usize::from),
        false => 1,
    };
    let share = items
        .len()
        .div_ceil(threads.min(MAX_THREADS))
        .max(min_share);
    let work = |chunk: &[T]| chunk.iter().map(&work).collect::<Vec<U>>();
    thread::scope(|scope| {
        let spawn = |chunk| {
            thread::Builder::new()
                .stack_size(STACK_BYTES)
                .spawn_scoped(scope, move || work(chunk))
        };
        let workers: Vec<_> = items
            .chunks(share)
            .map(|chunk| (chunk, spawn(chunk)))
            .collect();
        let results = workers
            .into_iter()
            .flat_map(|(chunk, worker)| match worker {
                Ok(worker) => worker
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
                Err(_) => work(chunk),
            });
        results.collect()
    })
}
