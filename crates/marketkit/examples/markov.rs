//! Prints each channel's conversions under a Markov chain of order 1, then the median seconds to
//! read the paths and to solve.
//!
//! The argument is a file in the layout of ChannelAttribution's sample:
//! `path;total_conversions;total_conversion_value;total_null`.

use std::error::Error;
use std::time::Instant;

use marketkit::attribution::{Markov, Paths};
use marketkit::polars::prelude::*;

fn timed<T>(work: impl Fn() -> Result<T, marketkit::Error>) -> Result<(T, f64), marketkit::Error> {
    let once = |_| {
        let started = Instant::now();
        work().map(|result| (result, started.elapsed().as_secs_f64()))
    };
    let mut runs = (0..11).map(once).collect::<Result<Vec<_>, _>>()?;
    runs.sort_by(|a, b| a.1.total_cmp(&b.1));
    Ok(runs.swap_remove(5))
}

fn main() -> Result<(), Box<dyn Error>> {
    let file = std::env::args().nth(1).ok_or("give a file of paths")?;
    let mut reader = csv::ReaderBuilder::new().delimiter(b';').from_path(file)?;
    let records: Vec<(String, f64, f64, f64)> = reader.deserialize().collect::<Result<_, _>>()?;
    let rows = df!(
        "path" => records.iter().map(|record| record.0.as_str()).collect::<Vec<_>>(),
        "conversions" => records.iter().map(|record| record.1).collect::<Vec<_>>(),
        "non_conversions" => records.iter().map(|record| record.3).collect::<Vec<_>>(),
    )?;

    let (paths, reading) = timed(|| Paths::read(&rows, None))?;
    let (effects, solving) = timed(|| Markov::new().resamples(0).fit(&paths)?.removal_effects())?;

    let (channels, effects) = (
        effects.column("channel")?.str()?,
        effects.column("removal_effect")?.f64()?,
    );
    let for_each_effect =
        records.iter().map(|record| record.1).sum::<f64>() / effects.sum().unwrap_or(1.0);
    for (channel, effect) in channels.iter().flatten().zip(effects.iter().flatten()) {
        println!("channel,{channel},{}", effect * for_each_effect);
    }
    println!("{reading} {solving}");
    Ok(())
}
