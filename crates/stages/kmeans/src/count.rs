//! The parameter `k`.

use std::borrow::Cow;
use std::fmt;

use marketkit_core::words::counted;
use marketkit_core::{Error, Result};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Unexpected};
use serde::{Deserialize, Deserializer};

const MAX_CLUSTERS: usize = 100;
const MAX_AUTO_CLUSTERS: usize = 8;

/// How many clusters to make.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ClusterCount {
    /// The k from 2 to 8 with the highest silhouette on a sample, if its clusters are really apart,
    /// and else the best from 3 to 6 that is stable.
    #[default]
    Auto,
    /// Just this many.
    Fixed(usize),
}

impl ClusterCount {
    /// The values of k to try on `rows` points, of which `distinct` differ.
    pub(crate) fn candidates(self, rows: usize, distinct: usize) -> Result<Vec<usize>> {
        match self {
            // A silhouette needs a cluster with two points in it.
            Self::Auto if distinct < 2 || rows < 3 => Ok(vec![1]),
            Self::Auto => Ok((2..=MAX_AUTO_CLUSTERS.min(distinct).min(rows - 1)).collect()),
            Self::Fixed(k) if k > distinct.min(MAX_CLUSTERS) => {
                let limit = match () {
                    () if k > rows => {
                        format!("there are only {} to cluster", counted(rows, "customer"))
                    }
                    () if k > distinct => format!(
                        "the customers have only {}",
                        counted(distinct, "different profile")
                    ),
                    () => format!("the limit is {MAX_CLUSTERS} clusters"),
                };
                Err(Error::failed(format!("`k` is {k}, but {limit}"))
                    .fix(format!(
                        "set `k` to at most {}, or to \"auto\"",
                        distinct.min(MAX_CLUSTERS)
                    ))
                    .about("k"))
            }
            Self::Fixed(k) => Ok(vec![k]),
        }
    }
}

impl<'de> Deserialize<'de> for ClusterCount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct NumberOrAuto;
        impl de::Visitor<'_> for NumberOrAuto {
            type Value = ClusterCount;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a whole number or \"auto\"")
            }

            fn visit_u64<E: de::Error>(self, k: u64) -> Result<ClusterCount, E> {
                Ok(ClusterCount::Fixed(k as usize))
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<ClusterCount, E> {
                let is_auto = text.eq_ignore_ascii_case("auto");
                is_auto
                    .then_some(ClusterCount::Auto)
                    .ok_or_else(|| E::invalid_value(Unexpected::Str(text), &self))
            }
        }
        deserializer.deserialize_any(NumberOrAuto)
    }
}

impl JsonSchema for ClusterCount {
    fn schema_name() -> Cow<'static, str> {
        "ClusterCount".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "anyOf": [{ "type": "integer", "minimum": 1, "maximum": MAX_CLUSTERS }, { "const": "auto" }] })
    }
}
