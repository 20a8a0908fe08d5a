//! Latency by percentile: each lane over the whole run, and the critical lane in each measured phase.

use maud::html;

use super::axis::Axis;
use super::panel::{Panel, Plot, Shape, Trace, points, traces};
use super::{Figure, Layout};
use crate::saved::{LANES, Lane};
use crate::section::Section;

const HEIGHT: f64 = 190.0;

pub fn figure(section: &Section) -> Figure {
    let lanes = LANES.map(|lane| {
        (format!("{lane}, whole run"), traces(section, |run| curve(run.lanes.get(lane)?)))
    });
    let phases: Vec<_> = (section.measured_phases().into_iter())
        .map(|name| {
            (
                format!("critical in {name}"),
                traces(section, |run| curve(run.phase(name)?.critical()?)),
            )
        })
        .collect();
    let mut panels: Vec<_> = lanes.chunks(1).flat_map(on_shared_axes).collect();
    // The same axes for all phases, so that what the load does to the lane shows at a glance.
    if phases.len() > 1 {
        panels.extend(on_shared_axes(&phases));
    }
    Figure {
        title: "Latency by percentile",
        caption: "From the intended send time to the sink. A curve ends at its maximum.".to_owned(),
        if_empty: "No message was measured.",
        layout: Layout::Grid,
        panels,
    }
}

fn on_shared_axes(plots: &[(String, Vec<Trace>)]) -> Vec<Panel> {
    let all = || plots.iter().flat_map(|(_, traces)| points(traces));
    let x = Axis::nines(all().map(|(nines, _)| nines).fold(0.0, f64::max));
    let y = Axis::latency(all().map(|(_, us)| us));
    let plot = Plot { x: &x, y: &y, height: HEIGHT };
    let filled = plots.iter().filter(|(_, traces)| !traces.is_empty());
    filled.map(|(title, traces)| plot.panel(title.clone(), &html! {}, traces)).collect()
}

fn curve(lane: &Lane) -> Option<Shape> {
    // The maximum of n samples is the percentile 1 - 1/n. Nothing is known beyond it.
    let last_nines = lane.delivered?.max(1.0).log10();
    let place = |(percentile, us): (f64, f64)| {
        let nines = -(1.0 - percentile.clamp(0.0, 100.0) / 100.0).log10();
        (nines.min(last_nines), us)
    };
    let line: Vec<_> = lane.percentiles.iter().copied().map(place).collect();
    if let Some(&maximum) = line.last() {
        return Some(Shape { stretches: vec![line], dots: vec![maximum] });
    }
    // An older result has only these, so each gets a dot: the line between them is not data.
    let known = [
        (50.0, lane.p50_us),
        (90.0, lane.p90_us),
        (99.0, lane.p99_us),
        (99.9, lane.p999_us),
        (100.0, lane.max_us),
    ];
    let dots: Vec<_> =
        known.into_iter().filter_map(|(percentile, us)| Some(place((percentile, us?)))).collect();
    (!dots.is_empty()).then(|| Shape { stretches: vec![dots.clone()], dots })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_curve_ends_where_its_samples_do() {
        let saved =
            r#"{"delivered": 1000, "percentiles": [[0, 1], [99, 2], [99.999, 3], [100, 3]]}"#;
        let shape = curve(&serde_json::from_str(saved).unwrap()).unwrap();
        let nines: Vec<_> =
            shape.stretches[0].iter().map(|(nines, _)| (nines * 1e6).round() / 1e6).collect();
        assert_eq!(nines, [0.0, 2.0, 3.0, 3.0]);
    }
}
