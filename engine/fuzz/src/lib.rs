//! Each target decodes arbitrary bytes, and uses the result as the engine would. A decoder may refuse
//! them, and must not panic, hang, or allocate out of all proportion.

#[cfg(test)]
mod finds;
mod frames;
mod ledger;
mod requests;
mod samples;
mod setting;
mod stored;

use std::sync::LazyLock;

/// A dispatcher with its wheel takes about one.
const MOST_BYTES: u64 = 32 << 20;

#[derive(Clone, Copy)]
pub struct Target {
    pub name: &'static str,
    /// Returns whether the input was taken.
    take: fn(&[u8]) -> bool,
    /// Inputs that it takes, for the fuzzer to start from.
    pub samples: fn() -> Vec<Vec<u8>>,
}

pub const TARGETS: [Target; 8] = [
    Target { name: "messages", take: requests::messages, samples: samples::messages },
    Target { name: "campaign", take: requests::campaign, samples: samples::campaigns },
    Target { name: "gorush", take: requests::gorush, samples: samples::gorush },
    Target { name: "journal", take: stored::journal, samples: samples::journals },
    Target { name: "segment", take: stored::segment, samples: samples::segments },
    Target { name: "trace", take: stored::trace, samples: samples::trace_blocks },
    Target { name: "directive", take: stored::directive, samples: samples::directives },
    Target { name: "ledger", take: ledger::book, samples: samples::books },
];

pub static CHOSEN: LazyLock<Target> = LazyLock::new(|| {
    let name = std::env::var("DECODER").unwrap_or_default();
    let target = TARGETS.into_iter().find(|target| target.name == name);
    target.unwrap_or_else(|| panic!("set DECODER to one of {:?}", TARGETS.map(|it| it.name)))
});

impl Target {
    pub fn run(&self, input: &[u8]) {
        let peak = allocation_counter::measure(|| _ = (self.take)(input)).bytes_max;
        assert!(peak <= MOST_BYTES, "{} bytes of input took {peak} of memory", input.len());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_target_takes_its_samples() {
        for Target { name, take, samples } in TARGETS {
            let taken = Vec::from_iter(samples().iter().map(|sample| take(sample)));
            assert!(!taken.is_empty() && !taken.contains(&false), "{name}: {taken:?}");
        }
    }
}
