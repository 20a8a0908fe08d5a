//! What a user has chosen.

use serde::{Deserialize, Serialize};

use super::{QuietHours, Zone};
use crate::device::DeviceChange;
use crate::user::Registration;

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
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SettingsPatch {
    pub zone: Option<Option<Zone>>,
    pub quiet_hours: Option<Option<QuietHours>>,
    pub opted_out_scenes: Option<Vec<String>>,
    pub opted_out_tenants: Option<Vec<String>>,
    /// These two are kept apart from the settings.
    pub devices: Option<DeviceChange>,
    pub registration: Option<Registration>,
}

impl Settings {
    pub fn apply(&mut self, patch: SettingsPatch) {
        if let Some(zone) = patch.zone {
            self.zone = zone;
        }
        if let Some(quiet_hours) = patch.quiet_hours {
            self.quiet_hours = quiet_hours;
        }
        let old = *self.opt_out.take().unwrap_or_default();
        let opt_out = OptOut {
            scenes: patch.opted_out_scenes.unwrap_or(old.scenes),
            tenants: patch.opted_out_tenants.unwrap_or(old.tenants),
        };
        self.opt_out = (opt_out != OptOut::default()).then(|| Box::new(opt_out));
    }
}
