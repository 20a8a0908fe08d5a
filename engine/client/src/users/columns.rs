//! Turns a row of a table into a user as `POST /v1/users` takes it.

use anyhow::{Context, Result, bail, ensure};
use corelane_csv::{is_one_of, plain_name, quoted, without_apostrophe};
use serde_json::{Map, Value, json};

use super::cell;
use crate::users_file::{Header, Rows};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Locale,
    Tags,
    Timezone,
    QuietHours,
    QuietStart,
    QuietEnd,
    OptOut,
    Scenes,
    Tenants,
    Channel,
    Token,
    Devices,
}

/// The plain names of each kind's headings.
const HEADINGS: [(Kind, &str); 12] = [
    (Kind::Locale, "locale language lang languagecode languagetag preferredlanguage"),
    (Kind::Tags, "tags tag labels segments"),
    (Kind::Timezone, "timezone tz timezoneid timezonename ianatimezone"),
    (Kind::QuietHours, "quiethours quiettime quiet donotdisturb dnd"),
    (Kind::QuietStart, "quiethoursstart quietstart quiethoursfrom quietfrom"),
    (Kind::QuietEnd, "quiethoursend quietend quiethoursto quietto quiethoursuntil quietuntil"),
    (Kind::OptOut, "optout optouts optedout unsubscribed"),
    (Kind::Scenes, "optoutscenes optoutscene optedoutscenes"),
    (Kind::Tenants, "optouttenants optouttenant optedouttenants"),
    (Kind::Channel, "channel devicechannel"),
    (Kind::Token, "token devicetoken pushtoken registrationtoken apnstoken fcmtoken"),
    (Kind::Devices, "devices"),
];

#[derive(Default, clap::Args)]
#[command(next_help_heading = "With a CSV file")]
pub struct TableOptions {
    /// The column of the users [default: user]
    #[arg(long, value_name = "NAME")]
    pub user_column: Option<String>,
    /// The channel of the tokens whose row names none
    #[arg(long)]
    pub channel: Option<String>,
    /// An empty cell clears its setting [default: it keeps it]
    #[arg(long)]
    pub clear_empty: bool,
}

pub struct Columns<'a> {
    known: Vec<(Kind, usize)>,
    /// Quoted headings.
    pub ignored: Vec<String>,
    options: &'a TableOptions,
}

fn kind_of(heading: &str) -> Option<Kind> {
    let name = plain_name(heading);
    let is_numbered_tag = name.trim_end_matches(|c: char| c.is_ascii_digit()) == "tag";
    let found = HEADINGS.iter().find(|(_, names)| names.split(' ').any(|known| known == name));
    found.map(|(kind, _)| *kind).or(is_numbered_tag.then_some(Kind::Tags))
}

