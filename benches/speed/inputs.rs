//! Logs of any size. Each public function gives the lines of one row.

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Old,
    New,
}

impl Side {
    fn pick<T>(self, old: T, new: T) -> T {
        if self == Self::Old { old } else { new }
    }
}

fn record(symbol: &str, arch: u32, registers: u32, shared: u32) -> String {
    format!(
        "ptxas info    : Compiling entry function '{symbol}' for 'sm_{arch}'\n\
         {}\
         ptxas info    : Used {registers} registers, used 1 barriers, {shared} bytes smem, 384 bytes cmem[0]\n\
         ptxas info    : Compile time = 21.040 ms\n",
        frame(symbol, 0)
    )
}

fn frame(symbol: &str, spilled: u32) -> String {
    format!(
        "ptxas info    : Function properties for {symbol}\n    \
         {spilled} bytes stack frame, {spilled} bytes spill stores, {spilled} bytes spill loads\n"
    )
}

/// Which template a kernel is of, and its first argument.
pub fn template_and_tile(kernel: u32) -> (u32, u32) {
    (kernel % 100, kernel / 200)
}

/// Distinct template kernels on two architectures, about 400 bytes a row.
fn attention(row: u32, namespace: &str, added: &str, rise: u32) -> String {
    let kernel = row / 2;
    let (template, tile) = template_and_tile(kernel);
    let element = ["f", "6__half"][(kernel / 100 % 2) as usize];
    let symbol = format!(
        "_ZN5{namespace}12attention_{template:02}ILi{tile}ELi64E{element}Lb0E{added}EEvPKT1_PS1_iiif"
    );
    record(&symbol, 80 + row % 2 * 10, 16 + kernel % 49 + rise, 256)
}

pub fn unchanged(row: u32, _: Side) -> String {
    attention(row, "flash", "", 0)
}

pub fn regressed(row: u32, side: Side) -> String {
    attention(row, "flash", "", side.pick(0, 64))
}

/// In another namespace and with one more template argument, which is among the last pairings to be tried.
pub fn renamed(row: u32, side: Side) -> String {
    attention(row, side.pick("flash", "fused"), side.pick("", "Lb1E"), 0)
}

/// Instances of one template with equal figures, which gain an argument. The tenth that sort first are removed.
pub fn renamed_and_removed(row: u32, side: Side) -> String {
    let first = if row.is_multiple_of(10) { 1 } else { 2 };
    let symbol = format!("_Z4stepILi{first}ELi{row}E{}EvPf", side.pick("", "Lb1E"));
    match (side, first) {
        (Side::New, 1) => String::new(),
        _ => record(&symbol, 80, 32, 0),
    }
}

/// Overloads of one function, which all gain a parameter.
pub fn overloads(row: u32, side: Side) -> String {
    let symbol = format!("_Z4stepP7T{row:06}{}", side.pick("", "i"));
    record(&symbol, 80, 16 + row % 97, 0)
}

/// Lambdas of one function, whose numbers all shift by one.
pub fn lambdas(row: u32, side: Side) -> String {
    let symbol = format!("_Z4eachIZ4mainEUliE{}_EvT_", row + side.pick(0, 1));
    record(&symbol, 80, 16 + row % 97, 0)
}

/// OpenMP regions of one routine, whose lines all move.
pub fn regions(row: u32, side: Side) -> String {
    let symbol = format!("__omp_offloading_10_2a_solve_l{}", row + side.pick(1, 9));
    record(&symbol, 80, 16 + row % 97, 0)
}

/// Kernels of one name, which all gain a register, and one more of them.
pub fn namesakes(row: u32, side: Side) -> String {
    let one = |registers| record("_Z4stepPf", 80, registers, row);
    let added = (row == 0 && side == Side::New).then(|| one(31));
    one(side.pick(16, 17) + row % 8) + &added.unwrap_or_default()
}

/// Kernels of one name, which moves to a namespace and loses every other one.
pub fn renamed_namesakes(row: u32, side: Side) -> String {
    let symbol = side.pick("_Z4stepPf", "_ZN5fused4stepEPf");
    record(symbol, 80, 16, side.pick(row, row / 2 * 2))
}

/// Kernels of one name, each with figures of its own from a device link.
pub fn linked_namesakes(row: u32, side: Side) -> String {
    format!(
        "{}nvlink info    : Function properties for '_Z4stepPf':\n\
         nvlink info    : used {} registers, used 1 barriers, 0 stack, {row} bytes smem, 384 bytes cmem[0], 0 bytes lmem\n",
        record("_Z4stepPf", 80, 16, 0),
        side.pick(24, 25)
    )
}

/// Device functions of one name, which all spill more.
pub fn spilling_namesakes(row: u32, side: Side) -> String {
    let kernel = (row == 0).then(|| record("_Z4stepPf", 80, 32, 0));
    kernel.unwrap_or_default() + &frame("_Z6helperPf", 8 * row + side.pick(4, 8))
}
