//! Rows of campaigns' days, written as each platform exports them.

use std::fmt::Write;

use chrono::NaiveDate;

use crate::shop::{CURRENCY, Platform};

pub(crate) struct AdDay<'a> {
    pub day: NaiveDate,
    pub platform: Platform,
    pub channel: &'a str,
    pub campaign: &'a str,
    pub spend: f64,
    pub impressions: u32,
    pub clicks: u32,
    pub conversions: u32,
    pub revenue: f64,
}

/// The rows and the spend so far, by platform.
#[derive(Default)]
pub(crate) struct AdExports([(String, f64); 3]);

impl AdExports {
    pub fn add(&mut self, row: AdDay) {
        let AdDay {
            day,
            platform,
            channel,
            campaign,
            spend,
            impressions,
            clicks,
            conversions,
            revenue,
        } = row;
        let ((text, total), counts) = (
            &mut self.0[platform as usize],
            format!("{spend:.2},{impressions},{clicks}"),
        );
        *total += spend;
        let _ = match platform {
            Platform::Google => {
                writeln!(
                    text,
                    "{day},Enabled,{campaign},{CURRENCY},{counts},{conversions}.00,{revenue:.2}"
                )
            }
            Platform::Meta => {
                writeln!(
                    text,
                    "{campaign},{day},{counts},Website purchases,{conversions},{revenue:.2},{day},{day}"
                )
            }
            Platform::Network => {
                writeln!(
                    text,
                    "{day},{channel},{campaign},{CURRENCY},{counts},{conversions},{revenue:.2}"
                )
            }
        };
    }

    pub fn files(self, first: NaiveDate, last: NaiveDate) -> Vec<(String, String)> {
        let [(google, google_total), (meta, meta_total), (network, _)] = self.0;
        let [from, to] = [first, last].map(|day| day.format("%B %-d, %Y"));
        let google = format!(
            "Campaign report\n\"{from} - {to}\"\n\
             Day,Campaign status,Campaign,Currency code,Cost,Impr.,Clicks,Conversions,Conv. value\n\
             {google} --,Total: Campaigns, --,{CURRENCY},{google_total:.2}, --, --, --, --\n"
        );
        let meta = format!(
            "Campaign name,Day,Amount spent ({CURRENCY}),Impressions,Link clicks,Result type,Results,\
             Purchases conversion value,Reporting starts,Reporting ends\n,,{meta_total:.2},,,,,,{first},{last}\n{meta}"
        );
        let mut files = vec![
            ("ads/google.csv".into(), google),
            ("ads/meta.csv".into(), meta),
        ];
        if !network.is_empty() {
            let header =
                "date,channel,campaign,currency,spend,impressions,clicks,conversions,revenue";
            files.push(("ads/network.csv".into(), format!("{header}\n{network}")));
        }
        files
    }
}
