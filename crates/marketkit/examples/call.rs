//! Prints the median seconds of a stage on a frame in memory.
//!
//! The arguments are the stage's name, its parameters as JSON, and a Parquet file for its `input`.

use std::error::Error;
use std::time::Instant;

use marketkit::CallOptions;
use marketkit::polars::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, stage, parameters, file] = &Vec::from_iter(std::env::args())[..] else {
        return Err("give a stage, its parameters and a file".into());
    };
    let rows = ParquetReader::new(std::fs::File::open(file)?).finish()?;
    let mut seconds = Vec::new();
    for _ in 0..7 {
        let (parameters, started) = (serde_json::from_str(parameters)?, Instant::now());
        marketkit::call(
            stage,
            parameters,
            [("input", &rows)],
            &CallOptions::default(),
        )?;
        seconds.push(started.elapsed().as_secs_f64());
    }
    seconds.sort_by(f64::total_cmp);
    println!("{}", seconds[3]);
    Ok(())
}