impl<'a> Columns<'a> {
    pub fn new(header: &Header, options: &'a TableOptions) -> Result<Columns<'a>> {
        let mut columns = Columns { known: Vec::new(), ignored: Vec::new(), options };
        for (index, heading) in header.names.iter().enumerate() {
            match kind_of(heading) {
                _ if index == header.user || heading.is_empty() => {}
                None => columns.ignored.push(quoted(heading)),
                Some(kind) => {
                    if let Some(other) = columns.index_of(kind).filter(|_| kind != Kind::Tags) {
                        let (other, heading) = (quoted(header.names.get(other)), quoted(heading));
                        bail!("{other} and {heading} are the same setting; remove or rename one");
                    }
                    columns.known.push((kind, index));
                }
            }
        }
        let has = |kind| columns.index_of(kind).is_some();
        ensure!(
            has(Kind::QuietStart) == has(Kind::QuietEnd)
                && !(has(Kind::QuietStart) && has(Kind::QuietHours)),
            "give quiet hours in one column, `quiet_hours`, or in `quiet_start` and `quiet_end`"
        );
        ensure!(
            has(Kind::Token) || !(has(Kind::Channel) || options.channel.is_some()),
            "there is a channel, but no column of tokens; call that column `token`"
        );
        Ok(columns)
    }

    fn index_of(&self, wanted: Kind) -> Option<usize> {
        self.known.iter().find(|(kind, _)| *kind == wanted).map(|(_, index)| *index)
    }

    /// A row that `continues` the user of the row above never clears what that one has set.
    pub fn user(&self, row: &Rows, continues: bool) -> Result<Map<String, Value>> {
        let mut user = Map::new();
        user.insert("user".into(), row.user().into());
        if self.options.clear_empty && !continues {
            self.known.iter().for_each(|(kind, _)| clear(&mut user, *kind));
        }
        for &(kind, index) in &self.known {
            if let Some(cell) = filled(row, index) {
                let heading = || quoted(row.header.names.get(index));
                self.set(&mut user, kind, cell, row).with_context(heading)?;
            }
        }
        Ok(user)
    }

    fn set(&self, user: &mut Map<String, Value>, kind: Kind, cell: &str, row: &Rows) -> Result<()> {
        let other = |kind| filled(row, self.index_of(kind)?);
        let span = |start, end| json!({ "start": cell::time_of_day(start), "end": cell::time_of_day(end) });
        match kind {
            Kind::Locale => *slot(user, "locale") = cell::text(cell)?.into(),
            Kind::Timezone => *slot(user, "timezone") = cell::text(cell)?.into(),
            Kind::Tags => match slot(user, "tags") {
                Value::Array(tags) => tags.extend(cell::list(cell)?.into_iter().map(Value::from)),
                tags => *tags = cell::list(cell)?.into(),
            },
            Kind::QuietHours => {
                let ends =
                    cell.split_once(['-', '–', '—', '~']).or_else(|| cell.split_once(" to "));
                *slot(user, "quiet_hours") = ends.map_or(cell.into(), |ends| span(ends.0, ends.1));
            }
            Kind::QuietStart | Kind::QuietEnd => {
                let ends = other(Kind::QuietStart).zip(other(Kind::QuietEnd));
                let (start, end) = ends.context("quiet hours need both a start and an end")?;
                *slot(user, "quiet_hours") = span(start, end);
            }
            Kind::OptOut if is_one_of(cell, &["false", "f", "no", "n", "0"]) => {}
            Kind::OptOut => {
                let lists: Map<String, Value> =
                    serde_json::from_str(cell).ok().with_context(|| {
                        format!(
                            "{} does not say what the user opted out of; list scenes in a column \
                         `opt_out_scenes`, and tenants in `opt_out_tenants`",
                            quoted(cell)
                        )
                    })?;
                lists.into_iter().for_each(|(name, list)| slot(user, "opt_out")[name] = list);
            }
            Kind::Scenes => slot(user, "opt_out")["scenes"] = cell::list(cell)?.into(),
            Kind::Tenants => slot(user, "opt_out")["tenants"] = cell::list(cell)?.into(),
            Kind::Channel => {}
            Kind::Token => {
                let channel = other(Kind::Channel).or(self.options.channel.as_deref());
                let channel = channel.context(
                    "it has no channel; give it in a column `channel`, or with --channel",
                )?;
                *slot(user, "device") =
                    json!({ "channel": cell::text(channel)?, "token": cell::text(cell)? });
            }
            Kind::Devices => {
                let devices: Vec<Value> = serde_json::from_str(cell).ok().context(
                    "it must be a JSON array; or give each device a row, with `channel` and `token`",
                )?;
                *slot(user, "devices") = devices.into();
            }
        }
        Ok(())
    }
}

fn filled(row: &Rows, index: usize) -> Option<&str> {
    Some(without_apostrophe(row.cells.get(index))).filter(|cell| !cell::is_empty(cell))
}

fn slot<'a>(user: &'a mut Map<String, Value>, name: &str) -> &'a mut Value {
    user.entry(name).or_insert(Value::Null)
}

fn clear(user: &mut Map<String, Value>, kind: Kind) {
    let name = match kind {
        Kind::Locale => "locale",
        Kind::Tags => "tags",
        Kind::Timezone => "timezone",
        Kind::QuietHours | Kind::QuietStart | Kind::QuietEnd => "quiet_hours",
        Kind::OptOut => "opt_out",
        Kind::Devices => "devices",
        Kind::Scenes => return slot(user, "opt_out")["scenes"] = Value::Null,
        Kind::Tenants => return slot(user, "opt_out")["tenants"] = Value::Null,
        // A row adds a device, and never removes one.
        Kind::Channel | Kind::Token => return,
    };
    *slot(user, name) = Value::Null;
}
