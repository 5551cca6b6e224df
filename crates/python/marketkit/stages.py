# Generated: UPDATE_BOOK=1 cargo test --workspace python_signatures
"""A function for each stage. All of them also take the keywords of `Options`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from marketkit._call import Options, Result
from marketkit._call import call as _call
from marketkit._frames import Frame

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = [
    "kmeans",
    "order_totals",
    "purchase_sequence",
    "profile",
    "rfm",
    "segmentation",
    "sql",
    "channels",
    "windows",
    "journeys",
    "paths",
    "credit",
    "markov",
    "shapley",
    "model_comparison",
    "model_accuracy",
    "channel_returns",
    "budget_moves",
    "stitch",
    "sessions",
    "funnel",
    "time_in_stage",
    "flow",
    "common_paths",
    "retention",
    "media_table",
    "media_rows",
    "media_calendar",
    "media_mix",
    "media_view",
    "media_forecast",
    "media_scenarios",
    "media_budget",
    "media_plan",
    "media_plan_review",
    "media_back_test",
    "media_measurability",
    "media_verdict",
    "media_next_test",
    "geo_history",
    "geo_search",
    "geo_power",
    "geo_estimates",
    "geo_method",
    "geo_effect",
    "geo_lift",
    "convert_currency",
    "ratios",
    "lift",
    "anomalies",
    "reallocation",
    "plan_forecast",
    "proposal_review",
    "cutoffs",
    "features",
    "enrich",
    "lifetime_value",
    "scale",
    "select_features",
    "propensity",
    "test_groups",
    "uplift",
    "qini",
    "targeting",
    "recommend",
    "merge_leads",
    "points",
    "consent",
    "audiences",
    "destination",
    "private_totals",
    "normalise_ids",
    "blind",
    "reblind",
    "match_packages",
]

AudiencesAudience = TypedDict(
    "AudiencesAudience",
    {
        "name": "str",
        "when": "AudiencesRule",
    },
    total=False,
)
AudiencesRule = TypedDict(
    "AudiencesRule",
    {
        "all": "Sequence[Any] | None",
        "any": "Sequence[Any] | None",
        "not": "Any",
        "column": "str | None",
        "min": "float | str | None",
        "max": "float | str | None",
        "one_of": "Sequence[Any] | None",
        "contains": "Sequence[str] | None",
        "is_missing": "bool | None",
        "did": "str | None",
        "at_least": "int | None",
        "within": "str | None",
        "then_not": "str | None",
    },
    total=False,
)
BudgetLimits = TypedDict(
    "BudgetLimits",
    {
        "min": "float | None",
        "max": "float | None",
    },
    total=False,
)
ChannelsChannelRule = TypedDict(
    "ChannelsChannelRule",
    {
        "channel": "str",
        "site": "str | None",
        "source": "str | None",
        "medium": "str | None",
        "campaign": "str | None",
        "click_id": "str | None",
    },
    total=False,
)
FeaturesFeature = TypedDict(
    "FeaturesFeature",
    {
        "name": "str",
        "sum": "str | None",
        "per": "str | None",
        "days_since_last": "str | None",
        "days_since_first": "str | None",
        "within": "str | None",
    },
    total=False,
)
FeaturesLabel = TypedDict(
    "FeaturesLabel",
    {
        "name": "str",
        "any": "str | None",
        "none": "str | None",
    },
    total=False,
)
FuturePlanCommitment = TypedDict(
    "FuturePlanCommitment",
    {
        "channel": "str",
        "spend": "float",
        "start": "str | None",
        "end": "str | None",
        "geos": "Sequence[str]",
    },
    total=False,
)
FuturePlanLimits = TypedDict(
    "FuturePlanLimits",
    {
        "min": "float | None",
        "max": "float | None",
    },
    total=False,
)
FuturePlanPriceChange = TypedDict(
    "FuturePlanPriceChange",
    {
        "channel": "str",
        "change": "float",
        "start": "str | None",
        "end": "str | None",
        "geos": "Sequence[str]",
    },
    total=False,
)
MatchPackagesSide = TypedDict(
    "MatchPackagesSide",
    {
        "company": "str",
        "ids": "str",
        "attributes": "str",
    },
    total=False,
)
MediaMixLiftTest = TypedDict(
    "MediaMixLiftTest",
    {
        "channel": "str",
        "start": "str",
        "end": "str",
        "geos": "Sequence[str]",
        "spend": "float | None",
        "lift": "float",
        "standard_error": "float",
    },
    total=False,
)
PointsTrait = TypedDict(
    "PointsTrait",
    {
        "name": "str",
        "when": "Any",
        "points": "float",
    },
    total=False,
)
PointsWorth = TypedDict(
    "PointsWorth",
    {
        "activity": "str",
        "points": "float",
    },
    total=False,
)
ProfileHighlight = TypedDict(
    "ProfileHighlight",
    {
        "groups": "Sequence[str]",
        "say": "str",
        "action": "str | None",
    },
    total=False,
)
ProfileMedian = TypedDict(
    "ProfileMedian",
    {
        "column": "str",
        "label": "str | None",
    },
    total=False,
)
RatiosRatio = TypedDict(
    "RatiosRatio",
    {
        "name": "str",
        "of": "str",
        "per": "str",
        "kind": 'Literal["share", "cost", "value"]',
        "events": "str | None",
        "net": "bool",
        "label": "str | None",
    },
    total=False,
)
ReallocationLimits = TypedDict(
    "ReallocationLimits",
    {
        "min": "float | None",
        "max": "float | None",
    },
    total=False,
)
RuleCreditWeights = TypedDict(
    "RuleCreditWeights",
    {
        "positions": "Sequence[float] | None",
        "channels": "Mapping[str, float]",
        "kinds": "Mapping[str, float]",
    },
    total=False,
)
ScenariosScenario = TypedDict(
    "ScenariosScenario",
    {
        "name": "str",
        "change": "Mapping[str, float]",
    },
    total=False,
)
SegmentationCondition = TypedDict(
    "SegmentationCondition",
    {
        "min": "float | None",
        "max": "float | None",
        "one_of": "Sequence[str] | None",
        "is": "bool | None",
    },
    total=False,
)
SegmentationGrid = TypedDict(
    "SegmentationGrid",
    {
        "rows": "str",
        "columns": "str",
        "cells": "Sequence[Sequence[str]]",
    },
    total=False,
)
SegmentationRule = TypedDict(
    "SegmentationRule",
    {
        "name": "str",
        "when": "Mapping[str, SegmentationCondition]",
    },
    total=False,
)
WindowsWindow = TypedDict(
    "WindowsWindow",
    {
        "channel": "str | None",
        "kind": "str | None",
        "lookback": "str",
    },
    total=False,
)


def kmeans(
    *,
    input: Frame,
    key: str = "customer_id",
    features: Sequence[str],
    k: int | Literal["auto"] = "auto",
    skew: Literal["log", "none"] = "log",
    floor: float | None = None,
    seed: int = 0,
    freeze: bool = False,
    words: Mapping[str, Sequence[str]] | None = None,
    **options: Unpack[Options],
) -> Result:
    """Clusters customers by k-means on scaled features.

    Writes the key, `cluster` (a number from 1) and `cluster_name`. A cluster keeps its number and name from one run to
    the next. Rows with an empty feature are left out and counted.

    Args:
        input: The table, with one row per customer.
        key: The column that identifies a row.
        features: The numeric columns to cluster on.
        k: The number of clusters, up to 100, or "auto" for the most distinct from 2 to 8 if they are really apart, and
            else the best from 3 to 6 that is stable.
        skew: How long tails are tamed before scaling: "log" or "none".
        floor: Values below this count as this.
        seed: Another seed gives other starting centres.
        freeze: Assign rows to the centres of the last published run instead of fitting new ones.
        words: For each feature, the words for a low and a high value in cluster names.
    """
    return _call("kmeans", locals())


def order_totals(
    *,
    input: Frame,
    **options: Unpack[Options],
) -> Result:
    """Combines order lines into one row per order.

    Writes `customer_id`, `order_id`, `ordered_at` (of the first line) and `amount`. A line without an order id is an
    order of its own. Lines without a customer are left out and counted.

    Args:
        input: The table of lines: `customer_id`, `ordered_at`, `amount` and optionally `order_id`.
    """
    return _call("order_totals", locals())


def purchase_sequence(
    *,
    input: Frame,
    **options: Unpack[Options],
) -> Result:
    """Numbers each customer's purchases, and gives each order the time of the first and of the one before.

    Writes a row for each order: `customer_id`, `order_id`, `ordered_at`, `amount`, `purchase_number`,
    `first_purchase_at` and `previous_purchase_at`. An order with a positive total is a purchase; others have no number.
    Purchases at one time go by `order_id`, shorter ids first. Lines without a customer are left out and counted.

    Args:
        input: The table of orders or order lines: `customer_id`, `ordered_at`, `amount` and optionally `order_id`.
    """
    return _call("purchase_sequence", locals())


def profile(
    *,
    input: Frame,
    by: Sequence[str],
    groups: str | None = None,
    key: str = "customer_id",
    value: str | None = None,
    medians: Sequence[ProfileMedian] | None = None,
    title: str | None = None,
    highlights: Sequence[ProfileHighlight] | None = None,
    **options: Unpack[Options],
) -> Result:
    """Sums up each segment or cluster, and draws the result in the report.

    Writes a row per group: the `by` columns, `customers`, `customer_share`, `revenue`, `revenue_share` and a `median_…`
    for each of `medians`.

    Args:
        input: The table, with one row per customer.
        by: The columns that name a group.
        groups: Another table to take the `by` columns from. Only customers in both tables count.
        key: The column that joins `groups` to `input`.
        value: The column of money to sum as `revenue`.
        medians: The columns to give the median of.
        title: The chart's title.
        highlights: Groups to call out in the report's opening findings.
    """
    return _call("profile", locals())


def rfm(
    *,
    input: Frame,
    bins: int = 5,
    freeze: bool = False,
    earlier: str | timedelta = "90 days",
    **options: Unpack[Options],
) -> Result:
    """Recency, frequency, monetary value and their scores for each customer.

    Writes `customer_id`, `recency_days`, `frequency`, `monetary`, `r_score`, `f_score` and `m_score`, which rank
    customers; and `tenure_days`, `activity_score` and `is_new`, which go by the usual time between two purchases. A
    customer with no purchase keeps a row, with frequency 0 and no recency or scores.

    Args:
        input: The table of orders or order lines: `customer_id`, `ordered_at`, `amount` and optionally `order_id`.
        bins: The highest score, from 2 to 100.
        freeze: Score with the cut points of the last published run instead of fitting new ones.
        earlier: How long before the as-of day the table `earlier_scores` is, such as "90d".

    Side tables, in `.tables`:
        cut_points: A table to write the cut points to: `measure`, `score`, `above`, `up_to` and `bins`.
        earlier_scores: A table to write the scores of an `earlier` day to, which is in `scored_on`. They go by today's
            cut points, so that a change is the customer's own.
    """
    return _call("rfm", locals())


def segmentation(
    *,
    input: Frame,
    cut_points: Frame | None = None,
    rules: Sequence[SegmentationRule] | None = None,
    grid: SegmentationGrid | None = None,
    otherwise: str = "Other",
    column: str = "segment",
    earlier: str | None = None,
    key: str = "customer_id",
    **options: Unpack[Options],
) -> Result:
    """Names each row's segment from rules, a grid of two scores, or both.

    Writes the input with one more column. The first rule that a row meets wins, then its cell in the grid, then
    `otherwise`.

    Args:
        input: The table, with one row per customer.
        cut_points: The `rfm` stage's table of cut points. With it, the grid stretches to fit any number of `bins`.
        rules: Segments defined by conditions, tried in order.
        grid: Segments laid out over two scores.
        otherwise: The segment of rows that nothing else places, such as those without scores.
        column: The column to write.
        earlier: The same table as of an earlier day, such as the `rfm` stage's `earlier_scores`. The report then shows
            who moved between segments.
        key: The column that joins `earlier` to `input`.

    Side tables, in `.tables`:
        moves: A table to write `from_segment`, `to_segment` and `customers` to. The first is empty for those whom
            `earlier` lacks. Without `earlier`, it has no rows.
    """
    return _call("segmentation", locals())


def sql(
    *,
    query: str,
    key: str | Sequence[str] | None = None,
    keep_sums: bool = False,
    say: str | None = None,
    action: str | None = None,
    **options: Unpack[Options],
) -> Result:
    """Runs one SELECT over the project's tables.

    The step runs after those whose tables it reads.

    Args:
        query: The query. `query_file = "sql/name.sql"` reads it from a file of the project instead.
        key: A column whose values the query keeps apart, such as `customer_id`, or several. After a change, only the
            rows of the values that changed are redone. It is verified on the query.
        keep_sums: Keep the sums and counts of a `GROUP BY` from run to run, and after a change add only the difference.
            It is verified on the query.
        say: A sentence for the report's findings, said once for each of the first 5 rows. `{column}` is that column's
            value, and `{column:money}` has the currency too.
        action: The same, for the report's list of what to do next.
    """
    return _call("sql", locals())


def channels(
    *,
    input: Frame,
    given: str | None = None,
    untagged: str | None = None,
    source: str | None = None,
    keep_source: bool = False,
    rules: Sequence[ChannelsChannelRule] | None = None,
    sites: Mapping[str, str] | None = None,
    **options: Unpack[Options],
) -> Result:
    """Groups rows into channels by their `source`, `medium`, `campaign` and click ids.

    Writes the input's columns and `channel`. A channel that a row already has stays as it is. Otherwise the first rule
    that the row meets gives it, and without one it is "Unassigned".

    Args:
        input: The table of touches or events.
        given: The column that holds a channel already, if it is not `channel`.
        untagged: The channel of a row with no tag at all. Unset, it stays empty, and the row is no touch.
        source: The column of the source, if it is not `source`: `platform`, for ad reports.
        keep_source: Whether a row that meets no rule has its source for a channel, and not "Unassigned".
        rules: The rules, in order. Unset, they follow the default channel groups of Google Analytics 4.
        sites: Lists of sites by kind, with `|` between names. A name also stands for its domains, such as
            `www.google.co.uk`.
    """
    return _call("channels", locals())


def windows(
    *,
    input: Frame,
    conversions: Frame,
    milestones: Frame | None = None,
    lookback: str | timedelta = "30 days",
    windows: Sequence[WindowsWindow] | None = None,
    reuse_touches: bool = True,
    same_day_touches: bool | None = None,
    **options: Unpack[Options],
) -> Result:
    """Links each conversion to the touches in its window, net of refunds.

    Writes a row for each such touch: `conversion_id`, `customer_id`, `converted_at`, `conversion_count` (0 once it is
    refunded in full), `conversion_value`, `window_start`, `window_is_cut` (it starts before the touches do),
    `position`, `touched_at`, `channel`, `campaign`, `kind` and `is_milestone`. A conversion without a touch has one
    row, at position 0.

    Args:
        input: The table of touches: `customer_id`, `touched_at`, `channel` and optionally `campaign` and `kind`.
        conversions: The table of conversions: `customer_id`, `converted_at` and optionally `value`, `conversion_id`,
            `refund_of`, `status` and `converted`.
        milestones: A table of `customer_id` and `reached_at`, such as becoming a lead, for the model `w_shaped`.
        lookback: How long before a conversion a touch counts. A day is 24 hours.
        windows: Other lengths for some touches. Of those that cover a touch, the first holds.
        reuse_touches: Whether a touch counts for each conversion that follows it, or only for the next.
        same_day_touches: For conversions that have a date and no time: whether touches later on that day count. Unset,
            the step stops where it matters.
    """
    return _call("windows", locals())


def journeys(
    *,
    input: Frame,
    links: Frame,
    **options: Unpack[Options],
) -> Result:
    """Counts the paths of journeys that did and did not convert, for the stages `markov` and `shapley`.

    Writes `path`, `value`, `conversions`, `non_conversions`, and as `later_conversions` and `later_non_conversions`
    those that ended during the last quarter of conversions. A `>` in a channel's name is written `\\>`.

    Args:
        input: The table of all touches, which the stage `windows` read.
        links: The table that the stage `windows` wrote.

    Side tables, in `.tables`:
        reach: A table to write each channel's `journeys`, `converted`, `conversion_rate`, `first_touch_at` and
            `last_touch_at` to.
    """
    return _call("journeys", locals())


def paths(
    *,
    input: Frame,
    separator: str | None = None,
    **options: Unpack[Options],
) -> Result:
    """Reads paths that are already counted, such as `Search > Email`, in place of the stages `windows` and `journeys`.

    Writes what `journeys` writes, with one row for each distinct path. Conversions with an empty path are unattributed.

    Args:
        input: The table of `path`, `conversions` and optionally `value` and `non_conversions`.
        separator: The text between two channels. Unset, it is the one way in which the paths write `>` or an arrow.

    Side tables, in `.tables`:
        reach: A table to write each channel's reach to, as `journeys` does.
        links: A table to write what `windows` writes to, for the models to credit.
    """
    return _call("paths", locals())


def credit(
    *,
    input: Frame,
    models: Sequence[str] | None = None,
    custom: Mapping[str, RuleCreditWeights] | None = None,
    half_life: str | timedelta = "7 days",
    direct: Sequence[str] | None = None,
    **options: Unpack[Options],
) -> Result:
    """Shares each conversion among its touches by fixed rules.

    Writes a row for each model and touch with credit: `model`, `conversion_id`, `customer_id`, `converted_at`,
    `position`, `touched_at`, `channel`, `campaign`, `conversions` and `value`. A model that the data cannot support is
    skipped with the reason.

    Args:
        input: The table that the stage `windows` writes.
        models: Any of "first_touch", "last_touch", "last_non_direct", "linear", "time_decay", "u_shaped", "j_shaped",
            "inverse_j" and "w_shaped".
        custom: Models of your own, by name.
        half_life: For "time_decay", the time in which a touch's weight halves.
        direct: For "last_non_direct", the channels to pass over. Unset, they are "Direct" and Google Analytics' other
            spellings of it.

    Side tables, in `.tables`:
        totals: A table to write the totals to: `model`, `channel`, `conversions` and `value`.
    """
    return _call("credit", locals())


def markov(
    *,
    input: Frame,
    paths: Frame,
    order: int = 1,
    resamples: int | None = None,
    **options: Unpack[Options],
) -> Result:
    """Shares conversions among channels by their removal effects in a Markov chain, which it solves.

    Writes credit for each touch as the stage `credit` does, under the model "markov".

    Args:
        input: The table that the stage `windows` writes.
        paths: The table that the stage `journeys` or `paths` writes.
        order: How many touches make a state, from 1 to 100.
        resamples: Bootstrap resamples for the intervals, or 0. Unset, it is 200, and fewer or none for a very large
            chain.

    Side tables, in `.tables`:
        totals: A table to write the totals to: `model`, `channel`, `conversions` and `value`.
        removal_effects: A table to write `channel`, `removal_effect`, the `lower` and `upper` ends of its 90% interval,
            and `value_effect` to.
    """
    return _call("markov", locals())


def shapley(
    *,
    input: Frame,
    paths: Frame,
    **options: Unpack[Options],
) -> Result:
    """Shares each conversion among its channels by their Shapley values, where a set of channels is worth its
    conversion rate.

    Writes credit for each touch as the stage `credit` does, under the model "shapley". The values are exact for a
    conversion with up to 12 distinct channels, and sampled past that.

    Args:
        input: The table that the stage `windows` writes.
        paths: The table that the stage `journeys` or `paths` writes.

    Side tables, in `.tables`:
        totals: A table to write the totals to: `model`, `channel`, `conversions` and `value`.
        values: A table to write `channel`, `conversions` and their `sampling_margin` at 95% to.
    """
    return _call("shapley", locals())


def model_comparison(
    *,
    input: Frame,
    **options: Unpack[Options],
) -> Result:
    """Shows where attribution models disagree, and by how much.

    Writes each `channel` with its share of the attributed conversions: `mean_share`, `lowest_share`, `lowest_model`,
    `highest_share` and `highest_model`.

    Args:
        input: The table of `model`, `channel`, `conversions` and `value`.

    Side tables, in `.tables`:
        distances: A table to write each `model` and `other_model` to, with the `moved_share` of credit that changes
            channel between them.
    """
    return _call("model_comparison", locals())


def model_accuracy(
    *,
    input: Frame,
    order: int = 1,
    **options: Unpack[Options],
) -> Result:
    """Tests how well `markov` and `shapley` predict journeys that they were not fitted on: the later ones, or else a
    random quarter.

    Writes `model`, `auc`, the `lower` and `upper` ends of its 90% interval, and the `journeys` tested on.

    Args:
        input: The table that the stage `journeys` or `paths` writes.
        order: The order of the Markov chain.
    """
    return _call("model_accuracy", locals())


def channel_returns(
    *,
    input: Frame,
    spend: Frame,
    reach: Frame | None = None,
    links: Frame | None = None,
    **options: Unpack[Options],
) -> Result:
    """Sets each channel's credit against its spend, under each model.

    Writes `model`, `channel`, `spend`, `conversions`, `value`, `cost_per_conversion` and `roas`. Names match in any
    letter case and spacing. A channel with spend that no touch has gets nulls.

    Args:
        input: The table of `model`, `channel`, `conversions` and `value`.
        spend: The table of `channel`, `spend` and optionally `spent_on`.
        reach: The table of reach that the stage `journeys` writes. With it, only spend from the touches' period counts.
        links: The table that the stage `windows` writes. With it, that period is cut where the conversions cover
            clearly less.
    """
    return _call("channel_returns", locals())


def budget_moves(
    *,
    input: Frame,
    most_change: float = 0.1,
    margin: float = 0.1,
    follows_demand: Sequence[str] | None = None,
    **options: Unpack[Options],
) -> Result:
    """Suggests moving spend from channels that every model puts below the average return to those that every model puts
    above it.

    Writes `channel`, `spend`, `change`, `planned_spend`, `verdict`, and its return over that of all paid channels as
    `lowest_relative_return` and `highest_relative_return`. The changes add up to 0.

    Args:
        input: The table that the stage `channel_returns` writes.
        most_change: The largest share by which a channel's spend changes.
        margin: How far from the average a return must be under every model, as a share of it.
        follows_demand: Words in the names of channels that are held, and left out of the average, since their spend
            follows demand. A `*` stands for any letters, and a `!` makes an exception to those before it.
    """
    return _call("budget_moves", locals())


def stitch(
    *,
    input: Frame,
    **options: Unpack[Options],
) -> Result:
    """Gives anonymous events the id of the one customer who has signed in on their device.

    Writes the input's columns with a `customer_id` on every row that has an id, and an `identity`: "known", "stitched",
    "anonymous" or "shared device". The last two have the id `anon:DEVICE`. A device that two customers share merges
    nobody.

    Args:
        input: The table of events, with `customer_id`, `anonymous_id` or both.
    """
    return _call("stitch", locals())


def sessions(
    *,
    input: Frame,
    gap: str | timedelta = "30 minutes",
    id: str | None = None,
    **options: Unpack[Options],
) -> Result:
    """Puts each person's events in order, and starts a session after each pause.

    Writes the input's columns with `session_number` and `event_number`, both from 1.

    Args:
        input: The table of events: `customer_id`, `occurred_at`, `event` and optionally `channel` and `campaign`.
        gap: A pause longer than this starts a session.
        id: A column with the tracker's own session ids. Between two events that have one, it decides in place of `gap`.

    Side tables, in `.tables`:
        summary: A table to write each session to: `customer_id`, `session_number`, `started_at`, `ended_at`,
            `event_count`, `first_event`, `last_event`, and the `channel` and `campaign` of its first event that has a
            medium or a click id, or else a channel.
    """
    return _call("sessions", locals())


def funnel(
    *,
    input: Frame,
    stages: Sequence[str] | None = None,
    within: str | timedelta = "30 days",
    **options: Unpack[Options],
) -> Result:
    """Counts the people who pass some events in order, within a time limit. Other events may come between them.

    Writes `step`, `stage`, the `people` who reached it, their `share` of those who entered and their `step_share` of
    the stage before, and how many `stopped` there. A person counts once, by the attempt that got furthest.

    Args:
        input: The table of events: `customer_id`, `occurred_at` and `event`.
        stages: Events in order, in any letter case and spacing; "a|b" takes either. Unset, they are a shop's usual
            ones, from product view to purchase.
        within: How long after entering, at most, a person may reach a stage.

    Side tables, in `.tables`:
        progress: A table to write each person's `customer_id`, furthest `step` and `stage`, `entered_at` and
            `reached_at` to.
        stage_events: A table to write `step`, `stage`, each `event` that is the stage, and whether it `is_goal` to.
    """
    return _call("funnel", locals())


def time_in_stage(
    *,
    input: Frame,
    stage_events: Frame,
    **options: Unpack[Options],
) -> Result:
    """Estimates by Kaplan-Meier how long people stay in each stage of a funnel, counting those who are still in it at
    the as-of time.

    Writes `step`, `stage`, the `people` who reached it, how many `moved_on` and are `still_in`, and `median_hours` with
    the `lower` and `upper` ends of its 90% interval.

    Args:
        input: The table of events: `customer_id`, `occurred_at` and `event`.
        stage_events: The table of that name that the stage `funnel` writes.

    Side tables, in `.tables`:
        curves: A table to write the curves to: `step`, `stage`, `hours`, `at_risk`, `moved_on`, `still_in_share`,
            `lower` and `upper`.
    """
    return _call("time_in_stage", locals())


def flow(
    *,
    input: Frame,
    steps: int = 5,
    **options: Unpack[Options],
) -> Result:
    """Counts where sessions go from each of their first events, and draws a flow diagram.

    Writes `step`, `event`, `next_event` (or "(exit)") and `session_count`.

    Args:
        input: The table that the stage `sessions` writes.
        steps: How many events of each session to follow. The diagram shows at most five.
    """
    return _call("flow", locals())


def common_paths(
    *,
    input: Frame,
    stage_events: Frame,
    steps: int = 5,
    **options: Unpack[Options],
) -> Result:
    """Counts the ways in which sessions begin, and how often each converts.

    Writes `path`, `session_count`, `converted` and `conversion_rate`. An event that repeats in a row is one step, and
    `…` stands for the rest.

    Args:
        input: The table that the stage `sessions` writes.
        stage_events: The table of that name that the stage `funnel` writes. A session converts if it has an event of
            the last stage.
        steps: How many steps make a path.
    """
    return _call("common_paths", locals())


def retention(
    *,
    input: Frame,
    every: Literal["week", "month"] | None = None,
    **options: Unpack[Options],
) -> Result:
    """Groups people by the week or month of their first event, and counts those who are active in each later one.

    Writes each `cohort`'s first day, `period` (0 is its own), `people`, how many were `active`, their `active_share`,
    and whether the period `is_complete` by the as-of day.

    Args:
        input: The table of events: `customer_id`, `occurred_at` and `event`.
        every: "week" or "month". Unset, it is weeks for under 120 days of data.
    """
    return _call("retention", locals())


def media_table(
    *,
    input: Frame,
    orders: Frame,
    complete_exports: Sequence[str] | None = None,
    spread_evenly: Sequence[str] | None = None,
    leave_out: Sequence[str] | None = None,
    geo: str | None = None,
    ad_geos: Sequence[str] | None = None,
    geo_names: Mapping[str, str] | None = None,
    **options: Unpack[Options],
) -> Result:
    """Adds up ad reports and orders to whole weeks, by geo where both have geos.

    Writes `date`, `geo`, `channel`, `spend` and `revenue`, which is the geo's whole revenue on each of a week's rows.
    It keeps to the weeks that every platform and the orders cover, and stops where spend is not known.

    Args:
        input: The ad reports' rows: `period_start`, `period_end`, `platform`, `channel`, `spend`, and any columns of
            geos.
        orders: The table of `ordered_at`, `amount`, and any columns of geos.
        complete_exports: Platforms that spent nothing on the days for which they have no row. A `*` stands for any
            text.
        spread_evenly: Platforms whose totals over more than a week are spread evenly over their days.
        leave_out: Platforms that stay out of the table.
        geo: The orders' column of geos, or "none" for a national table. Unset, the one whose values match the ad
            reports' best.
        ad_geos: The ad reports' columns of geos. Unset, they are known by their headers.
        geo_names: Geos that the two name differently, such as `{ Bavaria = "Bayern" }`.

    Side tables, in `.tables`:
        accounts: A table to write where every `amount` went to, by `source`, `platform` and `outcome`.
        days: A table to write the same columns to by day, for each geo of the orders and each channel whose spend has
            geos. It is empty where the orders have none.
    """
    return _call("media_table", locals())


def media_rows(
    *,
    input: Frame,
    kpi: str,
    channels: Sequence[str] | None = None,
    exposures: Sequence[str] | None = None,
    organic: Sequence[str] | None = None,
    controls: Sequence[str] | None = None,
    value: float | str | None = None,
    **options: Unpack[Options],
) -> Result:
    """Collects spend, the KPI and controls from a wide or a long table.

    Writes one number a row: `date`, `geo`, `role`, `name` and `value`. Column names match in any letter case, and a `*`
    stands for any text.

    Args:
        input: The table of `date`, optionally `geo`, and the columns below. In the long form it has `channel`, `spend`
            and optionally `exposure`.
        kpi: The column of the outcome, such as revenue or conversions.
        channels: The columns of spend. In the long form, the channels to keep; unset, all.
        exposures: Each is "SPEND:IMPRESSIONS" or "SPEND:REACH:FREQUENCY", by their columns. "*_spend:*_impressions"
            pairs many.
        organic: Channels that have exposure and no spend.
        controls: Columns of numbers or of categories that also move the KPI.
        value: For a KPI that is not money: the column of what one unit is worth, or a number.
    """
    return _call("media_rows", locals())


def media_calendar(
    *,
    input: Frame,
    holidays: Sequence[str] | None = None,
    horizon: str | timedelta = "91 days",
    from_: str | None = None,
    until: str | None = None,
    fill_missing_dates: bool = False,
    **options: Unpack[Options],
) -> Result:
    """Puts every series on one calendar of days, weeks or months, adds holidays, and extends it for the forecast.

    Writes `date`, `geo`, `role`, `name`, `value` and `is_future`. It stops at a repeated date, a missing one and
    negative spend. Rows after the last KPI are not history: the forecast uses their spend and controls.

    Args:
        input: The table that the stage `media_rows` writes.
        holidays: Each is a day of each year such as "12-26", a date, two of those with ".." between them, or one of
            "new_year", "valentines_day", "easter", "singles_day", "thanksgiving", "black_friday", "cyber_monday" and
            "christmas". A week is dated by its first day.
        horizon: How far to forecast.
        from_: Count the horizon from this date, where it is after the data.
        until: Forecast at least up to this date.
        fill_missing_dates: Whether a date without a row had no spend and an unknown KPI.
    """
    return _call("media_calendar", locals())


def media_mix(
    *,
    input: Frame,
    carry_over: Mapping[str, Literal["geometric", "delayed"]] | None = None,
    saturation: Mapping[str, Literal["hill", "logistic"]] | None = None,
    lags: int | None = None,
    roi_priors: Mapping[str, Sequence[float]] | None = None,
    lift_tests: Sequence[MediaMixLiftTest] | None = None,
    geo_tests: Sequence[Frame] | None = None,
    follows_demand: Sequence[str] | None = None,
    signs: Mapping[str, Literal["positive", "negative"]] | None = None,
    country: str | None = None,
    seed: int = 0,
    draws: int | None = None,
    **options: Unpack[Options],
) -> Result:
    """Fits the media mix model with four chains of NUTS, and tries again with more care if they have not converged.

    Writes a row for each `draw`, `channel` and `geo`: `ceiling`, `half_saturation`, `slope`, `decay`, `delay`, `lags`
    and `change`. Choices for a channel go by its name, and "*" is all the others.

    Args:
        input: The table that the stage `media_calendar` writes.
        carry_over: For each channel, "geometric" (the default) or "delayed".
        saturation: For each channel, "hill" (the default) or "logistic".
        lags: Over how many periods, its own included, exposure has an effect. Unset, 42 days, 13 weeks or 4 months.
        roi_priors: For each channel, a range such as [0.5, 3] that its ROAS is 90% sure to be in, before this data.
        lift_tests: Experiments that the fit must also agree with.
        geo_tests: The tables of geo tests' read-outs, which count as lift tests where they fit. Unset, those of the
            project's other jobs.
        follows_demand: Words in the names of channels whose spend is likely to follow demand. A `*` stands for any
            letters.
        signs: For a control, "positive" or "negative": which way the KPI goes when it rises.
        country: The code or name of the country whose public holidays count where the data shows them. Unset, that of
            the project's currency or time zone.
        seed: The same seed gives the same draws.
        draws: The draws of each chain. Unset, they run until they have mixed.

    Side tables, in `.tables`:
        checks: A table to write each `channel` to, with whether it `is_measurable` and `has_estimate`, and the `reason`
            if not.
        calibration: A table to write each cell of a geo test to, with its `channel`, whether it `is_used`, and a
            `note`.
        diagnostics: A table to write the diagnostics to, by `name` and `value`.
        baseline: A table to write what is not media to: `date`, `geo`, `part` and `mean`.
        future_baseline: A table to write each `draw` of the `baseline` on each `date` to forecast to.
    """
    return _call("media_mix", locals())


def media_view(
    *,
    input: Frame,
    calendar: Frame,
    checks: Frame,
    verdict: Frame | None = None,
    view: Literal["contributions", "roi", "carry_over", "curves"],
    **options: Unpack[Options],
) -> Result:
    """Writes one view of a fitted media mix model, from its stored draws. Intervals are 90%.

    "contributions" has `date`, `geo`, `channel`, `mean`, `lower` and `upper`, in units of the KPI. "roi" has `channel`,
    `spend`, `mean`, `lower`, `upper`, the same with `marginal_`, `is_measurable` and `reason`. "carry_over" has each
    channel's decay and its short and long ROAS. "curves" has `channel`, `multiple`, `spend`, `mean`, `lower`, `upper`
    and `is_seen`.

    Args:
        input: The table that the stage `media_mix` writes.
        calendar: The table that it read.
        checks: Its table of checks.
        verdict: The table that the stage `media_verdict` writes. Where it stops advice, the report shows nothing of
            this step.
        view: "contributions", "roi", "carry_over" or "curves".
    """
    return _call("media_view", locals())


def media_forecast(
    *,
    input: Frame,
    calendar: Frame,
    checks: Frame,
    future_baseline: Frame,
    verdict: Frame | None = None,
    **options: Unpack[Options],
) -> Result:
    """Forecasts the KPI of all geos, with each channel at its planned spend, or else at its mean of the last quarter.

    Writes `date`, `mean`, and `lower` and `upper` at 90%, noise included.

    Args:
        input: The table that the stage `media_mix` writes.
        calendar: The table that it read.
        checks: Its table of checks.
        future_baseline: Its table of that name.
        verdict: The table that the stage `media_verdict` writes. Where it stops advice, the report shows nothing of
            this step.
    """
    return _call("media_forecast", locals())


def media_scenarios(
    *,
    input: Frame,
    calendar: Frame,
    checks: Frame,
    verdict: Frame | None = None,
    scenarios: Sequence[ScenariosScenario],
    **options: Unpack[Options],
) -> Result:
    """Works out what other spend would have brought over the whole period, from the stored draws.

    Writes `scenario`, `spend_change`, the change in the KPI or its value (`mean`, `lower` and `upper` at 90%), that
    less the extra spend (`gain_mean`, `gain_lower` and `gain_upper`), the `chance_of_gain`, and whether such spend
    `is_seen` in the data. It writes no rows for a fit that has not converged.

    Args:
        input: The table that the stage `media_mix` writes.
        calendar: The table that it read.
        checks: Its table of checks.
        verdict: The table that the stage `media_verdict` writes. Where it stops advice, the report shows nothing of
            this step.
        scenarios: The scenarios.
    """
    return _call("media_scenarios", locals())


def media_budget(
    *,
    input: Frame,
    calendar: Frame,
    checks: Frame,
    verdict: Frame | None = None,
    budget: float | None = None,
    target_roi: float | None = None,
    last: str | timedelta | None = None,
    most_change: float = 0.3,
    limits: Mapping[str, BudgetLimits] | None = None,
    extrapolate: bool = False,
    advise: bool = True,
    **options: Unpack[Options],
) -> Result:
    """Finds the mix of spend with the highest expected return, moving money only where that is likely to pay.

    Writes `channel`, `current_spend`, `planned_spend` and a `note`. The plan spends its budget to the cent. It has no
    rows if the fit has not converged, or if the verdict stops advice.

    Args:
        input: The table that the stage `media_mix` writes.
        calendar: The table that it read.
        checks: Its table of checks.
        verdict: The table that the stage `media_verdict` writes.
        budget: The total to spend. Unset, it is today's.
        target_roi: In place of a budget: spend the most that has this expected ROAS overall.
        last: Plan for a period like this last part of the data, such as "13 weeks". Unset, like all of it.
        most_change: The largest share by which a channel moves from its part of the total under today's mix.
        limits: For some channels, limits in money that hold in place of the usual ones.
        extrapolate: Whether spend may go outside the levels seen.
        advise: Whether the report gives its moves and its gain as advice. Turn it off where a plan for the future does
            that.

    Side tables, in `.tables`:
        outcome: A table to write the `budget`, `gain_mean`, `gain_lower`, `gain_upper` and `chance_of_gain` to. A gain
            is net of extra spend; `change_mean`, `change_lower` and `change_upper` are not.
    """
    return _call("media_budget", locals())


def media_plan(
    *,
    input: Frame,
    calendar: Frame,
    checks: Frame,
    future_baseline: Frame,
    verdict: Frame | None = None,
    calibration: Frame | None = None,
    start: str | None = None,
    end: str | None = None,
    budget: float | None = None,
    target_marginal_roi: float | None = None,
    committed: Sequence[FuturePlanCommitment] | None = None,
    prices: Sequence[FuturePlanPriceChange] | None = None,
    most_change: float = 0.3,
    limits: Mapping[str, FuturePlanLimits] | None = None,
    extrapolate: bool = False,
    keep_pattern: bool = False,
    follow_season: bool = False,
    **options: Unpack[Options],
) -> Result:
    """Plans the spend of dates that are still to come, by channel, date and geo, and forecasts it.

    Writes `date`, `geo`, `channel`, `usual_spend`, `spend`, and the `contribution` that the channel is then expected to
    make to the KPI. The usual spend is that of the table's future rows, or else the mean of the last quarter. It has no
    rows if the fit has not converged, or if the verdict stops advice.

    Args:
        input: The table that the stage `media_mix` writes.
        calendar: The table that it read.
        checks: Its table of checks.
        future_baseline: Its table of that name.
        verdict: The table that the stage `media_verdict` writes. Where it stops advice, the report shows nothing of
            this step.
        calibration: The table of that name from `media_mix`. The dates of its tests are left out of the usual spend.
        start: The first date. Unset, the first after the data. Once it has passed, the plan is for the dates that are
            left, with the money that is left.
        end: The last date. Unset, the plan is for a quarter.
        budget: The total to spend. Unset, the usual one.
        target_marginal_roi: In place of a budget: spend until the last unit brings this much.
        committed: Spend that is booked.
        prices: Changes in what exposure costs, on top of those that the calendar expects.
        most_change: The largest share by which a channel moves from its part of the total under the usual mix, and a
            date or a geo from its part of the channel.
        limits: For some channels, limits in money that hold in place of the usual ones.
        extrapolate: Whether spend may go outside the levels seen.
        keep_pattern: Whether each channel keeps its usual pattern over dates and geos.
        follow_season: Whether to assume that media brings more on dates with a higher baseline, in proportion. The
            model does not measure that.

    Side tables, in `.tables`:
        channels: A table to write each `channel` to, with its `usual_spend`, `committed_spend` and `planned_spend`,
            what that brings (`mean`, `lower` and `upper`), its `marginal_roi`, whether it `is_seen` in the data, and a
            `note`.
        forecast: A table to write the KPI on each `date` to: `mean`, `lower` and `upper`, the same for its running
            total (`total_mean` and so on), and the `usual_mean` without the plan.
        outcome: A table to write the `start`, `end`, `budget`, the KPI (`kpi_mean` and so on), and the gain over the
            usual spend to, as `media_budget` does.
    """
    return _call("media_plan", locals())


def media_plan_review(
    *,
    input: Frame,
    plan: Frame,
    forecast: Frame,
    **options: Unpack[Options],
) -> Result:
    """Keeps each plan as it was made, and compares it with the spend and the KPI that followed.

    Writes, for each of the last 100 plans that has begun: its `start`, its `periods` and the `periods_seen`, and for
    those the `planned_spend`, `actual_spend`, `forecast_mean`, `forecast_lower`, `forecast_upper` and `actual_kpi`,
    whether every channel `was_followed` within 10%, and if so whether the KPI `is_within` the interval.

    Args:
        input: The table that the stage `media_calendar` writes.
        plan: The table that the stage `media_plan` writes.
        forecast: Its table of that name.

    Side tables, in `.tables`:
        channels: A table to write each plan's `start` to, with each `channel`, its `planned_spend` and `actual_spend`
            so far, and whether it `was_followed`.
    """
    return _call("media_plan_review", locals())


def media_back_test(
    *,
    input: Frame,
    calendar: Frame,
    checks: Frame,
    **options: Unpack[Options],
) -> Result:
    """Refits the model before each of the last periods of the data, and forecasts that period with and without media.

    Writes `start`, `end`, the absolute `error` as a share of the KPI, and `error_without_media`. The refits use the
    default priors and no lift tests.

    Args:
        input: The table that the stage `media_mix` writes.
        calendar: The table that it read.
        checks: Its table of checks.
    """
    return _call("media_back_test", locals())


def media_measurability(
    *,
    input: Frame,
    calendar: Frame,
    checks: Frame,
    baseline: Frame,
    verdict: Frame | None = None,
    **options: Unpack[Options],
) -> Result:
    """Plants known effects on the data's own spend, baseline and noise, refits, and rates how well each channel's are
    found.

    Writes `channel`, `trials`, the root mean squared `error` of its ROAS, that as an `error_share` of the average ROAS,
    the `covered_share` of trials whose interval held the truth, and whether it is `found` "well", "roughly" or
    "poorly".

    Args:
        input: The table that the stage `media_mix` writes.
        calendar: The table that it read.
        checks: Its table of checks.
        baseline: Its table of that name.
        verdict: The table that the stage `media_verdict` writes. Where it stops advice, the report shows nothing of
            this step.
    """
    return _call("media_measurability", locals())


def media_verdict(
    *,
    input: Frame,
    checks: Frame,
    back_test: Frame,
    **options: Unpack[Options],
) -> Result:
    """Judges a media mix fit by its convergence, back-test, residuals, baseline and priors.

    Writes each `test`, its `result` ("passed", "caution" or "failed"), whether it `stops_advice`, and a `detail`.

    Args:
        input: The table of diagnostics that the stage `media_mix` writes.
        checks: Its table of checks.
        back_test: The table that the stage `media_back_test` writes.
    """
    return _call("media_verdict", locals())


def media_next_test(
    *,
    input: Frame,
    calendar: Frame,
    checks: Frame,
    verdict: Frame | None = None,
    period: str | timedelta = "364 days",
    most_change: float = 0.3,
    command: str | None = None,
    **options: Unpack[Options],
) -> Result:
    """Ranks the paid channels by what it would be worth to know their return before the next plan.

    Writes `rank`, `channel`, its `spend` and ROAS (`mean`, `lower` and `upper`) in the period, the `value_of_knowing`,
    the `command` that designs its test, and a `note`. It has no rows if the fit has not converged, or if the verdict
    stops advice.

    Args:
        input: The table that the stage `media_mix` writes.
        calendar: The table that it read.
        checks: Its table of checks.
        verdict: The table that the stage `media_verdict` writes. Where it stops advice, the report shows nothing of
            this step.
        period: How long a result is acted on. The value is that in a period like this last part of the data.
        most_change: The largest share by which a channel's spend would move.
        command: The command that designs a test, with `{channel}` for the channel.
    """
    return _call("media_next_test", locals())


def geo_history(
    *,
    input: Frame,
    treated: Sequence[str] | None = None,
    start: str | date | None = None,
    end: str | None = None,
    cool_down: str | timedelta | None = None,
    exclude: Sequence[str] | None = None,
    absent: Literal["auto", "zero", "estimate"] = "auto",
    add_repeats: bool = False,
    **options: Unpack[Options],
) -> Result:
    """Adds sales up for each geo and period, fills the gaps, and marks the treated geos and the test.

    Reads `date`, `kpi`, and if they are there `geo`, `spend` and `group`. Periods can be days, weeks, months, quarters
    or years. Without `geo`, the rows are one series.

    Writes `date`, `last_day`, `geo`, `cell` (null for a control), `phase` (before, test or cool_down), `kpi`, `spend`,
    `origin` (observed, zero or estimated), and the test's `planned_start`, `planned_end` and `planned_measured_to`,
    which is the end of its cool-down.

    Args:
        input: Sales by date and geo, or single orders.
        treated: The geos whose spend changes, in any letter case. A value of `group` is a cell of its own, and so is an
            item such as "video=miami+tampa".
        start: The first day of changed spend, such as "2025-03-03", or a month or a year. Unset, all the data is
            history.
        end: The last day of changed spend. Unset, the last in the data.
        cool_down: How long after `end` the effect is still counted, such as "14d".
        exclude: Geos that are neither treated nor controls.
        absent: What a geo sold in a period without a row: "zero", an "estimate" from its other periods, or with "auto"
            zero only where its history makes that likely.
        add_repeats: Adds up a geo's rows for one period also where they look like copies.
    """
    return _call("geo_history", locals())


def geo_search(
    *,
    input: Frame,
    cells: int | None = None,
    sizes: Sequence[int] | None = None,
    lengths: Sequence[str | timedelta] | None = None,
    required: Sequence[str] | None = None,
    control_only: Sequence[str] | None = None,
    seed: int = 0,
    **options: Unpack[Options],
) -> Result:
    """Searches the first two thirds of the history for sets of geos that the other geos follow closely. Where the
    history has treated geos already, those are the only design.

    Writes a row for each `design` and `cell`: its `geos`, the test's length in `periods`, and as `noise` the usual
    change in their gap from one period to the next, as a share of their KPI.

    Args:
        input: The table of `geo_history`.
        cells: How many treatments to test side by side, each in geos of its own. Unset, one.
        sizes: How many geos a cell has, such as [2, 5]. Unset, up to four sizes, from two geos to a fifth of them.
        lengths: How long to test, such as ["14d", "28d"]. Unset, up to three lengths. None can be over a third of the
            history.
        required: Geos that must be treated. They go in the first cell.
        control_only: Geos that are never treated, but serve as controls.
        seed: The same seed tries the same sets.
    """
    return _call("geo_search", locals())


def geo_power(
    *,
    input: Frame,
    candidates: Frame,
    assumed_roas: float = 1.0,
    target_lift: float = 0.05,
    **options: Unpack[Options],
) -> Result:
    """Simulates tests of each candidate on the last third of the history, and reads them out as a real one would be.

    Writes `geos` (with commas between them), `days`, the `detectable_lift` that the test finds 80% of the time, the
    `budget` that would cause such a lift at the `assumed_roas`, the geos' `kpi_share`, their usual `kpi` in that time,
    and `is_recommended`. The smallest lift comes first. With several cells, `geos` reads "a=GEO+GEO,b=GEO+GEO", the
    lift is one that each cell finds, and the budget is for all of them.

    Args:
        input: The table of `geo_history`.
        candidates: The table of `geo_search`.
        assumed_roas: The KPI that one unit of spend is assumed to bring. For a KPI of conversions, it is 1 over the
            cost of an extra one.
        target_lift: The recommended design is the cheapest that finds this lift. If none does, it is the one that comes
            nearest.
    """
    return _call("geo_power", locals())


def geo_estimates(
    *,
    input: Frame,
    **options: Unpack[Options],
) -> Result:
    """Estimates what the treated geos would have sold without the test, by `synthetic_control` (with an intercept),
    `synthetic_did`, `difference_in_differences` and `time_based_regression`. A single series gets `before_after` and
    `before_after_trend`.

    Writes `cell`, `method`, `date`, `is_measured` (in the test or its cool-down), and for the cell's geos together
    `observed`, `counterfactual` and `effect`.

    Args:
        input: The table of `geo_history`.

    Side tables, in `.tables`:
        weights: A table for the `weight` of each control `geo`, by `cell` and synthetic `method`.
    """
    return _call("geo_estimates", locals())


def geo_method(
    *,
    input: Frame,
    method: str | None = None,
    **options: Unpack[Options],
) -> Result:
    """Rehearses the test at the end of the history with each method, and chooses the one whose error should be least.
    It reads nothing from the test's own periods.

    Writes `cell`, `method`, `expected_error` (of the effect for a treated geo and period) and `is_chosen`.

    Args:
        input: The table of `geo_history`.
        method: A method that was fixed in the test's plan, which is then taken whatever the rehearsals say.
    """
    return _call("geo_method", locals())


def geo_effect(
    *,
    input: Frame,
    methods: Frame,
    spend_change: Mapping[str, float] | None = None,
    **options: Unpack[Options],
) -> Result:
    """Runs placebo tests on the control geos, and gives each method's effect a 90% interval.

    Writes a row for each `cell` and `method`: `is_chosen`, the `effect` for a treated geo and period, the `total` with
    its `lower`, `upper` and `standard_error`, the `lift` as a share of the counterfactual, a two-sided `p_value`, the
    change in `spend`, `roas` (total over spend), and the `detectable_lift` that the test had an 80% chance to find.
    Time-based regression also has the `formula_standard_error` of its paper, which takes the periods as independent.

    Args:
        input: The table of `geo_history`.
        methods: The table of `geo_method`.
        spend_change: The change in spend by cell, negative where it was withheld, with "*" for a test's only cell. Days
            that the data lacks take their share with them. Unset, it is worked out from the column `spend`.

    Side tables, in `.tables`:
        placebos: A table for the placebo tests: `cell`, `geos`, `method`, `effect`, and as `score` the effect over the
            deviation that their history leads one to expect.
    """
    return _call("geo_effect", locals())


def geo_lift(
    *,
    input: Frame,
    effect: Frame,
    channel: Mapping[str, str] | None = None,
    **options: Unpack[Options],
) -> Result:
    """Writes each cell's result as a lift test, by which a media mix is calibrated.

    The columns are `cell`, `channel`, `start`, `end`, `measured_to` (the end of the cool-down), `geos`, the change in
    `spend`, the `lift` in the KPI with its `standard_error`, the treated geos' observed `kpi`, and
    `is_randomised_or_controlled`, which is false for before against after. A test that is still running is dated as far
    as the data goes. By `all_spend`, that of all geos during the test, and `all_spend_before`, over as long before it,
    a national model knows the channel.

    Args:
        input: The table of `geo_history`.
        effect: The table of `geo_effect`.
        channel: The channel whose spend changed, by cell, with "*" for all cells.
    """
    return _call("geo_lift", locals())


def convert_currency(
    *,
    input: Frame,
    rates: Frame | None = None,
    date: str = "period_start",
    amounts: Sequence[str],
    valid_for: str | timedelta = "1 day",
    **options: Unpack[Options],
) -> Result:
    """Converts amounts to the project's currency, by the rate of each row's day.

    Writes the input's columns, `original_currency` and `rate`. A row of several days takes the mean of the rates within
    them, and needs one for each month. Where the rates skip weekends, Friday's holds for those. A missing rate is an
    error.

    Args:
        input: The table, with `currency`, a date and optionally `period_end`.
        rates: A table of `date`, `currency` and `rate`: what one unit is worth in the project's currency, or in a
            `to_currency`.
        date: The column of each row's date, or of its first day.
        amounts: The columns of money.
        valid_for: How long a rate holds where no later one follows, counting its own day.
    """
    return _call("convert_currency", locals())


def ratios(
    *,
    input: Frame,
    by: Sequence[str] | None = None,
    sums: Sequence[str] | None = None,
    ratios: Sequence[RatiosRatio],
    title: str | None = None,
    chart: str | None = None,
    **options: Unpack[Options],
) -> Result:
    """Adds up columns by group, and gives rates as ratios of the sums, with 95% intervals.

    Writes the columns of `by` and `sums`, and three for each ratio. The largest first sum comes first.

    Args:
        input: The table.
        by: The columns that make a group.
        sums: The columns to add up. A sum is null where no row has a value.
        ratios: The ratios.
        title: The heading of a table in the report, with the first sum and the ratios.
        chart: A ratio to draw with its intervals.
    """
    return _call("ratios", locals())


def lift(
    *,
    input: Frame,
    outcomes: Sequence[str],
    before: Mapping[str, str] | None = None,
    holdout: str | None = None,
    holdout_share: float | None = None,
    looks: Literal["daily", "once"] = "daily",
    alpha: float = 0.05,
    **options: Unpack[Options],
) -> Result:
    """Compares each group of people with the holdout of its campaign, with a check of the split and a verdict that may
    be read every day.

    Writes `campaign`, `variant`, `outcome`, `people`, `holdout_people`, `rate`, `holdout_rate`, the `difference` and
    the relative `lift` (each with `_lower` and `_upper`), the `incremental` total, `p_value`, `split_p_value` and a
    `verdict`. With `before`, also the `before_p_value` of the groups being alike then, and the `variance_reduction`
    where the difference is adjusted for it. Those intervals are at 95%, and like `p_value` hold for a single look.
    `anytime_difference_lower`, `anytime_lift_lower`, their `_upper` and `anytime_p_value` hold however often you look.

    Args:
        input: A table of people, with any of `customer_id`, `campaign`, `variant` and a `holdout` flag.
        outcomes: Columns of yes or no, or of numbers. An empty cell is no, or 0.
        before: For an outcome, a column of what each person did before they were assigned. It checks the groups, and
            narrows the interval.
        holdout: The name of the group that got nothing. Unset, it is a usual one such as "control", "holdout" or "No
            E-Mail".
        holdout_share: The share of the people that the holdout was meant to be. Unset, it is the nearest round share,
            or an equal split.
        looks: With "daily", a verdict keeps its error rate however often the test is read. "once" needs about half the
            people, but holds only for one look at an end that was fixed beforehand.
        alpha: The chance of a false verdict on an outcome, over all the variants of a campaign.

    Side tables, in `.tables`:
        rates: A table to write each group's own figures to: `campaign`, `variant`, `outcome`, `people`, `is_holdout`,
            `total`, `rate`, `rate_lower` and `rate_upper`.
    """
    return _call("lift", locals())


def anomalies(
    *,
    input: Frame,
    least_change: float = 0.4,
    **options: Unpack[Options],
) -> Result:
    """Finds spikes and drops in each campaign's daily spend, clicks and conversions, allowing for the weekday and for
    small counts.

    Writes `day`, `platform`, `account`, `campaign`, `metric`, `direction`, `value`, `expected`, and a `score` in
    standard deviations. A campaign needs 21 days.

    Args:
        input: A table like `ad_performance`.
        least_change: Of the day and the usual, the larger must be this share above the smaller.
    """
    return _call("anomalies", locals())


def reallocation(
    *,
    input: Frame,
    budget: float | None = None,
    period: str | timedelta = "28 days",
    most_change: float = 0.3,
    limits: Mapping[str, ReallocationLimits] | None = None,
    goal: Literal["auto", "conversions", "revenue"] = "auto",
    follows_demand: Sequence[str] | None = None,
    **options: Unpack[Options],
) -> Result:
    """Splits a budget among the running campaigns, under diminishing returns and within limits.

    Writes `platform`, `account`, `campaign`, `period_start`, `period_end`, `planned_spend`, `current_spend`, `change`,
    `min_spend`, `max_spend`, `elasticity`, and a `note` on a campaign that is held. The plan spends the budget to the
    cent.

    Args:
        input: A table like `ad_performance`.
        budget: What to spend in the period. Unset, it goes on as in the last 28 days.
        period: How long the plan is for, from the day after the data ends.
        most_change: The largest share by which a campaign moves from its part of the budget under today's split.
        limits: Limits for single campaigns, by "NAME" or "PLATFORM/NAME".
        goal: "conversions", "revenue", or "auto" for revenue where every campaign has it.
        follows_demand: Words in the names of campaigns that are held since their spend follows demand. A `*` stands for
            any letters, and a `!` makes an exception to those before it.
    """
    return _call("reallocation", locals())


def plan_forecast(
    *,
    input: Frame,
    plan: Frame,
    **options: Unpack[Options],
) -> Result:
    """Forecasts the conversions and the revenue of a plan, with 90% intervals that are tested on the past.

    Writes `platform`, `account`, `campaign`, `period_start`, `period_end`, `planned_spend`, `metric`, `mean`, `lower`
    and `upper`. It needs 28 days of data.

    Args:
        input: A table like `ad_performance`.
        plan: The table that the stage `reallocation` writes, or one of your own with its first six columns.

    Side tables, in `.tables`:
        totals: A table to write the sum over all campaigns to: `metric`, `mean`, `lower` and `upper`.
        back_test: A table to write the back-test to: `metric`, `level`, `cases`, `days`, `error`, `model_coverage`,
            `drift` and `coverage`.
    """
    return _call("plan_forecast", locals())


def proposal_review(
    *,
    input: Frame,
    plan: Frame,
    forecast: Frame | None = None,
    **options: Unpack[Options],
) -> Result:
    """Keeps each proposal as it was made, and compares it with the spend and the conversions that followed.

    Writes, for each of the last 100 proposals and its campaigns, the plan's first six columns, `forecast_conversions`
    with `forecast_lower` and `forecast_upper`, `days_seen`, `actual_spend`, `actual_conversions`, whether it
    `was_followed` within 10%, and whether the result `is_within` the interval.

    Args:
        input: A table like `ad_performance`.
        plan: The table that the stage `reallocation` writes.
        forecast: The table that the stage `plan_forecast` writes.
    """
    return _call("proposal_review", locals())


def cutoffs(
    *,
    input: Frame,
    horizon: str | timedelta = "90 days",
    freeze: bool = False,
    every: str | timedelta = "30 days",
    history: str | timedelta = "60 days",
    training: int = 6,
    **options: Unpack[Options],
) -> Result:
    """Chooses the days to train on, a later one to test on, and the as-of day to predict from.

    Writes `cutoff`, `part` ("train", "test" or "current") and `outcome_end`. Every training outcome ends by the test's
    cut-off.

    Args:
        input: A table whose column `day` spans the time in which outcomes were recorded.
        horizon: The length of the outcome period, or "auto" for a round one within which nine in ten returns come. That
            needs a `customer_id`.
        freeze: Keep the "auto" horizon of the last published run, as a frozen model needs.
        every: The time between two training cut-offs.
        history: The data that a training cut-off needs before it.
        training: The most training cut-offs.
    """
    return _call("cutoffs", locals())


def features(
    *,
    input: Frame,
    cutoffs: Frame | None = None,
    features: Sequence[FeaturesFeature],
    known_by: str | None = None,
    label: FeaturesLabel | None = None,
    **options: Unpack[Options],
) -> Result:
    """Measures each customer from what was known on a day, and labels them by what followed.

    Writes `customer_id` and each feature; with `cutoffs`, also `cutoff`, `part` and the label, which is null until its
    period has ended.

    Args:
        input: A table with `customer_id`, `day` and columns of numbers. A row holds only what was known on its day.
        cutoffs: The table of a `cutoffs` step. Unset, the features are those of the as-of day.
        features: The columns to compute.
        known_by: A customer has a row once this column has been positive. Unset, once they are in the input.
        label: What to predict.
    """
    return _call("features", locals())


def enrich(
    *,
    input: Frame,
    with_: Frame,
    on: Sequence[str],
    columns: Sequence[str] | None = None,
    found: str | None = None,
    **options: Unpack[Options],
) -> Result:
    """Adds columns from another table, without repeating or losing a row.

    A column whose name is taken gets the other table's name in front. Rows of that table which share a key must agree.

    Args:
        input: The table whose rows are kept.
        with_: The table to look them up in.
        on: Columns to match by, tried in turn. Those that a table lacks are passed over. All but ids match in any
            letter case.
        columns: The columns to add. Unset, all of them.
        found: A column to add that says whether the row was found.
    """
    return _call("enrich", locals())


def lifetime_value(
    *,
    input: Frame,
    horizon: str | timedelta = "365 days",
    discount_rate: float = 0.1,
    freeze: bool = False,
    **options: Unpack[Options],
) -> Result:
    """Predicts each customer's purchases and their discounted value, and tests that on a held-back period.

    Writes `customer_id`, `purchase_days`, `p_alive`, `expected_purchases` (`purchases_lower`, `purchases_upper`),
    `purchase_value` and `lifetime_value` (`value_lower`, `value_upper`). Purchases count days with one. Intervals are
    90%. Values are revenue net of refunds, not profit.

    Args:
        input: A row for each order: `customer_id`, `ordered_at` and `amount`.
        horizon: The time after the as-of day that counts.
        discount_rate: The yearly rate at which later revenue is discounted.
        freeze: Predict with the parameters of the last published run instead of fitting new ones.

    Side tables, in `.tables`:
        parameters: A table to write `name` and `value` to: `r`, `alpha` (in weeks), `a`, `b`, `p`, `q`, `v`, and those
            of the modified model.
        holdout: A table to write the back-test to: `repeat_purchases` (7 is 7 or more), `customers`, and their `actual`
            and `predicted` purchase days.
    """
    return _call("lifetime_value", locals())


def scale(
    *,
    input: Frame,
    keep: Sequence[str] | None = None,
    freeze: bool = False,
    **options: Unpack[Options],
) -> Result:
    """Scales, fills and encodes features by the training rows alone, and applies that unchanged to all rows.

    A number is held between `low` and `high`, taken as ln(1 + x) if it has a long tail, centred and scaled; a missing
    one is 0. A category becomes its place among the `levels`, from 1, or 0. Ids and dates stay as they are.

    Args:
        input: The table, whose column `part` says "train" in the rows to fit on.
        keep: Other columns that stay as they are, such as the outcome.
        freeze: Use the scaling of the last published run instead of fitting a new one.

    Side tables, in `.tables`:
        scaling: A table to write each `feature` to, with `low`, `high`, `is_logged`, `mean`, `deviation` and `levels`.
    """
    return _call("scale", locals())


def select_features(
    *,
    input: Frame,
    key: str,
    outcome: str,
    least_auc: float = 0.51,
    most_correlation: float = 0.97,
    **options: Unpack[Options],
) -> Result:
    """Keeps the features that say something of the outcome and do not repeat a stronger one, by the training rows
    alone.

    Writes `feature`, `auc_alone`, `is_selected` and, for one that is dropped, the `reason`.

    Args:
        input: The table, whose column `part` says "train" in the rows to judge by.
        key: The column that names a person.
        outcome: The column of yes or no.
        least_auc: The least AUC that a feature must have alone.
        most_correlation: The most that it may correlate with a stronger one.
    """
    return _call("select_features", locals())


def propensity(
    *,
    input: Frame,
    selection: Frame | None = None,
    key: str,
    outcome: str,
    part: str | None = None,
    time: str | None = None,
    exclude: Sequence[str] | None = None,
    trusted: Sequence[str] | None = None,
    side_tables: Mapping[str, str] | None = None,
    baseline: str | None = None,
    verb: str = "convert",
    freeze: bool = False,
    **options: Unpack[Options],
) -> Result:
    """Learns the chance of a yes-or-no outcome from the other columns, and tests it on rows that the model has not
    seen.

    Writes the key, the outcome, `part` if there is one, `probability`, its top `reasons`, and `is_tested` for those
    rows. Rows marked "train" are left out. Ids and dates are never features. A model that does not clearly beat chance
    gives no probabilities.

    Args:
        input: The table, with a column for each feature.
        selection: The table of a `select_features` step. The features that it drops are excluded.
        key: The column that names a person.
        outcome: The column of yes, no, or null where the outcome is not yet known.
        part: A column that says "train" or "test", as a `cutoffs` step does.
        time: Or a column of times: the test is then on the latest quarter. With neither, it is by five-fold
            cross-validation.
        exclude: Columns that are not features. A `*` stands for any text.
        trusted: Features that are surely known beforehand, and so never flagged as leaks.
        side_tables: For each table that features came from, a column that is empty or false for those whom it lacks.
            The report says if the model leans on that.
        baseline: A column of numbers by which people would rank without a model, to compare with.
        verb: What a yes does, for the report.
        freeze: Score with the model of the last published run instead of fitting a new one. No row then counts as
            tested.

    Side tables, in `.tables`:
        metrics: A table to write `name` and `value` to: `auc`, `baseline_auc`, `brier`, `likely_leaks` and more.
        gains: A table to write each tenth of the tested rows to: `decile`, `rows`, `predicted_rate`, `actual_rate`,
            `lift` and `captured_share`.
    """
    return _call("propensity", locals())


def test_groups(
    *,
    input: Frame,
    prospects: Frame | None = None,
    outcome: str,
    treated: str | None = None,
    control: str | None = None,
    exclude: Sequence[str] | None = None,
    trusted: Sequence[str] | None = None,
    **options: Unpack[Options],
) -> Result:
    """Takes two groups of a test on people, checks that they look randomised, and leaves out the features that come
    from after the treatment.

    Writes `person_id`, `is_treated`, `outcome` and the features, of which those left out are empty. Where the groups do
    not look randomised, it writes no rows. Someone without an id is named by a hash of their values.

    Args:
        input: The test's people: `variant`, the outcome, any features, and perhaps `person_id`.
        prospects: Other people, to be scored. A feature that they lack is left out.
        outcome: The column that the campaign is to move: a yes or no, or an amount.
        treated: The value of `variant` for those who got the campaign. Unset, the only other group.
        control: The value for those who did not. Unset, one with a name such as "control".
        exclude: Columns that are not features. A `*` stands for any text.
        trusted: Features that were surely known before the treatment, whatever they look like.

    Side tables, in `.tables`:
        checks: A table to write each `feature` to, with its `verdict`, the `reason`, and the `p_value` of the groups
            being alike in it.
        prospect_features: A table to write each prospect's `person_id` and features to.
    """
    return _call("test_groups", locals())


def uplift(
    *,
    input: Frame,
    prospects: Frame | None = None,
    **options: Unpack[Options],
) -> Result:
    """Estimates what the treatment adds to each person's outcome, by models that have not seen that person.

    Writes `person_id`, `uplift` and `is_prospect`, for the test's people and the prospects. Someone who is both has one
    row, as a prospect. Unless the scores are clearly better than treating everyone alike, everyone gets the average
    effect.

    ``` use marketkit_propensity::{Targeting, TestGroups, Uplift, polars::prelude::*};

    // The coupon makes every lapsed customer in a third of the list buy, and moves nobody else. let people = df!(
    "variant" => (0..1_200).map(|id| ["coupon", "control"][id % 2]).collect::<Vec<_>>(), "kind" => (0..1_200).map(|id|
    ["lapsed", "new", "loyal"][id % 3]).collect::<Vec<_>>(), "bought" => (0..1_200).map(|id| id % 6 == 0 || id % 5 ==
    0).collect::<Vec<_>>(), )?; let compared = TestGroups::new("bought").compare(&people)?; let scored =
    Uplift::default().score(&compared.people)?; assert!(scored.is_ranked);

    let policies = Targeting::default().value(10.0).cost(2.0).compare(&scored.held_out)?;
    assert_eq!(policies.column("people")?.i64()?.to_vec(), [Some(0), Some(1_200), Some(400)]); # Ok::<(),
    marketkit_propensity::Error>(()) ```

    Args:
        input: The table of a `test_groups` step.
        prospects: That step's `prospect_features`.

    Side tables, in `.tables`:
        held_out: A table to write the test's people to, with the `baseline` and the `score` that the other folds
            predict, even where those are no use.
    """
    return _call("uplift", locals())


def qini(
    *,
    input: Frame,
    **options: Unpack[Options],
) -> Result:
    """Measures how well held-out scores find the people whom a treatment moves.

    Writes the Qini curve: for each `share` of the people, from the highest score down, the `extra` outcome among the
    treated in it, with `extra_lower` and `extra_upper` at 95%, and what a `random` order would give.

    Args:
        input: The `held_out` table of an `uplift` step.

    Side tables, in `.tables`:
        metrics: A table to write `name` and `value` to: `qini`, `qini_area` and `average_effect`, each with `_lower`
            and `_upper`, and `is_ranked`, `ranking_z` and `people`.
    """
    return _call("qini", locals())


def targeting(
    *,
    input: Frame,
    value: float | None = None,
    cost: float = 0.0,
    **options: Unpack[Options],
) -> Result:
    """Compares treating nobody, everyone, and those whose predicted gain is worth more than it costs.

    Writes a row for each `policy`: "nobody", "everyone", and "targeted" where people are ranked. For the test's people
    it has how many `people` are treated, their `share`, the `gain` over treating nobody and the gain `over_everyone`
    (each with `_lower` and `_upper` at 95%), `is_recommended`, and the `value` and `cost` used. Gains are measured from
    what happened in the test, and not from the scores.

    Args:
        input: The `held_out` table of an `uplift` step.
        value: What one outcome is worth, or for an amount, the margin on it. It is below 0 for an outcome to prevent,
            such as churn. Unset, gains are in the outcome's own units.
        cost: What it costs to treat one person. Unset, nothing.
    """
    return _call("targeting", locals())


def recommend(
    *,
    input: Frame,
    items: Frame | None = None,
    top: int = 10,
    blocked: Sequence[str] | None = None,
    most_per_category: int | None = None,
    repeats_bought: bool = False,
    test_from: str | date | None = None,
    ridge: float = 300.0,
    **options: Unpack[Options],
) -> Result:
    """Ranks items for each customer and for each item, and tests that against popularity on a later period.

    Writes `customer_id`, `rank`, `item_id`, `score` and `reason`. Popular items fill a short list, and all lists if the
    model loses the test. The model is EASE for up to 5,000 items, and each item's 100 nearest by cosine for more.

    Args:
        input: `customer_id`, `item_id`, `occurred_at`, and optionally a `weight` up to 1 and `is_purchase`.
        items: A table with `item_id`, and optionally `name`, `category` and `is_offered`. What it does not list is not
            offered.
        top: The length of a list, up to 100.
        blocked: Items that are never offered.
        most_per_category: The most items of one category in a list.
        repeats_bought: Offer what the customer has already bought, too.
        test_from: The first day to test on, such as "2025-10-01". Unset, the test is on the last fifth of the time.
        ridge: EASE's penalty. A larger one leans towards popular items.

    Side tables, in `.tables`:
        similar: A table to write each item's list to: `for_item_id`, `rank`, `item_id`, `score` and `reason`.
        popular: A table to write the list for newcomers to: `rank` and `item_id`.
        metrics: A table to write `name` and `value` to: `hit_rate`, `popularity_hit_rate`, `tested_customers` and
            `uses_popularity`.
    """
    return _call("recommend", locals())


def merge_leads(
    *,
    input: Frame,
    **options: Unpack[Options],
) -> Result:
    """Trims texts, and merges the leads that share a `lead_id` or an `email`.

    A lead has its first row's id and `created_at`, has `converted` if any row has, and otherwise has each column's
    latest value. Without an id, it is named by its address, or else by a hash of its values.

    Args:
        input: The table, with any of `lead_id`, `email`, `created_at` and `converted`.

    Side tables, in `.tables`:
        aliases: A table to write each id and address to, as `alias`, with the `lead_id` that it now has.
    """
    return _call("merge_leads", locals())


def points(
    *,
    input: Frame,
    activities: Frame | None = None,
    worth: Sequence[PointsWorth] | None = None,
    traits: Sequence[PointsTrait] | None = None,
    half_life: str | timedelta = "30 days",
    **options: Unpack[Options],
) -> Result:
    """Gives leads points for who they are and for what they did. An activity counts once a day, and its points fade.

    Writes `lead_id`, `points` and their top `reasons`.

    Args:
        input: A row for each `lead_id`.
        activities: A table of `lead_id`, `occurred_at` and `activity`.
        worth: The points of each activity.
        traits: Points by the lead's columns.
        half_life: The time in which an activity's points halve.
    """
    return _call("points", locals())


def consent(
    *,
    input: Frame,
    records: Sequence[Frame] | None = None,
    lists: Sequence[Frame] | None = None,
    consent_columns: Sequence[str] | None = None,
    assume_consent: bool = False,
    allow_unrecorded: bool = False,
    opt_out_columns: Sequence[str] | None = None,
    ignore: Sequence[str] | None = None,
    country: str | None = None,
    **options: Unpack[Options],
) -> Result:
    """Decides who may be contacted. Contact needs a yes, and an opt-out outweighs it. With this step, the project
    records every opt-out, and no export has those people.

    Writes `customer_id`, `may_contact`, `may_phone` and the `reason` why not. Rows that share an id or an address are
    one person.

    Args:
        input: A row for each `customer_id`, with `email` and `phone` where they are known.
        records: Tables with one of those columns, whose columns of consent and of opt-outs count. They are known by
            their names.
        lists: Tables of people who must not be contacted, by `customer_id`, `email` or `phone`, plain or hashed.
        consent_columns: More columns in which only a yes allows contact.
        assume_consent: Takes everyone who has not said no to have said yes. The report says so.
        allow_unrecorded: Goes on where no column records consent. Nobody may then be contacted, and `barred` has only
            those who have opted out.
        opt_out_columns: More columns in which anything but a no forbids it.
        ignore: Columns that are neither, despite their names.
        country: The country of people who have none, such as "US", for their phones.

    Side tables, in `.tables`:
        barred: A table to write each suppressed `contact` to, with the `reason`. Name it in the job's `suppresses`, and
            exports also leave out those who have not said yes.
    """
    return _call("consent", locals())


def audiences(
    *,
    input: Frame,
    consent: Frame,
    events: Frame | None = None,
    audiences: Sequence[AudiencesAudience],
    with_: Sequence[Frame] | None = None,
    holdout: float = 0.1,
    salt: str = "",
    **options: Unpack[Options],
) -> Result:
    """Puts people who may be contacted into audiences by rules, and holds a share of them out.

    Writes `audience`, `customer_id` and `is_holdout`. Someone for whom a rule is unknown is not in its audience.

    Args:
        input: A row for each `customer_id`, with the columns that the rules test.
        consent: The table of a `consent` step. Whoever it does not allow is in no audience.
        events: For `did`: a table of `customer_id`, `occurred_at` and `event`.
        audiences: The audiences.
        with_: Tables with a row for each `customer_id`, in which rules find the columns that `input` lacks. Those of
            other jobs are found without being listed.
        holdout: The share of all people who get nothing, so that lift can be measured.
        salt: Another text holds other people out.

    Side tables, in `.tables`:
        sizes: A table to write each `audience` to, with the people who are `matched`, of them `barred`, `held_out` and
            `reachable`, and the `unknown`.
        overlaps: A table to write each pair to that shares members: `audience`, `other`, `people`, and their `share` of
            the first.
    """
    return _call("audiences", locals())


def destination(
    *,
    input: Frame,
    consent: Frame,
    format: Literal["google", "meta", "email"],
    country: str | None = None,
    keep: Sequence[str] | None = None,
    **options: Unpack[Options],
) -> Result:
    """Writes each audience's members as one destination takes them, without the holdout and without anyone who may not
    be contacted.

    Writes `audience`, `customer_id`, the destination's columns, and those in `keep`. Values that are already hashed
    stay as they are.

    Args:
        input: `audience`, `customer_id`, `is_holdout`, and any of `email`, `phone`, `first_name`, `last_name`,
            `country` and `zip`.
        consent: The table of a `consent` step.
        format: "google" for Customer Match, "meta" for custom audiences, or "email" for an e-mail tool.
        country: The country of people who have none, such as "US". Without one, only phones that start with + or 00 can
            be read.
        keep: For "email": more columns, such as the offer.
    """
    return _call("destination", locals())


def private_totals(
    *,
    input: Frame,
    epsilon: float,
    delta: float = 1e-6,
    noise: Literal["laplace", "gaussian"] = "laplace",
    person: str = "person_id",
    by: Sequence[str] | None = None,
    groups: Sequence[str] | None = None,
    max_groups: int = 1,
    max_rows: int | None = None,
    value: str | None = None,
    value_min: float | None = None,
    value_max: float | None = None,
    rate: str | None = None,
    quantiles: Sequence[float] | None = None,
    title: str = "Private totals",
    **options: Unpack[Options],
) -> Result:
    """Releases totals by group with differential privacy: bounds each person, chooses the groups that may be named, and
    adds noise.

    Writes the columns of `by` as text, `people`, and any of `rows`, `total`, `mean`, `rate` and quantiles such as
    `p50`, each with its 95% `_margin`. Each kind of figure takes an equal share of `epsilon`. The input must come from
    a protected source, whose ledger pays.

    Args:
        input: The table of records.
        epsilon: What this release spends. A smaller one gives more privacy and wider margins.
        delta: The chance that the guarantee fails, as by naming a group of one person.
        noise: "laplace", or "gaussian" where a person counts in dozens of groups.
        person: The column that names a person.
        by: The columns that name a group.
        groups: A public list of groups. All of them are released, and no other. Unset, a group must pass a noisy
            threshold.
        max_groups: The most groups in which one person counts.
        max_rows: Count rows too, up to this many for a person in a group.
        value: A column to give the total of, and the mean for each person.
        value_min: The least that a person's sum in a group counts for. Unset, it is minus the most.
        value_max: The most. Unset, it is estimated for a share of epsilon. Choose it without looking at the data.
        rate: A column of yes or no, to give the share of the people with a yes.
        quantiles: Quantiles of people's sums, such as 0.5 for the median.
        title: The heading of its table in the report.

    Side tables, in `.tables`:
        terms: A table to write `name` and `value` to: `epsilon`, `delta`, `people_noise_scale`, `named_above`,
            `value_min` and `value_max`.
    """
    return _call("private_totals", locals())


def normalise_ids(
    *,
    input: Frame,
    country: str | None = None,
    groups: Sequence[str] | None = None,
    measures: Sequence[str] | None = None,
    **options: Unpack[Options],
) -> Result:
    """Normalises addresses and phones as every party of a clean room does, with one row for each person.

    Writes `email`, `phone` and the named columns. Rows with one address are one person, whose measures add up. A phone
    that several people have is dropped.

    Args:
        input: A table with `email`, `phone` or both, not hashed, and perhaps `country`.
        country: The country of phones without a country's code, such as "US".
        groups: Columns to keep as text.
        measures: Columns of numbers, or of yes or no, to keep.
    """
    return _call("normalise_ids", locals())


def blind(
    *,
    input: Frame,
    company: str,
    partner: str,
    groups: Sequence[str] | None = None,
    measures: Sequence[str] | None = None,
    lookups: Sequence[str] | None = None,
    budget: float,
    delta_budget: float,
    **options: Unpack[Options],
) -> Result:
    """Round one of a clean room: blinds the ids with this project's key, and packs the columns that the room may use.

    Writes the offer, for the partner. Neither package holds an id or its plain hash.

    Args:
        input: The table of a `normalise_ids` step.
        company: This company's name, in lower-case letters and digits.
        partner: The other company's.
        groups: Columns that the room may group by.
        measures: Columns that it may add up.
        lookups: Columns that it may look up in a third table.
        budget: The most epsilon that the room may spend, in all.
        delta_budget: The most delta.

    Side tables, in `.tables`:
        attributes: The table to write the package of columns to, for the room alone.
    """
    return _call("blind", locals())


def reblind(
    *,
    input: Frame,
    company: str,
    partner: str,
    **options: Unpack[Options],
) -> Result:
    """Round two of a clean room: blinds the partner's offer again.

    Writes the reply, for the room alone. A partner who got it could tell which of its customers are yours.

    Args:
        input: The partner's offer.
        company: This company's name, as in its `blind` step.
        partner: The other company's.
    """
    return _call("reblind", locals())


def match_packages(
    *,
    companies: Sequence[MatchPackagesSide],
    **options: Unpack[Options],
) -> Result:
    """In the room: matches two companies' blinded ids, by address and then by phone, and joins their columns.

    Writes `person_id`, `matched_by`, and each company's columns with its name in front. Private steps on that table are
    held to both owners' terms.

    Args:
        companies: The two companies.
    """
    return _call("match_packages", locals())
