"""A call of a stage, and what it gives."""

import datetime
import json
import keyword
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict

from marketkit import _native
from marketkit._arguments import split
from marketkit._errors import UsageError
from marketkit._frames import Frame, library_of, require_frame, streams, to_library


@dataclass(frozen=True)
class Model:
    """What a stage fitted. Give it back as `model=`, with `freeze=True` to apply it to new rows."""

    stage: str
    json: str = field(repr=False)


@dataclass(frozen=True)
class Findings:
    """What a report would say."""

    headlines: list[str]
    #: What to do next.
    actions: list[str]
    warnings: list[str]
    #: How many rows the stage left out, for each reason.
    dropped: dict[str, int]
    #: The figures, charts and tables, as data.
    exhibits: list[dict[str, Any]] = field(repr=False)


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """What a stage gives. Its tables are frames of the library that went in, with amounts as floats."""

    table: Any
    #: The side tables, by the parameters that would name them in a job.
    tables: dict[str, Any]
    findings: Findings
    model: Model | None
    #: Which columns were taken for fields of other names.
    notes: list[str]

    def __repr__(self) -> str:
        dropped = [f"Rows left out, {reason}: {rows:,}" for reason, rows in self.findings.dropped.items()]
        side = [f"More tables: {', '.join(self.tables)}"] if self.tables else []
        return "\n".join([*self.notes, *self.findings.headlines, *dropped, *side, repr(self.table)])


class Options(TypedDict, total=False):
    """What every stage takes beside its own parameters."""

    #: Fields with their columns, or with None for no column. A key is FIELD, or TABLE.FIELD.
    map: Mapping[str, str | None]
    #: Frames, by the names that a query or another parameter has for them.
    tables: Mapping[str, Frame]
    #: The zone of days. The default is that of the frames' times, or else UTC.
    timezone: str | datetime.tzinfo
    currency: str
    #: The last day that is seen, for a stage that counts from one.
    as_of: str | datetime.date
    model: Model | None
    #: A company's key, for the stages of the clean room.
    secret: bytes
    date_order: Literal["dmy", "mdy", "ymd"]
    decimal_mark: Literal[".", ","]
    max_reject_share: float


def call(stage: str, given: Mapping[str, Any]) -> Result:
    """`given` are the local names of the stage's function: its parameters, and `options`."""
    own = {name: value for name, value in given.items() if name != "options"} | given["options"]
    arguments = {name[:-1] if keyword.iskeyword(name[:-1]) and name[-1] == "_" else name: own[name] for name in own}
    tables, model, secret = (arguments.pop(name, None) for name in ("tables", "model", "secret"))
    if model is not None and not (isinstance(model, Model) and model.stage == stage):
        raise UsageError(f"`model` is not one of `{stage}`", f"give the `.model` of a result of `{stage}`", "model")
    if not isinstance(rows := arguments.get("input"), str | None):
        require_frame("input", rows)
    frames, values = split(arguments)
    frames.update(tables or {})
    called = _native.call(stage, values, streams(frames), model.json if model else None, secret)
    library, found = library_of(frames.values()), json.loads(called["findings"])
    dropped = {own["reason"]: own["rows"] for own in found["dropped"]}
    return Result(
        to_library(called["table"], library),
        {name: to_library(table, library) for name, table in called["tables"].items()},
        Findings(found["headlines"], found.get("actions", []), found["warnings"], dropped, found["exhibits"]),
        Model(stage, called["model"]) if called["model"] else None,
        called["notes"],
    )
