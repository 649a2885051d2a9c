//! Whether a function asks how much shared memory the device has, and so may choose a launch by it.

use std::cell::Cell;

use super::value::Value;

/// As `cudaDeviceAttr`s: the compute capability, and the most shared bytes of an SM and of a block.
const QUERIES: [u64; 4] = [75, 76, 81, 97];
/// Their places in a `cudaDeviceProp`, in CUDA 12 or 13.
const PLACES: [u64; 6] = [360, 364, 624, 640, 672, 696];

#[derive(Default)]
pub struct Device {
    /// The address of each `cudaDeviceProp` that was filled.
    properties: Vec<Value>,
    is_asked: Cell<bool>,
}

impl Device {
    pub fn is_asked(&self) -> bool {
        self.is_asked.get()
    }

    fn ask_if(&self, is_asked: bool) {
        self.is_asked.set(self.is_asked() || is_asked);
    }

    pub fn query(&self, attribute: Option<u64>) {
        self.ask_if(attribute.is_none_or(|id| QUERIES.contains(&id)));
    }

    pub fn fill(&mut self, address: Value) {
        if !matches!(address, Value::Stack(_)) && !address.is_named() {
            self.ask_if(true);
        } else if !self.properties.contains(&address) {
            self.properties.push(address);
        }
    }

    pub fn copy(&mut self, to: Value, from: Value) {
        if self.properties.contains(&from) {
            self.fill(to);
        }
    }

    /// Code that is not followed gets this value.
    pub fn hand_over(&self, value: Value) {
        self.ask_if(self.properties.contains(&value));
    }

    /// `before` gives the address that lies some bytes before the one that is read.
    pub fn read(&self, before: impl Fn(u64) -> Value) {
        let is_of = |start: &Value| PLACES.iter().any(|&place| before(place) == *start);
        self.ask_if(self.properties.iter().any(is_of));
    }
}
