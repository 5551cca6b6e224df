//! A table of profiles as a chart and sentences.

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

pub(crate) fn describe(profile: &Profile, profiles: &DataFrame) -> Result<Findings> {
    let mut findings = Findings::default();
    if profiles.height() == 0 {
        return Ok(findings);
    }
    let revenues = profiles
        .column("revenue")
        .ok()
        .map(money::millionths)
        .transpose()?;
    let sizes: Vec<Size> = (profiles
        .column("customers")?
        .i64()?
        .into_no_null_iter()
        .enumerate())
    .map(|(row, customers)| Size {
        customers,
        revenue: revenues.as_ref().and_then(|all| all.get(row)).map(Money),
    })
    .collect();
    let names: Vec<String> = (0..profiles.height())
        .map(|row| name(profile, profiles, row))
        .collect::<Result<_>>()?;
    let all = Size::sum(&sizes);
    let shares = |size: Size| {
        let revenue_share = size
            .revenue
            .zip(all.revenue)
            .and_then(|(part, whole)| part.share_of(whole));
        (size.customers as f64 / all.customers as f64, revenue_share)
    };

    for highlight in &profile.highlights {
        let (names, sizes): (Vec<&String>, Vec<Size>) = names
            .iter()
            .zip(&sizes)
            .filter(|(name, _)| highlight.groups.contains(name))
            .unzip();
        if !names.is_empty() {
            let size = Size::sum(&sizes);
            let (customer_share, revenue_share) = shares(size);
            let customers = counted(size.customers, "customer");
            let revenue = revenue_share.map_or(String::new(), |share| {
                format!(" who brought {} of the revenue", percent(share))
            });
            let (names, share) = (list(names), percent(customer_share));
            findings.headlines.push(format!(
                "{names}: {customers} ({share}){revenue}. {}",
                highlight.say
            ));
            findings.actions.extend(
                highlight
                    .action
                    .iter()
                    .map(|action| format!("{names} ({customers}): {action}")),
            );
        }
    }
    findings
        .exhibits
        .push(chart(profile, profiles, &names, all.customers)?);
    Ok(findings)
}

fn chart(
    profile: &Profile,
    profiles: &DataFrame,
    names: &[String],
    customers: i64,
) -> Result<Exhibit> {
    let mut rows = profiles.head(Some(MAX_DRAWN_GROUPS));
    let mut caption = format!("Shares are of {}.", counted(customers, "customer"));
    if names.len() > rows.height() {
        caption.push_str(&format!(
            " These are the largest {} of {} groups.",
            rows.height(),
            thousands(names.len())
        ));
    }
    // The last of the columns that name a group stands for them all.
    let (x, others) = profile
        .by
        .split_last()
        .ok_or_else(|| Error::usage("`by` is empty"))?;
    rows.with_column(frame::text_column(x, &names[..rows.height()]))?;
    let title = profile
        .title
        .clone()
        .unwrap_or_else(|| format!("Customers by {}", list(&profile.by)));
    let mut chart = Chart::new(Kind::Bar, title, caption)
        .plot(x, ["customer_share"])
        .details(["customers"])
        .column("customer_share", "Share of customers", Format::Percent)
        .column("customers", "Customers", Format::Integer);
    if profile.value.is_some() {
        chart = (chart
            .show(["customer_share", "revenue_share"])
            .details(["customers", "revenue"]))
        .column("revenue_share", "Share of revenue", Format::Percent)
        .column("revenue", "Revenue", Format::Money);
    }
    for median in &profile.medians {
        let label = median
            .label
            .clone()
            .unwrap_or_else(|| words::plain(&median.column));
        let format = if profile.value.as_ref() == Some(&median.column) {
            Format::Money
        } else {
            Format::Number
        };
        chart = chart.column(
            &median_name(&median.column),
            format!("Median {label}"),
            format,
        );
        chart.details.push(median_name(&median.column));
    }
    chart.details.extend_from_slice(others);
    chart.draw(rows)
}

fn name(profile: &Profile, profiles: &DataFrame, row: usize) -> Result<String> {
    let part = |column: &String| {
        Ok(frame::text(&profiles.column(column)?.get(row)?).unwrap_or("(empty)".into()))
    };
    Ok(profile
        .by
        .iter()
        .map(part)
        .collect::<Result<Vec<_>>>()?
        .join(" · "))
}
