//! The promises while nodes, servers and disks fail.

mod backup;
mod disk;
mod moves;
mod outages;
