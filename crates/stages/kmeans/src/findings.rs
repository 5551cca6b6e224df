//! How the clusters were chosen and how distinct they are, for the report.

use marketkit_core::prelude::*;
use marketkit_core::words::counted;

use crate::model::KMeansModel;

/// Kaufman and Rousseeuw read a silhouette up to 0.25 as no structure, and up to 0.5 as weak.
const NO_STRUCTURE: f64 = 0.25;
const WEAK_STRUCTURE: f64 = 0.5;

pub(crate) fn describe(model: &KMeansModel, frozen: bool) -> Result<Findings> {
    let k = model.clusters.len();
    let mut findings = Findings::default();
    let Some(&(_, width)) = model
        .silhouettes
        .iter()
        .find(|(tried, _)| *tried == k && k > 1)
    else {
        return Ok(findings);
    };
    let verdict = match width {
        _ if width <= NO_STRUCTURE => {
            "They have no natural borders, so treat them as convenient slices"
        }
        _ if width <= WEAK_STRUCTURE => "They overlap",
        _ => "They are well apart",
    };
    let origin = if frozen {
        "Centres frozen from an earlier run sort"
    } else {
        "k-means sorts"
    };
    let clusters = counted(k, "cluster");
    findings.headlines.push(format!(
        "{origin} the customers into {clusters}. {verdict} (silhouette {width:.2} out of 1)."
    ));
    if model.silhouettes.len() > 1 {
        let tried = || model.silhouettes.iter();
        let rows = DataFrame::new_infer_height(vec![
            frame::integer_column("clusters", tried().map(|own| own.0 as i64)),
            frame::float_column("silhouette", tried().map(|own| own.1)),
            frame::flag_column("chosen", tried().map(|own| own.0 == k)),
        ])?;
        let caption = "A higher silhouette means more distinct clusters. Unless the clusters are clearly separated, the choice is the best number from three to six that is stable on other samples. For another number, set k in the job file.";
        let table = Chart::new(Kind::Table, "Why this number of clusters", caption)
            .column("clusters", "Clusters", Format::Integer)
            .column("silhouette", "Silhouette", Format::Number);
        findings.exhibits.push(table.about_method().draw(rows)?);
    }
    Ok(findings)
}
