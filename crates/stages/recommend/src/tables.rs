//! Lists as tables. They stay numbers until they are written, since their texts take several times
//! the memory.

use marketkit_core::Cancellation;
use marketkit_core::polars::prelude::Field;
use marketkit_core::prelude::*;
use rayon::prelude::*;

use crate::interactions::Interest;
use crate::ranking::Ranker;
use crate::similarity::Tally;

const BATCH: usize = 20_000;

/// `owner`, `rank`, `item`, `score` and `reason`, for each list. A reason is an item's number, or
/// past the last for a popular one.
pub(crate) fn ranked<L: AsRef<[Interest]>>(
    ranker: &Ranker,
    count: usize,
    interests: impl Fn(usize) -> L + Sync,
) -> Result<LazyFrame> {
    let items = ranker.catalogue.names.len();
    let cancellation = Cancellation::current();
    let batch = |start: usize| {
        cancellation.check()?;
        let mut tally = Tally::new(items);
        let [mut owners, mut ranks, mut picked, mut reasons] = [const { Vec::<u32>::new() }; 4];
        let mut scores = Vec::new();
        for owner in start..count.min(start + BATCH) {
            let own = interests(owner);
            for (pick, rank) in ranker.rank(own.as_ref(), &mut tally).into_iter().zip(1..) {
                owners.push(owner as u32);
                ranks.push(rank);
                picked.push(pick.item);
                reasons.push(ranker.reason(own.as_ref(), pick).unwrap_or(items as u32));
                scores.push(pick.score);
            }
        }
        Ok(
            df!("owner" => owners, "rank" => ranks, "item" => picked, "reason" => reasons, "score" => scores)?,
        )
    };
    let batches: Vec<DataFrame> = (0..count.max(1))
        .into_par_iter()
        .step_by(BATCH)
        .map(batch)
        .collect::<Result<_>>()?;
    let mut all = batches[0].clear();
    batches
        .iter()
        .try_for_each(|batch| all.vstack_mut(batch).map(drop))?;
    let score = col("score").cast(DataType::Float64);
    let score = when(score.clone().gt(lit(0.0)))
        .then(score.round(6, RoundMode::HalfToEven))
        .otherwise(lit(NULL));
    Ok(all
        .lazy()
        .with_columns([col("rank").cast(DataType::Int64), score.alias("score")]))
}

/// The column of numbers `from` as the column `name` of their texts.
pub(crate) fn labels<T: AsRef<str>>(
    from: &str,
    name: &str,
    texts: impl IntoIterator<Item = T>,
) -> Expr {
    let texts = frame::text_column(from, texts);
    col(from)
        .map(
            move |numbers| texts.take(numbers.u32()?),
            |_, field| Ok(Field::new(field.name().clone(), DataType::String)),
        )
        .alias(name)
}
