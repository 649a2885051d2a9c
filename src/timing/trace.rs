//! Reads what `tracer.cpp` wrote.

use std::collections::HashMap;

use crate::gpu::names;
use crate::model::{Shape, Text, Trace};

/// One file for each process. A line that cannot be read was cut short, and is left out.
pub fn read<'a>(files: impl IntoIterator<Item = &'a str>) -> Trace {
    let mut launches = Vec::new();
    for text in files {
        let lines = |kind: &'static str| {
            let whole = text
                .split_inclusive('\n')
                .filter_map(|line| line.strip_suffix('\n'));
            whole.filter_map(move |line| line.strip_prefix(kind))
        };
        let arch = |major: u64, minor| major.saturating_mul(10).saturating_add(minor) as u32;
        let devices = lines("device ").filter_map(numbers);
        let devices: HashMap<_, _> = devices
            .map(|[id, major, minor]| (id, arch(major, minor)))
            .collect();
        let kernels: HashMap<u64, (Text, bool)> = lines("kernel ").filter_map(kernel).collect();
        for [kernel, device, sizes @ .., start, end] in lines("launch ").filter_map(numbers::<12>) {
            if let Some((name, is_from_tree)) = kernels.get(&kernel).cloned()
                && let Some(&arch) = devices.get(&device)
                && let Some(nanoseconds) = end.checked_sub(start)
            {
                launches.push((start, (name, arch), is_from_tree, sizes, nanoseconds));
            }
        }
    }
    launches.sort_by_key(|launch| launch.0);
    let mut trace = Trace::new();
    for (_, key, is_from_tree, sizes, nanoseconds) in launches {
        let [registers, gx, gy, gz, bx, by, bz, dynamic_shared] = sizes.map(|size| size as u32);
        let shape = Shape {
            grid: [gx, gy, gz],
            block: [bx, by, bz],
            dynamic_shared,
        };
        let ran = trace.entry(key).or_default();
        ran.registers.insert(registers);
        ran.is_foreign |= !is_from_tree;
        ran.times.entry(shape).or_default().push(nanoseconds);
    }
    trace
}

fn numbers<const N: usize>(line: &str) -> Option<[u64; N]> {
    let all: Option<Vec<u64>> = line.split(' ').map(|word| word.parse().ok()).collect();
    all?.try_into().ok()
}

fn kernel(line: &str) -> Option<(u64, (Text, bool))> {
    let (id, rest) = line.split_once(' ')?;
    let (is_from_tree, symbol) = rest.split_once(' ')?;
    Some((
        id.parse().ok()?,
        (names::stable(symbol).into(), is_from_tree == "1"),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn processes_are_joined_in_order_of_time_and_a_cut_line_is_left_out() {
        let first = "kernel 0 1 _Z1kPf\nlaunch 0 0 32 8 1 1 64 2 1 0 500 700\ndevice 0 9 0\nlaunch 0 0 32 8 1 1 64 2 1 0 900 99";
        let second = "device 3 9 0\nkernel 7 0 _Z1kPf\nlaunch 7 3 32 8 1 1 64 2 1 0 100 400\n";
        let trace = read([first, second]);
        let ran = &trace[&("k(float*)".into(), 90)];
        assert_eq!(Vec::from_iter(ran.times.values()), [&[300, 200]]);
        assert!(ran.is_foreign && ran.times.keys().all(|shape| shape.threads() == 128));
    }
}
