//! What a user has chosen.

use serde::{Deserialize, Serialize};

use super::{QuietHours, Zone};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub zone: Option<Zone>,
    pub quiet_hours: Option<QuietHours>,
    /// Boxed, since few users have one.
    pub opt_out: Option<Box<OptOut>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OptOut {
    pub scenes: Vec<String>,
    pub tenants: Vec<String>,
}

/// Each field that is present replaces the setting, or with `Some(None)` clears it.
#[derive(Clone, Debug, Default)]
pub struct SettingsPatch {
    pub zone: Option<Option<Zone>>,
    pub quiet_hours: Option<Option<QuietHours>>,
    pub opt_out: Option<OptOut>,
}

impl SettingsPatch {
    pub fn erasing_all() -> SettingsPatch {
        SettingsPatch {
            zone: Some(None),
            quiet_hours: Some(None),
            opt_out: Some(OptOut::default()),
        }
    }
}

impl Settings {
    pub fn apply(&mut self, patch: SettingsPatch) {
        if let Some(zone) = patch.zone {
            self.zone = zone;
        }
        if let Some(quiet_hours) = patch.quiet_hours {
            self.quiet_hours = quiet_hours;
        }
        if let Some(opt_out) = patch.opt_out {
            self.opt_out = (opt_out != OptOut::default()).then(|| Box::new(opt_out));
        }
    }
}
