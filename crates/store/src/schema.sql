-- `seals.rs` adds a checksum for each table. Times are microseconds since 1970 in UTC. `parts` and `contents` are JSON.

create table snapshots (
    id integer primary key autoincrement,
    table_name text not null,
    generation integer not null,
    parent_id integer,
    run_id integer,
    made_at integer not null,
    operation text not null,
    parts text not null,
    origin text not null,
    written_rows integer not null,
    written_bytes integer not null,
    after_run integer not null
) strict;
create index snapshots_by_table on snapshots (table_name, id);

create table tables (
    name text primary key,
    snapshot_id integer not null references snapshots,
    temporary integer not null
) strict;

-- What the runner keeps between runs. The files named in `contents` stay as long as the record does.
create table records (
    key text primary key,
    value text not null,
    contents text not null
) strict;

create table runs (
    id integer primary key autoincrement,
    job text not null,
    trigger text not null,
    status text not null,
    started_at integer not null,
    seconds real,
    interval_start integer,
    interval_end integer,
    message text
) strict;
create index runs_open on runs (status) where status = 'running';

create table steps (
    run_id integer not null references runs,
    step text not null,
    stage text not null,
    status text not null,
    rows_in integer,
    rows_out integer,
    rows_dropped integer,
    seconds real not null,
    attempts integer not null,
    message text
) strict;

create table events (
    id integer primary key autoincrement,
    at integer not null,
    run_id integer,
    job text,
    severity text not null,
    message text not null
) strict;

create table alerts (
    id integer primary key autoincrement,
    raised_at integer not null,
    run_id integer,
    job text not null,
    name text not null,
    channel text not null,
    subject text not null,
    body text not null,
    attempts integer not null default 0,
    delivered_at integer,
    last_error text
) strict;
create index alerts_pending on alerts (id) where delivered_at is null and channel <> 'none';
