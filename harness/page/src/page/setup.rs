//! What was run, and on what.

use maud::{Markup, html};

use crate::saved::{Hardware, Run};
use crate::section::{Section, Target, distinct};
use crate::units::{self, or_missing};

pub fn facts(section: &Section) -> Markup {
    html! {
        dl {
            (fact(section, "Hardware", |run| run.hardware.as_ref().map(hardware)))
            (fact(section, "Versions", versions))
            (fact(section, "Commit", |run| run.commit.clone()))
            (fact(section, "Intake", |run| run.intake.clone()))
            @let seeds = distinct(section.runs().filter_map(|run| run.seed.map(|seed| seed.to_string())));
            @if !seeds.is_empty() { dt { "Seed" } dd { (seeds.join(", ")) } }
            dt { "Command" }
            dd { @for command in distinct(section.runs().map(|run| &run.command)) { div { code { (shell_line(command)) } } } }
        }
        @for target in section.targets.iter().filter(|target| mixes_conditions(target)) {
            p.bad { "The runs of " (target.name) " differ in scenario settings, commit or hardware, so they are not repeats of one measurement." }
        }
    }
}

/// Each distinct value, with its targets where they do not all agree.
fn fact(section: &Section, name: &str, value_of: fn(&Run) -> Option<String>) -> Markup {
    let values = distinct(section.runs().map(value_of));
    let holders = |value: &Option<String>| {
        distinct(section.runs().filter(|run| value_of(run) == *value).map(Run::name)).join(", ")
    };
    html! {
        dt { (name) }
        dd {
            @for value in &values {
                div {
                    @if values.len() > 1 && section.targets.len() > 1 { b { (holders(value)) ": " } }
                    (value.as_deref().unwrap_or("not recorded"))
                }
            }
        }
    }
}

fn hardware(hardware: &Hardware) -> String {
    format!(
        "{}, {} cores, {}, kernel {}",
        hardware.cpu.as_deref().unwrap_or("unknown CPU"),
        or_missing(hardware.cores, units::count),
        or_missing(hardware.memory_bytes, units::bytes),
        hardware.kernel.as_deref().unwrap_or("unknown"),
    )
}

fn versions(run: &Run) -> Option<String> {
    let known = run
        .versions
        .iter()
        .filter_map(|(name, version)| Some(format!("{name} {}", version.as_ref()?)));
    known.reduce(|list, version| format!("{list} · {version}"))
}

/// Quoted so that it can be pasted.
fn shell_line(command: &[String]) -> String {
    let plain = |c: char| c.is_alphanumeric() || "-_./=:,+@".contains(c);
    let quoted = command.iter().map(|word| {
        if !word.is_empty() && word.chars().all(plain) {
            word.clone()
        } else {
            format!("'{}'", word.replace('\'', r"'\''"))
        }
    });
    quoted.collect::<Vec<_>>().join(" ")
}

fn mixes_conditions(target: &Target) -> bool {
    let conditions = |run: &Run| {
        let mut definition = run.definition.clone();
        definition.remove("seed");
        (definition, run.commit.clone(), run.hardware.as_ref().map(hardware))
    };
    let usual = conditions(target.median());
    target.runs.iter().any(|run| conditions(run) != usual)
}
