//! One message's trace for a person to read.

use super::page::Traced;
use crate::terminal::escaped;

/// Ends with a line break, which leaves an empty line between messages.
pub fn of(message: &Traced) -> String {
    let reason = message.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
    let labels = [
        ("lane", Some(&message.lane)),
        ("tenant", message.tenant.as_ref()),
        ("channel", message.channel.as_ref()),
        ("campaign", message.campaign.as_ref()),
        ("scene", message.scene.as_ref()),
    ];
    let labels: Vec<String> =
        labels.iter().filter_map(|&(name, value)| Some(format!("{name} {}", value?))).collect();
    let mut lines = vec![
        format!("{}: {}{reason}", message.id, message.status),
        format!("  {}", labels.join(", ")),
    ];
    let width = message.events.iter().map(|step| step.event.len()).max().unwrap_or(0);
    lines.extend(message.events.iter().map(|step| match &step.detail {
        Some(detail) => format!("  {}  {:width$}  {detail}", step.at, step.event),
        None => format!("  {}  {}", step.at, step.event),
    }));
    lines.iter().map(|line| escaped(line) + "\n").collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_step_has_one_line_whatever_its_text() {
        let message = json!({
            "id": "a\x1b[2J", "tenant": "shop", "lane": "bulk", "campaign": "x\ny",
            "accepted_at": "T1", "status": "capped", "reason": "weekly",
            "events": [
                { "at": "T1", "event": "accepted" },
                { "at": "T2", "event": "capped", "detail": "weekly\r" },
            ],
        });
        let timeline = of(&serde_json::from_value(message).unwrap());
        let expected = [
            r"a\u001b[2J: capped (weekly)",
            r"  lane bulk, tenant shop, campaign x\u000ay",
            r"  T1  accepted",
            r"  T2  capped    weekly\u000d",
        ];
        assert_eq!(timeline.lines().collect::<Vec<_>>(), expected);
    }
}
