//! Which geo tests calibrated which channel, as a table and in the report.

use marketkit_core::prelude::*;
use marketkit_core::words::{counted, figure, list};

use super::Calibration;
use crate::data::Panel;

impl Calibration<'_> {
    /// What follows `the`.
    fn name(&self, all: &[Calibration]) -> String {
        let test = self.read_out;
        let is_one_of_several = all
            .iter()
            .filter(|own| own.read_out.start == test.start)
            .count()
            > 1;
        let cell = test.cell.as_deref().filter(|_| is_one_of_several);
        let cell = cell.map_or(String::new(), |cell| {
            format!(" (cell {})", words::quoted(cell))
        });
        format!("geo test from {} to {}{cell}", test.start, test.end)
    }
}

pub(crate) fn table(panel: &Panel, all: &[Calibration]) -> Result<DataFrame> {
    let tests = all.iter().map(|own| own.read_out);
    let used = all.iter().map(|own| own.used.as_ref().ok());
    let channels = used.clone().zip(tests.clone()).map(|(used, test)| {
        used.map(|own| &panel.channels[own.channel].name)
            .or(test.channel.as_ref())
    });
    let notes = all.iter().map(|own| match &own.used {
        Ok(used) => {
            let doubt = used
                .rival
                .map(|own| format!("The spend suggests that it was of {}.", panel.label(own)));
            let notes = Vec::from_iter(used.notes.iter().cloned().chain(doubt));
            Some(notes.join(" ")).filter(|notes| !notes.is_empty())
        }
        Err(reason) => Some(format!("Left out: {reason}.")),
    });
    Ok(DataFrame::new_infer_height(vec![
        frame::optional_text_column("channel", channels),
        frame::optional_text_column("cell", tests.clone().map(|own| own.cell.as_ref())),
        frame::day_column(
            "start",
            tests.clone().map(|own| calendar::day_number(own.start)),
        ),
        frame::day_column(
            "end",
            tests.clone().map(|own| calendar::day_number(own.end)),
        ),
        frame::integer_column("geos", tests.map(|own| own.geos.len() as i64)),
        frame::flag_column("is_used", used.clone().map(|own| own.is_some())),
        frame::float_column("spend", used.clone().map(|own| Some(own?.spend))),
        frame::float_column("roas", used.map(|own| Some(own?.roas))),
        frame::optional_text_column("note", notes),
    ])?)
}

pub(crate) fn describe(panel: &Panel, all: &[Calibration], findings: &mut Findings) -> Result<()> {
    for channel in 0..panel.channels.len() {
        let tests = all.iter().filter_map(|own| {
            let used = own
                .used
                .as_ref()
                .ok()
                .filter(|used| used.channel == channel)?;
            let geos = Some(own.read_out.geos.len()).filter(|&geos| geos > 0);
            Some(format!(
                "the {}{}, which found a return of {}",
                own.name(all),
                geos.map_or(String::new(), |geos| format!(
                    " in {}",
                    counted(geos, "geo")
                )),
                figure(used.roas)
            ))
        });
        let tests: Vec<String> = tests.collect();
        if !tests.is_empty() {
            findings.headlines.push(format!(
                "{} is calibrated by {}.",
                panel.label(channel),
                list(tests)
            ));
        }
    }
    findings.warnings.extend(all.iter().filter_map(|own| {
        let reason = own.used.as_ref().err()?;
        Some(format!(
            "The {} does not calibrate the model: {reason}.",
            own.name(all)
        ))
    }));
    findings.warnings.extend(all.iter().filter_map(|own| {
        let used = own.used.as_ref().ok()?;
        Some(format!(
            "Check the setting `channel` of the {}. It calibrates {}, whose spend did not {} as the test says, while that of {} did.",
            own.name(all),
            panel.label(used.channel),
            if used.spend > 0.0 { "rise" } else { "fall" },
            panel.label(used.rival?)
        ))
    }));
    if !all.is_empty() {
        let caption = "The project's geo tests. The model must agree with each one that is used, within its error.";
        let chart = Chart::new(Kind::Table, "Tests that calibrate the model", caption)
            .show([
                "channel", "cell", "start", "end", "geos", "is_used", "spend", "roas", "note",
            ])
            .column("geos", "Geos", Format::Integer)
            .column("is_used", "Used", Format::Text)
            .column("spend", "Change in spend", Format::Money)
            .column("roas", "Return found", Format::Number);
        findings.exhibits.push(chart.draw(table(panel, all)?)?);
    }
    Ok(())
}
