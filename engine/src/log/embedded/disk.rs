//! Watches the data folder's free space. Intake stops before the disk is full, so that there is still
//! room to commit deliveries, which is what frees the logs.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use corelane_core::Lane;

use crate::log::LogError;

const INTERVAL: Duration = Duration::from_millis(50);
const USUAL_RESERVE_BYTES: u64 = 256 << 20;

/// Until it is watched, it has room for all.
#[derive(Default)]
pub struct Disk {
    free_bytes: AtomicU64,
    reserve_bytes: AtomicU64,
}

impl Disk {
    /// The thread ends with the process.
    pub fn watch(
        self: &Arc<Self>,
        folder: &Path,
        reserve_bytes: Option<u64>,
    ) -> std::io::Result<()> {
        let space = rustix::fs::statvfs(folder)?;
        let usual_bytes = USUAL_RESERVE_BYTES.min(space.f_blocks * space.f_frsize / 4);
        self.free_bytes.store(space.f_bavail * space.f_frsize, Ordering::Relaxed);
        self.reserve_bytes.store(reserve_bytes.unwrap_or(usual_bytes), Ordering::Relaxed);
        let (disk, folder): (Weak<Disk>, _) = (Arc::downgrade(self), folder.to_owned());
        std::thread::Builder::new().name("disk".into()).spawn(move || {
            let mut had_room = true;
            while let Some(disk) = disk.upgrade() {
                if let Ok(space) = rustix::fs::statvfs(&folder) {
                    disk.free_bytes.store(space.f_bavail * space.f_frsize, Ordering::Relaxed);
                }
                let room = disk.check_room(Lane::Bulk);
                match (std::mem::replace(&mut had_room, room.is_ok()), room) {
                    (true, Err(error)) => tracing::error!("{error}; new messages are refused"),
                    (false, Ok(())) => tracing::info!("the disk has room again"),
                    _ => {}
                }
                std::thread::sleep(INTERVAL);
            }
        })?;
        Ok(())
    }

    /// Absent where the node keeps nothing on its disk.
    pub fn free_bytes(&self) -> Option<u64> {
        let is_watched = self.reserve_bytes.load(Ordering::Relaxed) > 0;
        is_watched.then(|| self.free_bytes.load(Ordering::Relaxed))
    }

    /// `critical` may use half of the reserve, so that a flood cannot shut it out.
    pub fn check_room(&self, lane: Lane) -> Result<(), LogError> {
        let reserve_bytes = self.reserve_bytes.load(Ordering::Relaxed);
        let least_bytes = if lane == Lane::Critical { reserve_bytes / 2 } else { reserve_bytes };
        if self.free_bytes.load(Ordering::Relaxed) >= least_bytes {
            return Ok(());
        }
        let least = bytesize::ByteSize(least_bytes);
        Err(LogError(format!("the disk is nearly full: less than {least} is free")))
    }
}
