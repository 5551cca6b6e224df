//! A job's view of each channel's return, read from the table that it declares.

use std::collections::BTreeMap;

use marketkit_core::prelude::*;
use marketkit_project::Job;
use marketkit_project::config::ReturnsSpec;
use marketkit_report::{ChannelReturn, ReturnsView, channel_key};

use crate::run::Run;

pub(super) fn view(run: &Run) -> Result<Option<ReturnsView>> {
    let Some(spec) = &run.job.file.returns else {
        return Ok(None);
    };
    let Some(parts) = run.catalogue().current(&spec.table)? else {
        return Ok(None);
    };
    read(spec, run.store.files.scan(&parts)?, &run.context)
        .map(Some)
        .map_err(|error| run.job.locate_returns(error))
}

/// Refuses a table that lacks what the view needs, from the `schemas` alone.
pub(crate) fn check_returns(
    job: &Job,
    schemas: &BTreeMap<String, Schema>,
    context: &Context,
) -> Result<()> {
    let Some((spec, schema)) = job
        .file
        .returns
        .as_ref()
        .and_then(|spec| Some((spec, schemas.get(&spec.table)?)))
    else {
        return Ok(());
    };
    read(spec, DataFrame::empty_with_schema(schema).lazy(), context)
        .map(drop)
        .map_err(|error| job.locate_returns(error))
}

fn read(spec: &ReturnsSpec, rows: LazyFrame, context: &Context) -> Result<ReturnsView> {
    let needed = [
        ("channel", FieldType::Text),
        ("spend", FieldType::Float),
        ("roas", FieldType::Float),
    ];
    let optional = [
        ("lower", FieldType::Float),
        ("upper", FieldType::Float),
        ("first_day", FieldType::Timestamp),
        ("last_day", FieldType::Timestamp),
        ("currency", FieldType::Text),
        ("unit", FieldType::Text),
        ("note", FieldType::Text),
    ];
    let field = |(name, kind): (&str, FieldType)| Field::new(name, kind);
    let fields: Vec<Field> = needed
        .map(field)
        .into_iter()
        .chain(optional.map(|own| field(own).optional()))
        .collect();
    let rows = frame::collect(typed_fields(rows, &fields, context.timezone)?)?;

    let (names, notes) = (
        frame::texts(&rows, "channel")?,
        frame::texts(&rows, "note")?,
    );
    let (spend, figures) = (
        frame::floats(&rows, "spend")?,
        frame::floats(&rows, "roas")?,
    );
    let (lower, upper) = (
        frame::floats(&rows, "lower")?,
        frame::floats(&rows, "upper")?,
    );
    let (first, last) = (
        frame::days(&rows, "first_day")?,
        frame::days(&rows, "last_day")?,
    );
    let day = |number: Option<i32>| calendar::day_from_number(number?);
    let channel = |row: usize| {
        let name = names[row]?;
        let mapped = spec
            .channels
            .iter()
            .find(|(from, _)| channel_key(from) == channel_key(name));
        Some(ChannelReturn {
            channel: mapped.map_or(name, |(_, to)| to).into(),
            mapped_from: mapped.map(|_| name.into()),
            spend: spend[row],
            figure: figures[row],
            interval: lower[row].zip(upper[row]),
            period: day(first[row]).zip(day(last[row])),
            note: notes[row].map(str::to_owned),
        })
    };
    let mut channels: Vec<ChannelReturn> = (0..rows.height()).filter_map(channel).collect();
    channels.sort_by(|a, b| (&a.channel, &a.mapped_from).cmp(&(&b.channel, &b.mapped_from)));
    let mut notes: Vec<String> = (0..rows.height())
        .filter(|&row| names[row].is_none())
        .filter_map(|row| notes[row].map(str::to_owned))
        .collect();
    notes.sort();
    let of_all = |name: &str| {
        frame::texts(&rows, name).map(|texts| texts.into_iter().flatten().min().map(str::to_owned))
    };
    Ok(ReturnsView {
        label: spec.label.clone(),
        counts: spec.counts.clone(),
        interval: spec.interval.clone(),
        currency: of_all("currency")?.or_else(|| context.currency.clone()),
        unit: of_all("unit")?,
        notes,
        channels,
    })
}
