//! The rules that protect a user: caps, quiet hours and opt-outs.

mod caps;
mod local_time;
mod settings;
mod stamp;

pub use caps::{Cap, Caps, Excess, Per, Window};
pub use local_time::{QuietHours, TimeOfDay, Zone};
pub use settings::{OptOut, Settings, SettingsPatch};
pub use stamp::{NameHash, Origin, Stamp};
