use std::io::Write;
use std::ops::Range;
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering};

use clap::Parser;
use corelane_sim::{Narrator, Sight, Sights, run};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// For the panic hook, since a release build does not unwind.
static SEED: AtomicU64 = AtomicU64::new(0);

/// Runs a cluster through seeded faults in virtual time, and checks Corelane's promises.
#[derive(Parser)]
#[group(required = true, multiple = false)]
struct Arguments {
    /// Run these seeds, such as 0..100000, and count what they reach
    #[arg(long, value_parser = parse_range)]
    seeds: Option<Range<u64>>,
    /// Run one seed, and print all that happens
    #[arg(long)]
    seed: Option<u64>,
}

fn parse_range(text: &str) -> Result<Range<u64>, &'static str> {
    let ends = text.split_once("..");
    let range = ends.and_then(|(from, to)| Some(from.parse().ok()?..to.parse().ok()?));
    range.filter(|range| !range.is_empty()).ok_or("give a range such as 0..1000, without its end")
}

/// Whoever reads the log may stop early, as `head` does.
fn print(line: String) {
    _ = writeln!(std::io::stdout(), "{line}");
}

fn main() -> ExitCode {
    let Arguments { seeds, seed } = Arguments::parse();
    let report_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report_panic(panic);
        eprintln!("seed {} panicked; replay it with --seed", SEED.load(Ordering::Relaxed));
    }));

    let (mut sights, mut runs, mut failures, mut virtual_ms) = (Sights::default(), 0, 0, 0);
    for number in seeds.into_iter().flatten().chain(seed) {
        SEED.store(number, Ordering::Relaxed);
        let report = run(number, seed.map(|_| Box::new(print) as Narrator));
        if let Some(violation) = report.violation {
            print(format!("seed {number}: {violation}"));
            failures += 1;
        }
        sights.add(&report.sights);
        (runs, virtual_ms) = (runs + 1, virtual_ms + report.virtual_ms);
    }
    if seed.is_none() {
        sights.iter().for_each(|(sight, count)| print(format!("{count:>12}  {sight:?}")));
    }
    let [handovers, releases, crashes] =
        [Sight::Handover, Sight::CleanRelease, Sight::Crash].map(|it| sights.get(it));
    let fences = [Sight::CommitFenced, Sight::BookFenced, Sight::ConfirmationFenced];
    let fences: u64 = fences.into_iter().map(|it| sights.get(it)).sum();
    print(format!(
        "{handovers} handovers, {releases} graceful releases, {crashes} crashes, {fences} fences"
    ));
    print(format!("{failures} of {runs} seeds failed, in {} s of virtual time", virtual_ms / 1000));
    if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
