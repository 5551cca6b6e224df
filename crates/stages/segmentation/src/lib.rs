//! Named segments from a grid of two scores or from rules, and a profile of each segment.
//!
//! ```
//! use marketkit_segmentation::{Grid, Profile, Rule, Segmentation, polars::prelude::*};
//!
//! let customers = df!("r_score" => [2, 2, 1], "f_score" => [2, 1, 1], "monetary" => [90, 5000, 10])?;
//! let segmented = Segmentation::new()
//!     .rule(Rule::new("VIP").at_least("monetary", 1000.0))
//!     .grid(Grid::new("r_score", "f_score", [["New", "Loyal"], ["Lost", "At risk"]]))
//!     .assign(&customers)?;
//! let segments: Vec<&str> = segmented.column("segment")?.str()?.iter().flatten().collect();
//! assert_eq!(segments, ["Loyal", "VIP", "Lost"]);
//!
//! let profiles = Profile::new(["segment"]).value("monetary").summarise(&segmented)?;
//! assert_eq!(profiles.column("segment")?.str()?.get(0), Some("VIP"));
//! # Ok::<(), marketkit_segmentation::Error>(())
//! ```

#![warn(missing_docs)]

mod grid;
mod moves;
mod profile;
mod profile_findings;
mod rule;
mod segmentation;

pub use marketkit_core::{self as core, Error, Result, polars};

pub use grid::Grid;
pub use profile::Profile;
pub use rule::Rule;
pub use segmentation::Segmentation;
