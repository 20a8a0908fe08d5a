//! The machine, and what `/proc` says about its processes.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use derive_more::{Add, Sum};
use procfs::process::{Process, Stat, Status};
use procfs::{CpuInfo, Current, CurrentSI, KernelStats, Meminfo};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub struct Hardware {
    pub cpu: Option<String>,
    /// Those that this process may use.
    pub cores: usize,
    pub memory_bytes: u64,
    pub kernel: String,
}

impl Hardware {
    pub fn detect() -> Result<Self> {
        Ok(Self {
            cpu: CpuInfo::current()?.model_name(0).map(str::to_owned),
            cores: std::thread::available_parallelism()?.get(),
            memory_bytes: Meminfo::current()?.mem_total,
            kernel: rustix::system::uname().release().to_string_lossy().into_owned(),
        })
    }
}

#[derive(Debug, Clone, Copy, Default, Add, Sum)]
pub struct Memory {
    pub resident_bytes: u64,
    /// The most since the process began.
    pub peak_bytes: u64,
}

pub fn memory(pid: u32) -> Result<Memory> {
    memory_in(&Process::new(pid as i32)?.status()?)
}

fn memory_in(status: &Status) -> Result<Memory> {
    let (resident, peak) = status.vmrss.zip(status.vmhwm).context("the process is ending")?;
    Ok(Memory { resident_bytes: resident * 1024, peak_bytes: peak * 1024 })
}

/// User and system time of all threads, those that ended included.
pub fn cpu_time(pid: u32) -> Result<Duration> {
    Ok(cpu_time_in(&Process::new(pid as i32)?.stat()?))
}

fn cpu_time_in(stat: &Stat) -> Duration {
    Duration::from_secs(stat.utime + stat.stime) / procfs::ticks_per_second() as u32
}

/// Time that the hypervisor kept from this machine, over all cores.
pub fn stolen_time() -> Result<Duration> {
    Ok(KernelStats::current()?.total.steal_duration().unwrap_or_default())
}

/// Threads and processes that this thread starts inherit it. An empty list changes nothing.
pub fn pin_thread(cpus: &[usize]) -> Result<()> {
    if cpus.is_empty() {
        return Ok(());
    }
    Ok(sched_setaffinity(None, &usable_cpus(cpus)?)?)
}

pub fn usable_cpus(cpus: &[usize]) -> Result<CpuSet> {
    let (allowed, mut set) = (sched_getaffinity(None)?, CpuSet::new());
    for &cpu in cpus {
        ensure!(cpu < CpuSet::MAX_CPU && allowed.is_set(cpu), "this process cannot use CPU {cpu}");
        set.set(cpu);
    }
    Ok(set)
}

#[cfg(test)]
mod tests {
    use rustix::time::{ClockId, clock_gettime};

    use super::*;

    #[test]
    fn cpu_time_is_that_of_the_kernels_clock_for_the_process() {
        let clock = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap();
        while clock() < Duration::from_millis(200) {}
        let (before, read, after) = (clock(), cpu_time(std::process::id()).unwrap(), clock());
        let ticks = Duration::from_millis(100);
        assert!((before - ticks..=after + ticks).contains(&read), "{read:?} of {after:?}");
    }

    #[test]
    fn cpu_time_is_user_plus_system_without_that_of_children() {
        let (mut stat, second) =
            (Process::myself().unwrap().stat().unwrap(), procfs::ticks_per_second());
        (stat.utime, stat.stime, stat.cutime, stat.cstime) = (2 * second, second / 2, 900, 900);
        assert_eq!(cpu_time_in(&stat), Duration::from_millis(2500));
    }

    #[test]
    fn memory_is_read_as_kibibytes_and_a_process_that_is_ending_has_none() {
        let mut status = Process::myself().unwrap().status().unwrap();
        (status.vmrss, status.vmhwm) = (Some(3), Some(12));
        let Memory { resident_bytes, peak_bytes } = memory_in(&status).unwrap();
        assert_eq!((resident_bytes, peak_bytes), (3072, 12_288));
        status.vmrss = None;
        assert_eq!(memory_in(&status).unwrap_err().to_string(), "the process is ending");
    }

    #[test]
    fn memory_is_in_bytes() {
        let held = std::hint::black_box(vec![1_u8; 32 << 20]);
        let Memory { resident_bytes, peak_bytes } = memory(std::process::id()).unwrap();
        let machine_bytes = Hardware::detect().unwrap().memory_bytes;
        assert!([held.len() as u64, resident_bytes, peak_bytes, machine_bytes].is_sorted());
    }
}
