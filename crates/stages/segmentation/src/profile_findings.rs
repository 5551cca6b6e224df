//! A table of profiles as a chart and sentences.

use marketkit_core::findings::{Bar, BarGroup};
use marketkit_core::prelude::*;
use marketkit_core::words::{counted, list, percent, thousands};

use crate::Profile;
use crate::profile::median_name;

const MAX_DRAWN_GROUPS: usize = 30;

/// Some customers, with their revenue where the profile has any.
#[derive(Clone, Copy)]
struct Size {
    customers: i64,
    revenue: Option<Money>,
}

impl Size {
    fn sum(sizes: &[Size]) -> Size {
        Size {
            customers: sizes.iter().map(|size| size.customers).sum(),
            revenue: sizes.iter().map(|size| size.revenue).sum(),
        }
    }
}

pub(crate) fn describe(profile: &Profile, profiles: &DataFrame, currency: Option<&str>) -> Result<Findings> {
    let mut findings = Findings::default();
    if profiles.height() == 0 {
        return Ok(findings);
    }
    let revenues = profiles.column("revenue").ok().map(money::millionths).transpose()?;
    let sizes: Vec<Size> = (profiles.column("customers")?.i64()?.into_no_null_iter().enumerate())
        .map(|(row, customers)| Size { customers, revenue: revenues.as_ref().and_then(|all| all.get(row)).map(Money) })
        .collect();
    let names: Vec<String> = (0..profiles.height()).map(|row| name(profile, profiles, row)).collect::<Result<_>>()?;
    let all = Size::sum(&sizes);
    let shares = |size: Size| {
        let revenue_share = size.revenue.zip(all.revenue).and_then(|(part, whole)| part.share_of(whole));
        (size.customers as f64 / all.customers as f64, revenue_share)
    };
    let with_share =
        |text: String, share: Option<f64>| share.map_or(text.clone(), |share| format!("{text} ({})", percent(share)));

    for highlight in &profile.highlights {
        let (names, sizes): (Vec<&String>, Vec<Size>) =
            names.iter().zip(&sizes).filter(|(name, _)| highlight.groups.contains(name)).unzip();
        if !names.is_empty() {
            let size = Size::sum(&sizes);
            let (customer_share, revenue_share) = shares(size);
            let customers = with_share(counted(size.customers, "customer"), Some(customer_share));
            let revenue =
                revenue_share.map_or(String::new(), |share| format!(" who brought {} of the revenue", percent(share)));
            findings.headlines.push(format!("{}: {customers}{revenue}. {}", list(names), highlight.say));
        }
    }

    let mut groups = Vec::new();
    for (row, (name, &size)) in names.into_iter().zip(&sizes).take(MAX_DRAWN_GROUPS).enumerate() {
        let (customer_share, revenue_share) = shares(size);
        let mut bars =
            vec![Bar { value: customer_share, label: with_share(thousands(size.customers), Some(customer_share)) }];
        bars.extend(size.revenue.map(|revenue| Bar {
            value: revenue_share.unwrap_or(0.0),
            label: with_share(revenue.rounded(currency), revenue_share),
        }));
        groups.push(BarGroup { name, bars, details: medians(profile, profiles, row)? });
    }
    let mut caption = format!("Shares are of {}.", counted(all.customers, "customer"));
    if !profile.medians.is_empty() {
        caption.push_str(" Under each name are the medians of its customers.");
    }
    if sizes.len() > groups.len() {
        caption.push_str(&format!(" These are the largest {} of {} groups.", groups.len(), thousands(sizes.len())));
    }
    let series = ["Customers"].into_iter().chain(all.revenue.map(|_| "Revenue")).map(str::to_owned).collect();
    let title = profile.title.clone().unwrap_or_else(|| format!("Customers by {}", list(&profile.by)));
    findings.exhibits.push(Exhibit { title, caption, chart: Chart::Bars { series, groups } });
    Ok(findings)
}

fn name(profile: &Profile, profiles: &DataFrame, row: usize) -> Result<String> {
    let part = |column: &String| Ok(frame::text(&profiles.column(column)?.get(row)?).unwrap_or("(empty)".into()));
    Ok(profile.by.iter().map(part).collect::<Result<Vec<_>>>()?.join(" · "))
}

fn medians(profile: &Profile, profiles: &DataFrame, row: usize) -> Result<Vec<String>> {
    let mut details = Vec::new();
    for median in &profile.medians {
        if let Some(value) = profiles.column(&median_name(&median.column))?.f64()?.get(row) {
            let value = thousands(format!("{value:.2}").trim_end_matches(".00"));
            details.push(format!("{}: {value}", median.label.as_ref().unwrap_or(&median.column)));
        }
    }
    Ok(details)
}
